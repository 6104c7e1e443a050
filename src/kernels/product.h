#pragma once

#include <eddyflow/dtype.h>

#include "kernels/strided_copy.h"

namespace eddyflow::kernels {

/// out[batch, rows, columns] = a[batch, rows, depth] * b[batch, depth, columns], in floats.
struct Product {
  DType dtype;
  int64_t batch, rows, depth, columns;
  Strided a, b;
  int64_t a_batch_stride, b_batch_stride;
  std::byte* out;
};

/// About how many simple operations a product is worth.
int64_t product_work(int64_t batch, int64_t rows, int64_t depth, int64_t columns);

/// Blocks the product for the caches and shares it among threads. Neither changes a bit of it.
void multiply(Product product);

}  // namespace eddyflow::kernels
