#pragma once

#include "autodiff/backprop.h"

namespace eddyflow::api {

using Differentiate = absl::FunctionRef<autodiff::Gradients(const autodiff::Request&)>;

struct JacobianOptions {
  /// Whether the first axis of the target and of the sources counts independent examples.
  bool batched = false;
  /// Whether, in eager mode, the gradient is traced once and its loop compiled.
  bool traced = true;
};

/// For each source, the gradients of all the elements of `target`, or undefined if there are none.
Tensors jacobians(const Tensor& target, const Tensors& sources, Differentiate differentiate,
                  JacobianOptions options = {});

}  // namespace eddyflow::api
