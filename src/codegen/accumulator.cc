#include "codegen/accumulator.h"

#include <llvm/Analysis/VectorUtils.h>

namespace eddyflow::codegen {

Accumulator::Accumulator(Emitter& emitter, const ir::Output& output, DType dtype, int lanes)
    : emitter_(emitter),
      ir_(emitter.ir),
      fn_(*output.reduction),
      dtype_(dtype),
      lanes_(lanes),
      sums_(emitter.local(emitter.type(dtype, lanes))) {
  ir_.CreateStore(identity(), sums_);
  if (!output.locates) return;
  positions_ = emitter.local(emitter.type(int32, lanes));
  ir_.CreateStore(emitter.splat(ir_.getInt32(0), lanes), positions_);
}

llvm::Value* Accumulator::load(llvm::AllocaInst* local) const {
  return ir_.CreateLoad(local->getAllocatedType(), local);
}

llvm::Value* Accumulator::identity() const {
  llvm::Value* value = emitter_.constant(dtype_, identity_of(fn_, dtype_));
  // Hidden like every float constant: 1 * x must still flush a denormal.
  if (is_floating(dtype_) && fn_ == Fn::kMul) value = ir_.CreateArithmeticFence(value, value->getType());
  return emitter_.splat(value, lanes_);
}

llvm::Value* Accumulator::beats(llvm::Value* terms, llvm::Value* best) const {
  // What is located is only ever compared, so LLVM may make a maximum of this and its select.
  if (fn_ == Fn::kMin) std::swap(terms, best);
  if (is_floating(dtype_)) return ir_.CreateFCmpOGT(terms, best);
  return dtype_ == uint8 ? ir_.CreateICmpUGT(terms, best) : ir_.CreateICmpSGT(terms, best);
}

llvm::Value* Accumulator::combine(llvm::Value* sums, llvm::Value* terms) const {
  if (positions_ != nullptr) return ir_.CreateSelect(beats(terms, sums), terms, sums);
  return emitter_.apply({fn_, dtype_, dtype_}, {sums, terms, nullptr});
}

void Accumulator::add(llvm::Value* terms, llvm::Value* mask, llvm::Value* position) {
  llvm::Value* before = load(sums_);
  llvm::Value* after = combine(before, terms);
  ir_.CreateStore(mask == nullptr ? after : ir_.CreateSelect(mask, after, before), sums_);
  if (positions_ == nullptr) return;
  llvm::Value* wins = mask == nullptr ? beats(terms, before) : ir_.CreateAnd(beats(terms, before), mask);
  llvm::Value* here = emitter_.splat(ir_.CreateTrunc(position, ir_.getInt32Ty()), lanes_);
  ir_.CreateStore(ir_.CreateSelect(wins, here, load(positions_)), positions_);
}

llvm::Value* Accumulator::lanes() const { return load(positions_ != nullptr ? positions_ : sums_); }

llvm::Value* Accumulator::winners(llvm::Value* best) const {
  llvm::Value* top = best;
  for (int distance = lanes_ / 2; distance > 0; distance /= 2) {
    llvm::SmallVector<int> partners;
    for (int lane = 0; lane < lanes_; ++lane) partners.push_back(lane ^ distance);
    top = combine(top, ir_.CreateShuffleVector(top, partners));
  }
  return is_floating(dtype_) ? ir_.CreateFCmpOEQ(best, top) : ir_.CreateICmpEQ(best, top);
}

llvm::Value* Accumulator::fold() const {
  llvm::Value* folded = load(sums_);
  if (positions_ != nullptr) {
    llvm::Value* each = ir_.CreateAdd(load(positions_), ir_.CreateStepVector(emitter_.type(int32, lanes_)));
    return ir_.CreateIntMinReduce(ir_.CreateSelect(winners(folded), each, emitter_.splat(ir_.getInt32(-1), lanes_)));
  }
  for (int half = lanes_ / 2; half > 1; half /= 2) {
    folded = combine(ir_.CreateShuffleVector(folded, llvm::createSequentialMask(0, half, 0)),
                     ir_.CreateShuffleVector(folded, llvm::createSequentialMask(half, half, 0)));
  }
  return combine(ir_.CreateExtractElement(folded, uint64_t{0}), ir_.CreateExtractElement(folded, 1));
}

llvm::Value* Accumulator::fold_only(llvm::Value* terms, int count) {
  llvm::Value* mask = count < lanes_ ? emitter_.first_lanes(ir_.getInt64(count), lanes_).mask : nullptr;
  if (positions_ != nullptr) {
    // The lanes that do not exist repeat the first, and so are never the first to win.
    llvm::Value* bits = ir_.CreateBitCast(winners(combine(identity(), terms)), ir_.getIntNTy(lanes_));
    return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, ir_.CreateZExt(bits, ir_.getInt32Ty()), ir_.getTrue());
  }
  if (mask == nullptr && (fn_ == Fn::kMax || fn_ == Fn::kMin)) {
    ir_.CreateStore(terms, sums_);
  } else {
    add(terms, mask, nullptr);
  }
  return fold();
}

}  // namespace eddyflow::codegen
