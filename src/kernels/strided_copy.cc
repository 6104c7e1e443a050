#include "kernels/strided_copy.h"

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

template <class T>
void copy(Strided from, Strided to, int64_t rows, int64_t columns) {
  const auto* source = reinterpret_cast<const T*>(from.data);
  auto* target = reinterpret_cast<T*>(to.data);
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

}  // namespace

void strided_copy(Strided from, Strided to, int64_t rows, int64_t columns, int element_size) {
  if (columns == 0) return;
  if (element_size == 4) return copy<uint32_t>(from, to, rows, columns);
  if (element_size == 8) return copy<uint64_t>(from, to, rows, columns);
  copy<uint8_t>(from, to, rows, columns);
}

}  // namespace eddyflow::kernels
