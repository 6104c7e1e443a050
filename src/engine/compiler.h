#pragma once

#include "codegen/codegen.h"

namespace eddyflow::engine {

/// Compiles on this thread. The first call loads LLVM.
std::unique_ptr<codegen::NativeCode> compile(const codegen::Request& request);

/// Runs `job` on the compiler's own thread, after those before it. It must not throw.
void run_in_background(std::function<void()> job);

}  // namespace eddyflow::engine
