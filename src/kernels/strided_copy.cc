#include "kernels/strided_copy.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace eddyflow::kernels {
namespace {

// A short row is moved in pieces of a fixed size, which need no call and no loop over a tail.
constexpr int64_t kPiece = 8;
constexpr int64_t kLongRow = 64;

/// The last piece overlaps the one before it.
template <class Move>
void for_each_piece(int64_t columns, Move move) {
  for (int64_t i = 0; i < columns - kPiece; i += kPiece) move(i);
  move(columns - kPiece);
}

/// Transposes 4 by 4 elements in registers. The source's rows are the target's columns.
template <class T>
void transpose_square(const T* source, int64_t source_stride, T* target, int64_t target_stride) {
  using Four [[gnu::vector_size(4 * sizeof(T))]] = T;
  Four a, b, c, d;  // NOLINT(readability-isolate-declaration)
  std::memcpy(&a, source, sizeof(Four));
  std::memcpy(&b, source + source_stride, sizeof(Four));
  std::memcpy(&c, source + 2 * source_stride, sizeof(Four));
  std::memcpy(&d, source + 3 * source_stride, sizeof(Four));
  const Four low_ab = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const Four low_cd = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const Four high_ab = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Four high_cd = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  a = __builtin_shufflevector(low_ab, low_cd, 0, 1, 4, 5);
  b = __builtin_shufflevector(low_ab, low_cd, 2, 3, 6, 7);
  c = __builtin_shufflevector(high_ab, high_cd, 0, 1, 4, 5);
  d = __builtin_shufflevector(high_ab, high_cd, 2, 3, 6, 7);
  std::memcpy(target, &a, sizeof(Four));
  std::memcpy(target + target_stride, &b, sizeof(Four));
  std::memcpy(target + 2 * target_stride, &c, sizeof(Four));
  std::memcpy(target + 3 * target_stride, &d, sizeof(Four));
}

/// The last square along each axis overlaps the one before it.
template <class T>
void transpose(const T* source, int64_t source_stride, T* target, int64_t target_stride, int64_t rows,
               int64_t columns) {
  for (int64_t j = 0; j < columns; j += 4) {
    const int64_t column = std::min(j, columns - 4);
    for (int64_t i = 0; i < rows; i += 4) {
      const int64_t row = std::min(i, rows - 4);
      transpose_square(source + column * source_stride + row, source_stride, target + row * target_stride + column,
                       target_stride);
    }
  }
}

template <class T>
void copy(Strided from, Strided to, int64_t rows, int64_t columns) {
  const auto* source = reinterpret_cast<const T*>(from.data);
  auto* target = reinterpret_cast<T*>(to.data);
  if (sizeof(T) == 4 && from.row_stride == 1 && std::abs(from.column_stride) > 1 && to.column_stride == 1 &&
      rows >= 4 && columns >= 4)
    return transpose(source, from.column_stride, target, to.row_stride, rows, columns);
  for (int64_t row = 0; row < rows; ++row, source += from.row_stride, target += to.row_stride) {
    if (to.column_stride == 1 && from.column_stride == 0 && columns >= kPiece) {
      std::array<T, kPiece> piece;
      piece.fill(*source);
      for_each_piece(columns, [&](int64_t i) { std::memcpy(target + i, piece.data(), sizeof(piece)); });
    } else if (to.column_stride == 1 && from.column_stride == 1 && columns >= kLongRow) {
      std::memcpy(target, source, columns * sizeof(T));
    } else if (to.column_stride == 1 && from.column_stride == 1 && columns >= kPiece) {
      for_each_piece(columns, [&](int64_t i) { std::memcpy(target + i, source + i, kPiece * sizeof(T)); });
    } else {
      for (int64_t i = 0; i < columns; ++i) target[i * to.column_stride] = source[i * from.column_stride];
    }
  }
}

template <class T, class Position>
void gather(const std::byte* from, const std::byte* positions, std::byte* to, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i)
    reinterpret_cast<T*>(to)[i] = reinterpret_cast<const T*>(from)[reinterpret_cast<const Position*>(positions)[i]];
}

template <class Position>
auto gather_of(int element_size) {
  return element_size == 4   ? gather<uint32_t, Position>
         : element_size == 8 ? gather<uint64_t, Position>
                             : gather<uint8_t, Position>;
}

}  // namespace

void gather_elements(const std::byte* from, const std::byte* positions, int position_size, std::byte* to, int64_t count,
                     int element_size) {
  (position_size == 4 ? gather_of<int32_t>(element_size) : gather_of<int64_t>(element_size))(from, positions, to,
                                                                                             count);
}

void strided_copy(Strided from, Strided to, int64_t rows, int64_t columns, int element_size) {
  if (columns == 0) return;
  if (element_size == 4) return copy<uint32_t>(from, to, rows, columns);
  if (element_size == 8) return copy<uint64_t>(from, to, rows, columns);
  copy<uint8_t>(from, to, rows, columns);
}

}  // namespace eddyflow::kernels
