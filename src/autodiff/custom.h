#pragma once

#include "autodiff/backprop.h"

namespace eddyflow::autodiff {

/// `outputs`, with `rule` as their gradient. The rule sees an op whose inputs are the outputs and
/// then `inputs`, and no gradient reaches the ops that computed the outputs.
Tensors with_gradient(const Tensors& outputs, const Tensors& inputs, graph::GradientRule rule);

/// Sets a gradient that the user computed. Raises if it cannot be that of the input.
void set_checked(Backprop& backprop, int index, const Tensor& values, const Tensor& indices = {});

}  // namespace eddyflow::autodiff
