#pragma once

// Moving elements about: views, reshapes, updates and boxes. Unless a function says that it checks,
// its caller has made sure that every index is in bounds.

#include "ir/builder.h"

namespace eddyflow::ir {

/// A strided part of a tensor: where it starts, and which way each of its own axes leads.
struct Window {
  static constexpr int kNowhere = -1;
  struct Axis {
    Expr size;
    /// The tensor's axis that this one moves along, or kNowhere if it repeats an element.
    int source;
    Expr step;
  };
  Exprs starts;
  absl::InlinedVector<Axis, 4> axes;

  /// All of `x`, to be narrowed or rearranged.
  static Window whole(Expr x);
  Window& narrow(int axis, Expr start, Expr size);
  /// Fixes one index, and drops its axis.
  Window& pick(int axis, Expr index);
  Exprs dims() const;
};

Expr view(Expr x, const Window& window);
/// The part of `x` from `start` on along one axis.
inline Expr slice(Expr x, int axis, Expr start, Expr size) {
  return view(x, Window::whole(x).narrow(axis, start, size));
}
/// `base`, with `x` written over the window.
Expr update(Expr base, const Window& window, Expr x);
Expr reshape(Expr x, const Exprs& dims);
Expr empty(Builder& builder, DType dtype, const Exprs& dims);
/// As many of the elements of `x` as fit, followed by room for more.
Expr resize(Expr x, const Exprs& dims);
/// The elements at a tensor of row-major positions.
Expr elements(Expr x, Expr positions);
/// The element at a row-major position, as a scalar.
Expr element(Expr x, int64_t position);

Expr transpose(Expr x, std::span<const int> permutation);
Expr swap_last_axes(Expr x);
Expr insert_axis(Expr x, int axis);
Expr remove_axis(Expr x, int axis);
/// Checks that the other dimensions agree.
Expr concat(const Exprs& parts, int axis);
/// What `x` was joined from, along the axis of its definition. None unless a concat copied them all.
Values parts_of_concat(const Value* x);
/// Checks that the sizes add up.
Exprs split(Expr x, int axis, const Exprs& sizes);
/// A vector of int64 scalars, converted to `dtype` after a check that they fit.
Expr size_vector(Builder& builder, const Exprs& sizes, DType dtype);
/// The vector 0, 1, ..., count - 1.
Expr iota(Expr count, DType dtype);

Expr box(Expr x);
/// Checks at run time that the box holds a tensor of `type`.
Expr unbox(Expr x, const Type& type);

}  // namespace eddyflow::ir
