#pragma once

// The ways in which a tensor is cut into the elements of a TensorArray, and joined from them.

#include <absl/functional/function_ref.h>

#include "tensor/array.h"

namespace eddyflow {

struct Cut {
  enum Kind : uint8_t {
    kWhole,       // the tensor is the element at the one index
    kRows,        // each row is the element at its own position
    kChosenRows,  // each row is the element at its index
    kFinalRows,   // the same, without the rows whose index comes again
    kRuns,        // each run of rows, of these lengths, is the next element
  };
  Kind kind;
  /// The indices or the lengths.
  std::span<const int64_t> numbers;
};

struct Piece {
  int64_t index;
  /// Where it lies among the numbers or strings of the whole.
  int64_t offset;
  int64_t size;
  Dims dims;
};

/// Raises unless a tensor of this shape can be cut so.
void check_cut(const Cut& cut, const Dims& whole);
void for_each_piece(const Cut& cut, const Dims& whole, absl::FunctionRef<void(const Piece&)> visit);
Array piece_of(const Array& whole, const Piece& piece);
/// The parts, end to end.
Array join_pieces(DType dtype, Dims dims, std::span<const Array> parts);

Dims with_rows(int64_t rows, Dims dims);

}  // namespace eddyflow
