#pragma once

#include <cstddef>
#include <cstdint>

namespace eddyflow::kernels {

/// A matrix in memory. Strides count elements, and may be zero or negative.
struct Strided {
  std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
};

void strided_copy(Strided from, Strided to, int64_t rows, int64_t columns, int element_size);

/// Copies the elements at `count` positions, which are int32 or int64.
void gather_elements(const std::byte* from, const std::byte* positions, int position_size, std::byte* to, int64_t count,
                     int element_size);

}  // namespace eddyflow::kernels
