#pragma once

// Each fills `out` with the values that TensorFlow draws from the same position.

#include "kernels/philox.h"
#include "tensor/array.h"

namespace eddyflow::kernels {

void fill_uniform(Philox from, const ArrayView& out);
/// Equal bounds stand for every value of the dtype.
void fill_uniform_integers(Philox from, int64_t low, int64_t high, const ArrayView& out);
void fill_normal(Philox from, const ArrayView& out);
void fill_truncated_normal(Philox from, const ArrayView& out);

/// A vector of int64 that holds each of its own positions once.
void fill_permutation(Philox from, const ArrayView& out);
/// For each row of float64 `weights`, a row of int64 columns.
void fill_categorical(Philox from, const ArrayView& weights, const ArrayView& out);

/// These take float64 parameters, whose shape that of `out` ends with, and give float64.
void fill_gamma(Philox from, const ArrayView& alphas, const ArrayView& out);
void fill_poisson(Philox from, const ArrayView& rates, const ArrayView& out);

}  // namespace eddyflow::kernels
