#pragma once

#include "tensor/call.h"

namespace eddyflow {

/// A routine that moves one small tensor into or out of an object, with a plain function for its
/// usual case that compiled code calls directly.
///
/// The operands are the object, then perhaps an int64 index, then perhaps the tensor. The result,
/// if there is one, is either the tensor, or the object, which the routine then always takes.
struct Shortcut {
  /// Does all that the routine would, or else changes nothing and returns false. It never throws.
  using Attempt = bool (*)(Object& object, int64_t index, const Dims& dims, std::byte* elements);

  Routine routine;
  Attempt attempt;
  /// The tensor's, which are the same in every run.
  Dims dims;

  void operator()(Call& call) const { routine(call); }
};

}  // namespace eddyflow
