#pragma once

#include "plan/native.h"
#include "runtime/context.h"

namespace eddyflow::interp {

/// Decides when a loop leaves the interpreter.
class Tiering {
 public:
  /// Told of the work that `loop` took since the last call: on entry, between iterations, and on
  /// exit. Returns code to finish the loop with, or null to go on interpreting.
  virtual plan::NativeFunction warm(const plan::Loop& loop, int64_t work) = 0;

 protected:
  ~Tiering() = default;
};

/// Interprets a plan, and returns the work that it took outside loops. Without `tiering`, every
/// loop stays in the interpreter.
int64_t run(const plan::Plan& plan, Context& context, Tiering* tiering);

/// Runs code that was compiled for a whole plan. `tiering` is for the loops that it leaves out.
void run_native(const plan::Plan& plan, Context& context, Tiering& tiering, plan::NativeFunction code);

}  // namespace eddyflow::interp
