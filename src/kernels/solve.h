#pragma once

#include "tensor/array.h"

namespace eddyflow::kernels {

/// Sets `out` to the x for which `matrices` x = `sides`, for each pair of a batch. False if a matrix is singular.
bool solve(const ArrayView& matrices, bool transposed, const ArrayView& sides, const ArrayView& out);

}  // namespace eddyflow::kernels
