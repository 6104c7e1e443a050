#pragma once

#include "runtime/context.h"

namespace eddyflow {

/// Like parallel_for, for parts of a program, which may fail or run for ever. Each range gets a context of its own.
/// Of several errors it raises the earliest range's, as running them in order would.
void run_tasks(Context& parent, int64_t count, int64_t work,
               absl::FunctionRef<void(Context&, int64_t begin, int64_t end)> task);

}  // namespace eddyflow
