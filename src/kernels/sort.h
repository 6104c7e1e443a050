#pragma once

// Sorting the rows of a tensor, which lie along its last axis. A NaN counts as greater than any number.

#include "tensor/array.h"

namespace eddyflow::kernels {

/// Puts -0 below 0.
void sort_rows(const ArrayView& x, bool descending, const ArrayView& out);

/// The elements that each sorted row would begin with, as many as a row of `values` holds, and their int32 positions.
/// Equal ones keep their order.
void select_first(const ArrayView& x, bool descending, const ArrayView& values, const ArrayView& positions);

}  // namespace eddyflow::kernels
