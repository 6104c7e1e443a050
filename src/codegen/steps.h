#pragma once

// Steps that any emitted function may hold, since they need nothing of the runtime.

#include "codegen/emitter.h"

namespace eddyflow::codegen {

void emit_step(Emitter& emitter, const plan::Compute& step);
void emit_step(Emitter& emitter, const plan::Load& step);
/// Between inline places, or of a reference that leaves its first place.
void emit_step(Emitter& emitter, const plan::Move& step);

/// The terms of a kernel, given the values of its loads. A gather's comes with its positions.
std::vector<llvm::Value*> emit_terms(Emitter& emitter, const plan::Kernel& kernel,
                                     absl::FunctionRef<llvm::Value*(int load, llvm::Value* positions)> load);

}  // namespace eddyflow::codegen
