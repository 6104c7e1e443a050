#pragma once

// The compiler's whole interface. It is built as a module of its own, loaded on first need.

#include "plan/native.h"

namespace eddyflow::codegen {

/// Machine code. It refers to the steps of its plan, which must outlive it.
class NativeCode {
 public:
  virtual ~NativeCode() = default;
  virtual plan::NativeFunction function() const = 0;
};

struct Request {
  const plan::Plan& plan;
  /// The loop to compile, or null for the whole plan.
  const plan::Loop* loop;
  /// Changes the speed, and never the results.
  int vector_bytes;
};

/// The module's one export. The caller owns the result. Calls must not overlap.
extern "C" [[gnu::visibility("default")]] NativeCode* eddyflow_compile(const Request& request);

}  // namespace eddyflow::codegen
