#include "runtime/elements.h"

#include <cstring>

#include "runtime/pieces.h"

namespace eddyflow {
namespace {

// A slab has at most this many rows for each element, unless all the rows are expected and take no
// more than kMaxReservedBytes. The system commits only the pages that are written.
constexpr int64_t kSparsest = 32;
constexpr int64_t kMaxReservedBytes = int64_t{1} << 30;

}  // namespace

std::vector<int64_t> Elements::indices() const {
  std::vector<int64_t> found;
  for (int64_t i = 0; i < std::ssize(present_); ++i) {
    if (present_[i] != 0) found.push_back(i);
  }
  for (const auto& [index, value] : others_) found.push_back(index);
  return found;
}

Array Elements::get(int64_t index) const {
  if (in_slab(index)) return Array::copy_of({dtype_, *dims_, slab_->data() + index * row_bytes_});
  const auto found = others_.find(index);
  return found == others_.end() ? Array() : found->second;
}

void Elements::adopt_shape(DType dtype, Dims dims) {
  dtype_ = dtype;
  row_bytes_ = byte_size(dtype, dims);
  dims_ = std::move(dims);
}

void Elements::set(int64_t index, Array value) {
  if (!dims_) adopt_shape(value.dtype(), value.dims());
  erase(index);
  highest_ = std::max(highest_, index);
  if (is_plain(dtype_) && has_usual(value.dims()) && row_bytes_ <= max_copied_bytes_ && make_room(index)) {
    std::memcpy(claim(index), value.buffer().data(), row_bytes_);
  } else {
    others_.emplace(index, std::move(value));
  }
}

bool Elements::make_room(int64_t index) {
  const int64_t rows = std::ssize(present_);
  if (index < rows) {
    reserve(slab_, rows * row_bytes_, rows * row_bytes_);
    return true;
  }
  index = std::max(index, highest_);
  const bool is_expected = index < expected_;
  const bool reserves = is_expected && expected_ <= kMaxReservedBytes / (row_bytes_ + 1);
  if (!reserves && index > kSparsest * count()) return false;
  int64_t wanted = reserves ? expected_ : std::max(index + 1, 2 * rows);
  if (is_expected) wanted = std::min(wanted, expected_);

  Ref<Buffer> larger = Buffer::allocate(byte_size(uint8, {wanted, row_bytes_}));
  if (slab_) std::memcpy(larger->data(), slab_->data(), rows * row_bytes_);
  present_.resize(wanted);
  slab_ = std::move(larger);
  absl::erase_if(others_, [&](const auto& entry) {
    const bool moves = has_usual(entry.second.dims());
    if (moves) std::memcpy(claim(entry.first), entry.second.buffer().data(), row_bytes_);
    return moves;
  });
  return true;
}

void Elements::erase(int64_t index) {
  if (slab_covers(index)) slab_count_ -= std::exchange(present_[index], 0);
  if (!others_.empty()) others_.erase(index);
}

void Elements::assign_rows(const Array& value) {
  clear(expected_);
  adopt_shape(value.dtype(), {value.dims().begin() + 1, value.dims().end()});
  if (!is_plain(dtype_)) {
    return for_each_piece({Cut::kRows}, value.dims(), [&](const Piece& row) { set(row.index, piece_of(value, row)); });
  }
  slab_ = Ref<Buffer>::share(&value.buffer());
  slab_count_ = value.dims()[0];
  present_.assign(slab_count_, 1);
}

Array Elements::shared_rows(int64_t count) const {
  if (!slab_covers(count - 1) || std::memchr(present_.data(), 0, count) != nullptr) return {};
  return {dtype_, with_rows(count, *dims_), slab_};
}

}  // namespace eddyflow
