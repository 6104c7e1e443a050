#pragma once

// What the ops on TensorArrays share with those on their gradients.

#include "ops/record.h"
#include "runtime/pieces.h"
#include "tensor/shortcut.h"

namespace eddyflow::ops {

/// `routine`, with a shortcut if `type`, that of the tensor it moves, has a fixed shape.
Routine with_shortcut(Routine routine, const ir::Type& type, Shortcut::Attempt attempt);

/// Input 1 as the int64 numbers of a cut, which go to a routine as its operand 1.
Expr cut_numbers(const Lowering& l, Cut::Kind kind);
Cut cut_of(Call& call, Cut::Kind kind);

/// The gradient of `array`, from that of a tensor that was joined from its elements.
Tensor spread_gradient(const Tensor& array, Cut::Kind kind, const Operand& numbers, const Tensor& upstream);
/// The gradient of `value`, from that of an array that it was cut into.
Tensor joined_gradient(const Tensor& value, Cut::Kind kind, const Operand& numbers, const Tensor& upstream);
Tensor erased_gradient(Tensor upstream, const Tensor& indices);

}  // namespace eddyflow::ops
