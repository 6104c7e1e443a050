#include "kernels/strided_copy.h"

#include <algorithm>
#include <cstring>

namespace eddyflow::kernels {
namespace {

template <class T>
void copy(Strided from, Strided to, int64_t rows, int64_t columns) {
  const auto* source = reinterpret_cast<const T*>(from.data);
  auto* target = reinterpret_cast<T*>(to.data);
  for (int64_t row = 0; row < rows; ++row, source += from.row_stride, target += to.row_stride) {
    if (to.column_stride == 1 && from.column_stride == 0) {
      std::fill_n(target, columns, *source);
    } else if (to.column_stride == 1 && from.column_stride == 1 && columns >= 8) {
      std::memcpy(target, source, columns * sizeof(T));
    } else {
      for (int64_t i = 0; i < columns; ++i) target[i * to.column_stride] = source[i * from.column_stride];
    }
  }
}

}  // namespace

void strided_copy(Strided from, Strided to, int64_t rows, int64_t columns, int element_size) {
  if (columns == 0) return;
  if (element_size == 4) return copy<uint32_t>(from, to, rows, columns);
  if (element_size == 8) return copy<uint64_t>(from, to, rows, columns);
  copy<uint8_t>(from, to, rows, columns);
}

}  // namespace eddyflow::kernels
