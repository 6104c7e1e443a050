#include "codegen/symbolic.h"

#include <llvm/IR/PatternMatch.h>

namespace eddyflow::codegen {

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
    return formulas::apply<kFn, U>(Symbolic<formulas::FirstOperand<kFn, T>>{this, operands[0]},
                                   Symbolic<T>{this, operands[1]}, Symbolic<T>{this, operands[2]})
        .value;
  });
}

}  // namespace eddyflow::codegen
