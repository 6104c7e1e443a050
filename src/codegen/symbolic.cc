#include "codegen/symbolic.h"

#include <llvm/IR/PatternMatch.h>

namespace eddyflow::codegen {
namespace {

/// A small angle is its own remainder, so a branch gives the general formula's bits in a third of its latency.
template <Fn kFn, class T>
llvm::Value* scalar_sine(Symbolic<T> x, absl::FunctionRef<llvm::Value*()> general) {
  constexpr double kInsideQuadrant = 0.785;
  llvm::IRBuilder<>& ir = x.emitter->ir;
  llvm::Value* result = x.emitter->local(x.value->getType());
  const Symbolic<T> size{x.emitter, ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x.value)};
  x.emitter->branch(
      ((size < formulas::literal(x, kInsideQuadrant)) & (formulas::literal(x, 0) < size)).value,
      [&] { ir.CreateStore((kFn == Fn::kSin ? formulas::near_sine(x) : formulas::near_cosine(x)).value, result); },
      [&] { ir.CreateStore(general(), result); });
  return ir.CreateLoad(x.value->getType(), result);
}

}  // namespace

llvm::Value* Emitter::apply(TypedFn fn, std::array<llvm::Value*, 3> operands) {
  // Flooring by a power of two is a shift or a mask, which LLVM does not find in the general formula.
  const bool floors = is_integer(fn.operand) && (fn.fn == Fn::kFloorDiv || fn.fn == Fn::kFloorMod);
  if (const llvm::APInt* divisor = nullptr;
      floors && match(operands[1], llvm::PatternMatch::m_Power2(divisor)) && !divisor->isNegative()) {
    if (fn.fn == Fn::kFloorMod) return ir.CreateAnd(operands[0], *divisor - 1);
    return fn.operand == uint8 ? ir.CreateLShr(operands[0], divisor->logBase2())
                               : ir.CreateAShr(operands[0], divisor->logBase2());
  }
  return visit_fn<llvm::Value*>(fn, [&]<Fn kFn, class T, class U>() {
    const auto general = [&] {
      // These take floats apart, which for a scalar would move each between two kinds of registers. A scalar sine is
      // better off branching on its quadrant.
      if (kFn >= Fn::kExp && kFn < Fn::kSin && !operands[0]->getType()->isVectorTy())
        return ir.CreateExtractElement(apply(fn, {splat(operands[0], 16 / sizeof(T))}), uint64_t{0});
      return formulas::apply<kFn, U>(Symbolic<formulas::FirstOperand<kFn, T>>{this, operands[0]},
                                     Symbolic<T>{this, operands[1]}, Symbolic<T>{this, operands[2]})
          .value;
    };
    if constexpr (kFn == Fn::kSin || kFn == Fn::kCos) {
      if (!operands[0]->getType()->isVectorTy()) return scalar_sine<kFn>(Symbolic<T>{this, operands[0]}, general);
    }
    return general();
  });
}

}  // namespace eddyflow::codegen
