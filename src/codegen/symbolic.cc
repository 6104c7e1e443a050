#include "codegen/symbolic.h"

namespace eddyflow::codegen {

llvm::Value* Emitter::apply(TypedFn fn, std::array<llvm::Value*, 3> operands) {
  return visit_fn<llvm::Value*>(fn, [&]<Fn kFn, class T, class U>() {
    return formulas::apply<kFn, U>(Symbolic<formulas::FirstOperand<kFn, T>>{this, operands[0]},
                                   Symbolic<T>{this, operands[1]}, Symbolic<T>{this, operands[2]})
        .value;
  });
}

}  // namespace eddyflow::codegen
