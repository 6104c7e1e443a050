#pragma once

#include <eddyflow/dtype.h>

#include <optional>

#include "kernels/strided_copy.h"

namespace eddyflow::kernels {

/// out[batch, rows, columns] = a[batch, rows, depth] * b[batch, depth, columns], in floats.
struct Product {
  DType dtype;
  int64_t batch, rows, depth, columns;
  Strided a, b;
  int64_t a_batch_stride, b_batch_stride;
  std::byte* out;
  /// Whether each sum goes on from what `out` holds.
  bool resume = false;
  /// Unless 0, `b` is as pack_panels leaves it, with panels of this width.
  int64_t panel_width = 0;
  /// Unless null, a[i, k] lies at a_rows[i] + a_columns[k], and its strides are 0. For a single matrix.
  const int64_t* a_rows = nullptr;
  const int64_t* a_columns = nullptr;
  /// Unless null, where each row of `out` starts. For a single matrix, with `a_rows`.
  const int64_t* out_rows = nullptr;
};

/// The width of the panels that suit a product with this many rows, if that is known.
int64_t panel_width(DType dtype, std::optional<int64_t> rows, int64_t columns);
/// Copies a matrix to `out` as [panels, depth, width], with zeros after its last column.
void pack_panels(Strided matrix, int64_t depth, int64_t columns, int64_t width, int element_size, std::byte* out);

/// About how many simple operations a product is worth.
int64_t product_work(int64_t batch, int64_t rows, int64_t depth, int64_t columns);

/// Blocks the product for the caches and shares it among threads. Neither changes a bit of it.
void multiply(Product product);

}  // namespace eddyflow::kernels
