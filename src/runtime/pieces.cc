#include "runtime/pieces.h"

#include <absl/container/flat_hash_map.h>

namespace eddyflow {

void check_cut(const Cut& cut, const Dims& whole) {
  if (cut.kind == Cut::kWhole) return;
  if (whole.empty()) fail(ErrorCode::kInvalidArgument, "a scalar has no rows to put in a TensorArray");
  if (cut.kind == Cut::kRuns) {
    int64_t left = whole[0];
    for (const int64_t length : cut.numbers) left = length < 0 || left < 0 ? -1 : left - length;
    if (left == 0) return;
    fail(ErrorCode::kInvalidArgument, "`lengths` must be sizes that add up to the {} rows of the value", whole[0]);
  }
  if (cut.kind != Cut::kRows && std::ssize(cut.numbers) != whole[0])
    fail(ErrorCode::kInvalidArgument, "there are {} indices for {} rows", cut.numbers.size(), whole[0]);
}

void for_each_piece(const Cut& cut, const Dims& whole, absl::FunctionRef<void(const Piece&)> visit) {
  if (cut.kind == Cut::kWhole) return visit({cut.numbers[0], 0, byte_size(uint8, whole), whole});
  check_cut(cut, whole);
  const Dims row_dims(whole.begin() + 1, whole.end());
  const int64_t row_size = byte_size(uint8, row_dims);
  if (cut.kind == Cut::kRuns) {
    for (Piece run{0, 0, 0, whole}; run.index < std::ssize(cut.numbers); ++run.index, run.offset += run.size) {
      run.dims[0] = cut.numbers[run.index];
      run.size = run.dims[0] * row_size;
      visit(run);
    }
    return;
  }
  absl::flat_hash_map<int64_t, int64_t> final_rows;
  for (int64_t i = 0; cut.kind == Cut::kFinalRows && i < whole[0]; ++i) final_rows[cut.numbers[i]] = i;
  Piece row{0, 0, row_size, row_dims};
  for (int64_t i = 0; i < whole[0]; ++i, row.offset += row_size) {
    row.index = cut.kind == Cut::kRows ? i : cut.numbers[i];
    if (cut.kind != Cut::kFinalRows || final_rows[row.index] == i) visit(row);
  }
}

Array piece_of(const Array& whole, const Piece& piece) {
  if (piece.size == whole.size()) return {whole.dtype(), piece.dims, whole.storage()};
  if (is_plain(whole.dtype()))
    return Array::copy_of({whole.dtype(), piece.dims, whole.buffer().data() + piece.offset * size_of(whole.dtype())});
  const auto first = whole.strings().begin() + piece.offset;
  return Array::of_strings(piece.dims, {first, first + piece.size});
}

Array join_pieces(DType dtype, Dims dims, std::span<const Array> parts) {
  if (!is_plain(dtype)) {
    std::vector<std::string> strings;
    for (const Array& part : parts) strings.insert(strings.end(), part.strings().begin(), part.strings().end());
    return Array::of_strings(std::move(dims), std::move(strings));
  }
  Array whole = Array::uninitialized(dtype, std::move(dims));
  std::byte* next = whole.buffer().data();
  for (const Array& part : parts) next = std::copy_n(part.buffer().data(), part.size() * size_of(dtype), next);
  return whole;
}

Dims with_rows(int64_t rows, Dims dims) {
  dims.insert(dims.begin(), rows);
  return dims;
}

}  // namespace eddyflow
