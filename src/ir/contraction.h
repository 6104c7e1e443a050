#pragma once

// Reductions and matrix products. Their order of operations depends on the shapes alone, never on
// whether the program knows those shapes in advance.

#include "ir/builder.h"

namespace eddyflow::ir {

/// Reduces the axes whose bits are set. They stay, with size 1.
Expr reduce(Fn fn, Expr x, uint64_t axes);
/// Reduces every axis, to a scalar.
Expr reduce_all(Fn fn, Expr x);
/// The int32 position of the first greatest or least element along `axis`, which stays. A NaN never wins.
Expr locate(Fn fn, Expr x, int axis);
/// Undoes a broadcast from `dims` by summing.
Expr sum_to(Expr x, const Exprs& dims);

/// The product primitive: each output is one chain of FMAs, which goes on from `sums` if that is given.
Expr chained_product(Expr a, Expr b, Expr sums = {});

/// Multiplies the last two axes, and broadcasts the others. Checks the shapes.
/// With `sums`, which has the shape of the result, each output goes on from its element of that.
Expr matmul(Expr a, Expr b, bool transpose_a = false, bool transpose_b = false, Expr sums = {});

}  // namespace eddyflow::ir
