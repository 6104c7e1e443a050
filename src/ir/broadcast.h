#pragma once

#include "ir/builder.h"

namespace eddyflow::ir {

/// Checks that the shapes broadcast, and returns the shape that they broadcast to.
Exprs broadcast_shapes(const Exprs& a, const Exprs& b);
Expr broadcast_unchecked(Expr x, const Exprs& dims);
/// Checks that `x` broadcasts to `dims`.
Expr broadcast(Expr x, const Exprs& dims);
Expr zeros(Builder& builder, DType dtype, const Exprs& dims);
/// Checks that `x` has the shape `dims`, and returns it under those very values.
Expr with_shape(Expr x, const Exprs& dims);

}  // namespace eddyflow::ir
