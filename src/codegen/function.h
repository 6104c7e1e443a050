#pragma once

#include <llvm/IR/Module.h>

#include "codegen/codegen.h"

namespace eddyflow::codegen {

/// Adds a plan::NativeFunction of this name to the module.
void emit_function(llvm::Module& module, const std::string& name, const Request& request);

}  // namespace eddyflow::codegen
