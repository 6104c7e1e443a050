#include "codegen/steps.h"

namespace eddyflow::codegen {

void emit_step(Emitter& emitter, const plan::Compute& step) {
  std::array<llvm::Value*, 3> operands{};
  for (int i = 0; i < arity(step.fn.fn); ++i) operands[i] = emitter.read(step.operands[i], step.fn.operand_dtype(i));
  emitter.write(step.result, step.fn.result, emitter.apply(step.fn, operands));
}

void emit_step(Emitter& emitter, const plan::Load& step) {
  const DType dtype = step.base.dtype;
  llvm::Value* address = emitter.advance(emitter.data(step.base), dtype, emitter.read(step.offset, int64));
  emitter.write(step.result, dtype, emitter.load(address, dtype, {}));
}

void emit_step(Emitter& emitter, const plan::Move& step) {
  llvm::IRBuilder<>& ir = emitter.ir;
  const auto& [from, to, last] = step;
  if (!from.is_inline()) {
    ir.CreateStore(emitter.object(from.slot), emitter.word_address(to.slot));
    ir.CreateStore(ir.getInt64(0), emitter.word_address(from.slot));
  } else if (from.dims.empty()) {
    emitter.write(to.slot, to.dtype, emitter.read(from.slot, from.dtype));
  } else {
    ir.CreateMemCpy(emitter.data(to), llvm::Align(8), emitter.data(from), llvm::Align(8), to.inline_bytes);
  }
}

std::vector<llvm::Value*> emit_terms(Emitter& emitter, const plan::Kernel& kernel,
                                     absl::FunctionRef<llvm::Value*(int, llvm::Value*)> load) {
  std::vector<llvm::Value*> values(kernel.terms.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const ir::Term& term = kernel.terms[i];
    values[i] =
        term.load == ir::Term::kComputed
            ? emitter.apply(term.fn, {values[term.operands[0]], values[term.operands[1]], values[term.operands[2]]})
            : load(term.load, term.gathers ? values[term.operands[0]] : nullptr);
  }
  return values;
}

}  // namespace eddyflow::codegen
