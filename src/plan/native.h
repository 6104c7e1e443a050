#pragma once

// The contract between the interpreter and compiled code.

#include "plan/plan.h"

namespace eddyflow::plan {

/// Computes one range of a kernel's outermost loop.
using NativeKernel = void (*)(Word* frame, int64_t begin, int64_t end);

/// What compiled code may ask of its caller. Each returns false after an error, which the caller
/// keeps; the code then returns false at once, and the frame still owns every live reference.
struct NativeContext {
  /// Has the interpreter run some steps, so that no step keeps a loop from being compiled.
  bool (*run_steps)(NativeContext*, const Step* steps, int64_t count);
  bool (*run_kernel)(NativeContext*, NativeKernel kernel, int64_t count, int64_t work);
  /// Runs an Allocate of this many bytes.
  bool (*allocate)(NativeContext*, const Step* step, int64_t bytes);
  /// Called on every kBackEdgesPerPoll-th back edge.
  bool (*poll)(NativeContext*);
  /// Buffer::this_thread of the run.
  const void* thread;
};

inline constexpr int64_t kBackEdgesPerPoll = 1024;

/// Runs a whole plan, or a loop from its test on, over the frame.
using NativeFunction = bool (*)(NativeContext* context, Word* frame);

}  // namespace eddyflow::plan
