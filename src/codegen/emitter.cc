#include "codegen/emitter.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

namespace eddyflow::codegen {
namespace {

// Unrolling further gains nothing, as larger tensors do not live in registers.
constexpr int64_t kMaxUnrolled = 64;

std::optional<int64_t> known(llvm::Value* value) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value);
  return constant == nullptr ? std::nullopt : std::optional(constant->getSExtValue());
}

}  // namespace

std::optional<int64_t> Size::known() const { return codegen::known(value); }

Size Size::operator*(Size other) const { return emitter->multiply(*this, other); }

Emitter::Emitter(llvm::Function& function, const plan::Plan& plan, llvm::Value* frame, int vector_bytes, bool promote)
    : ir(function.getContext()),
      plan(plan),
      vector_bytes(vector_bytes),
      function_(function),
      frame_(frame),
      promote_(promote),
      entry_(new_block("entry")) {
  function.addFnAttr(llvm::Attribute::NoUnwind);
  function.addFnAttr("denormal-fp-math", "preserve-sign,preserve-sign");
  function.addFnAttr("min-legal-vector-width", std::to_string(8 * vector_bytes));
  function.addFnAttr("prefer-vector-width", std::to_string(8 * vector_bytes));
  ir.SetInsertPoint(new_block("start"));
  entry_.SetInsertPoint(entry_.CreateBr(ir.GetInsertBlock()));
}

llvm::BasicBlock* Emitter::new_block(const char* name) {
  return llvm::BasicBlock::Create(function_.getContext(), name, &function_);
}

llvm::AllocaInst* Emitter::local(llvm::Type* type) { return entry_.CreateAlloca(type); }

llvm::AllocaInst* Emitter::local(llvm::Constant* initial) {
  llvm::AllocaInst* made = local(initial->getType());
  entry_.CreateStore(initial, made);
  return made;
}

llvm::Constant* Emitter::address(const void* pointer) {
  return llvm::ConstantExpr::getIntToPtr(ir.getInt64(reinterpret_cast<uintptr_t>(pointer)), ir.getPtrTy());
}

llvm::Type* Emitter::stored_type(DType dtype, int lanes) {
  llvm::Type* scalar = ir.getIntNTy(8 * size_of(dtype));
  if (is_floating(dtype)) scalar = dtype == float32 ? ir.getFloatTy() : ir.getDoubleTy();
  return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
}

llvm::Type* Emitter::type(DType dtype, int lanes) {
  llvm::Type* stored = stored_type(dtype, lanes);
  return dtype == boolean ? stored->getWithNewBitWidth(1) : stored;
}

llvm::Value* Emitter::splat(llvm::Value* scalar, int lanes) {
  return lanes == 1 ? scalar : ir.CreateVectorSplat(lanes, scalar);
}

llvm::Constant* Emitter::constant(DType dtype, Word word) {
  if (dtype == boolean) return ir.getInt1(word != 0);
  return llvm::ConstantExpr::getBitCast(ir.getIntN(8 * size_of(dtype), word), type(dtype));
}

llvm::Value* Emitter::word_address(plan::Slot slot) { return ir.CreateConstGEP1_64(ir.getInt64Ty(), frame_, slot); }

llvm::Value* Emitter::home(plan::Slot slot, int bytes) {
  if (!promote_ || plan.is_constant(slot) || plan.is_scratch(slot)) return word_address(slot);
  llvm::Value*& home = homes_[slot];
  if (home == nullptr) {
    // Whatever the interpreter left in the frame comes along; LLVM drops the copies nobody reads.
    llvm::AllocaInst* local = entry_.CreateAlloca(llvm::ArrayType::get(ir.getInt8Ty(), bytes));
    local->setAlignment(llvm::Align(8));
    entry_.CreateMemCpy(local, llvm::Align(8), entry_.CreateConstGEP1_64(ir.getInt64Ty(), frame_, slot), llvm::Align(8),
                        bytes);
    home = local;
  }
  return home;
}

llvm::Value* Emitter::read(plan::Slot slot, DType dtype) {
  if (!plan.is_constant(slot)) return load(home(slot, size_of(dtype)), dtype, {});
  if (!is_floating(dtype)) return constant(dtype, plan.constants[slot]);
  // A float stays hidden from LLVM, which would fold x * 1 and keep a denormal that the CPU flushes.
  llvm::LoadInst* hidden = ir.CreateLoad(type(dtype), word_address(slot));
  hidden->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(ir.getContext(), {}));
  return hidden;
}

void Emitter::write(plan::Slot slot, DType dtype, llvm::Value* value) {
  store(value, home(slot, size_of(dtype)), dtype, {});
}

llvm::Value* Emitter::data(const plan::Place& place) {
  if (place.is_inline()) return home(place.slot, place.inline_bytes);
  return ir.CreateConstGEP1_64(ir.getInt8Ty(), object(place.slot), Buffer::kDataOffset);
}

llvm::Value* Emitter::data(const plan::Access& access) {
  llvm::Value* base = data(access.base);
  return access.layout == ir::Layout::kDense ? base : advance(base, access.base.dtype, read(access.offset, int64));
}

void Emitter::spill(plan::Slot slot, int bytes) {
  if (!plan.is_constant(slot) && !plan.is_scratch(slot))
    ir.CreateMemCpy(word_address(slot), llvm::Align(8), home(slot, bytes), llvm::Align(8), bytes);
}

void Emitter::reload(plan::Slot slot, int bytes) {
  if (!plan.is_scratch(slot))
    ir.CreateMemCpy(home(slot, bytes), llvm::Align(8), word_address(slot), llvm::Align(8), bytes);
}

Size Emitter::operator()(plan::Slot slot) {
  llvm::Value*& size = sizes_[slot];
  if (size == nullptr) size = read(slot, int64);
  return {this, size};
}

Size Emitter::multiply(Size a, Size b) {
  if (a.known() == 1 || b.known() == 0) return b;
  if (b.known() == 1 || a.known() == 0) return a;
  llvm::Value*& product = products_[std::minmax(a.value, b.value)];
  if (product == nullptr) product = ir.CreateMul(a.value, b.value);
  return {this, product};
}

void Emitter::begin_step() {
  sizes_.clear();
  products_.clear();
}

Lanes Emitter::first_lanes(llvm::Value* count, int width) {
  llvm::Value* limit =
      ir.CreateTrunc(ir.CreateBinaryIntrinsic(llvm::Intrinsic::smin, count, ir.getInt64(width)), ir.getInt32Ty());
  return {width, ir.CreateICmpSLT(ir.CreateStepVector(type(int32, width)), splat(limit, width))};
}

llvm::Value* Emitter::advance(llvm::Value* pointer, DType dtype, llvm::Value* elements) {
  return known(elements) == 0 ? pointer : ir.CreateGEP(stored_type(dtype), pointer, elements);
}

llvm::Value* Emitter::lane_addresses(llvm::Value* pointer, DType dtype, int lanes, int64_t stride) {
  std::vector<llvm::Constant*> offsets(lanes);
  for (int lane = 0; lane < lanes; ++lane) offsets[lane] = ir.getInt64(lane * stride);
  return ir.CreateGEP(stored_type(dtype), pointer, llvm::ConstantVector::get(offsets));
}

llvm::Value* Emitter::load(llvm::Value* pointer, DType dtype, Lanes lanes, int64_t stride) {
  if (lanes.count > 1 && stride == 0) return splat(load(pointer, dtype, {}), lanes.count);
  llvm::Type* stored = stored_type(dtype, lanes.count);
  const llvm::Align align(size_of(dtype));
  llvm::Value* value = llvm::Constant::getNullValue(stored);
  if (lanes.mask != nullptr) {
    value = stride == 1 ? ir.CreateMaskedLoad(stored, pointer, align, lanes.mask, value)
                        : ir.CreateMaskedGather(stored, lane_addresses(pointer, dtype, lanes.count, stride), align,
                                                lanes.mask, value);
  } else if (lanes.count == 1 || stride == 1) {
    value = ir.CreateAlignedLoad(stored, pointer, align);
  } else {
    for (int lane = 0; lane < lanes.count; ++lane) {
      llvm::Value* element = ir.CreateLoad(stored_type(dtype), advance(pointer, dtype, ir.getInt64(lane * stride)));
      value = ir.CreateInsertElement(value, element, lane);
    }
  }
  return dtype == boolean ? ir.CreateIsNotNull(value) : value;
}

llvm::Value* Emitter::gather(llvm::Value* pointer, DType dtype, llvm::Value* positions, Lanes lanes) {
  llvm::Value* addresses = ir.CreateGEP(stored_type(dtype), pointer, positions);
  if (lanes.count == 1) return load(addresses, dtype, {});
  llvm::Type* stored = stored_type(dtype, lanes.count);
  llvm::Value* value = ir.CreateMaskedGather(stored, addresses, llvm::Align(size_of(dtype)), lanes.mask,
                                             llvm::Constant::getNullValue(stored));
  return dtype == boolean ? ir.CreateIsNotNull(value) : value;
}

void Emitter::store(llvm::Value* value, llvm::Value* pointer, DType dtype, Lanes lanes, int64_t stride) {
  if (dtype == boolean) value = ir.CreateZExt(value, stored_type(dtype, lanes.count));
  const llvm::Align align(size_of(dtype));
  if (lanes.mask != nullptr) {
    stride == 1 ? ir.CreateMaskedStore(value, pointer, align, lanes.mask)
                : ir.CreateMaskedScatter(value, lane_addresses(pointer, dtype, lanes.count, stride), align, lanes.mask);
  } else if (lanes.count == 1 || stride == 1) {
    ir.CreateAlignedStore(value, pointer, align);
  } else {
    for (int lane = 0; lane < lanes.count; ++lane) {
      ir.CreateStore(ir.CreateExtractElement(value, lane), advance(pointer, dtype, ir.getInt64(lane * stride)));
    }
  }
}

void Emitter::loop(llvm::Value* begin, llvm::Value* end, int64_t step, bool unroll,
                   absl::FunctionRef<void(llvm::Value*)> body) {
  const auto first = known(begin);
  const auto last = known(end);
  if (first && last && *last - *first <= (unroll ? kMaxUnrolled : 1) * step) {
    for (int64_t i = *first; i < *last; i += step) body(ir.getInt64(i));
    return;
  }
  llvm::BasicBlock* before = ir.GetInsertBlock();
  llvm::BasicBlock* repeat = new_block("repeat");
  llvm::BasicBlock* after = new_block("after");
  ir.CreateCondBr(ir.CreateICmpSLT(begin, end), repeat, after);
  ir.SetInsertPoint(repeat);
  llvm::PHINode* index = ir.CreatePHI(ir.getInt64Ty(), 2);
  index->addIncoming(begin, before);
  body(index);
  llvm::Value* next = ir.CreateNSWAdd(index, ir.getInt64(step));
  index->addIncoming(next, ir.GetInsertBlock());
  ir.CreateCondBr(ir.CreateICmpSLT(next, end), repeat, after);
  ir.SetInsertPoint(after);
}

void Emitter::expect(llvm::Value* condition, llvm::BasicBlock* otherwise) {
  llvm::BasicBlock* next = new_block("next");
  ir.CreateCondBr(condition, next, otherwise, llvm::MDBuilder(ir.getContext()).createLikelyBranchWeights());
  ir.SetInsertPoint(next);
}

void Emitter::branch(llvm::Value* condition, absl::FunctionRef<void()> taken, absl::FunctionRef<void()> otherwise) {
  if (const auto constant = known(condition)) return *constant != 0 ? taken() : otherwise();
  const std::array arms{std::pair(new_block("then"), taken), std::pair(new_block("else"), otherwise)};
  llvm::BasicBlock* after = new_block("join");
  ir.CreateCondBr(condition, arms[0].first, arms[1].first);
  for (const auto& [block, emit] : arms) {
    ir.SetInsertPoint(block);
    emit();
    ir.CreateBr(after);
  }
  ir.SetInsertPoint(after);
}

}  // namespace eddyflow::codegen
