#pragma once

// What convolution and pooling share: a window that moves over NHWC images.

#include "kernels/window.h"
#include "ops/record.h"

namespace eddyflow::ops {

/// How the window moves along one spatial axis.
struct Sweep {
  Expr input;
  Expr taps;
  Expr stride;
  Expr dilation;
  /// From the first tap to the last.
  Expr reach;
  Expr output;
  Expr pad_before;
};
using Sweeps = std::array<Sweep, 2>;

/// The entry for a spatial axis, 0 or 1, of an attribute that has one for each axis of the images.
int64_t spatial_attr(const Lowering& l, const char* name, int axis);

/// Follows the op's `strides` and `padding`, and checks that the window fits.
Sweep sweep_of(const Lowering& l, const Exprs& images, int axis, Expr taps, int64_t dilation);

using WindowRoutine =
    std::function<void(const kernels::Windows&, const ArrayView& first, const ArrayView& second, const ArrayView& out)>;

/// Runs a kernel of two tensors on the windows of images of shape `images`. Its result has the shape `dims`.
Expr call_on_windows(std::string name, const Exprs& images, const Sweeps& sweeps, const std::array<Expr, 2>& tensors,
                     const Exprs& dims, WindowRoutine routine);

}  // namespace eddyflow::ops
