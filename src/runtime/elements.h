#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "tensor/shortcut.h"

namespace eddyflow {

/// Tensors of one dtype, by index. Those that have the usual shape lie side by side in one slab, so
/// storing one allocates nothing and stacking them copies nothing. A map holds the rest: strings,
/// other shapes, and the first few of a set too sparse to be worth a slab.
class Elements {
 public:
  /// `expected` is how many there will be, or 0 if that is not known. One of more than
  /// `max_copied_bytes` is held as it is.
  explicit Elements(int64_t expected = 0, int64_t max_copied_bytes = Buffer::kMaxBytes)
      : expected_(expected), max_copied_bytes_(max_copied_bytes) {}
  void clear(int64_t expected) { *this = Elements(expected, max_copied_bytes_); }

  int64_t count() const { return slab_count_ + std::ssize(others_); }
  bool contains(int64_t index) const { return in_slab(index) || (!others_.empty() && others_.contains(index)); }
  std::vector<int64_t> indices() const;
  /// The shape of the first that was stored, if there was one.
  const std::optional<Dims>& usual_dims() const { return dims_; }

  /// Null if there is none.
  Array get(int64_t index) const;
  void set(int64_t index, Array value);
  void erase(int64_t index);

  /// Drops them all for the rows of `value`, and shares its storage if it can.
  void assign_rows(const Array& value);
  /// The first `count` as one tensor if that takes no copy, or else null.
  Array shared_rows(int64_t count) const;

  /// Where an element of this shape lies in the slab, or null.
  const std::byte* row(int64_t index, const Dims& dims) const {
    return in_slab(index) && has_usual(dims) ? slab_->data() + index * row_bytes_ : nullptr;
  }
  /// The same for writing, which makes it present. Null if that would take more than a copy.
  std::byte* row_to_write(int64_t index, const Dims& dims) {
    if (!slab_covers(index) || !others_.empty() || !has_usual(dims) || !slab_->is_exclusive()) return nullptr;
    return claim(index);
  }
  /// For the first rows, once row_to_write has given one. It holds until any other change but an erasure.
  RowStore::Opening open(int64_t rows) {
    return {std::min(rows, std::ssize(present_)), RowStore::key_of(*dims_), slab_.get(), present_.data(), &slab_count_};
  }
  int64_t row_bytes() const { return row_bytes_; }

 private:
  bool slab_covers(int64_t index) const { return static_cast<uint64_t>(index) < present_.size(); }
  bool in_slab(int64_t index) const { return slab_covers(index) && present_[index] != 0; }
  bool has_usual(const Dims& dims) const { return std::ranges::equal(dims, *dims_); }
  std::byte* claim(int64_t index) {
    slab_count_ += 1 - std::exchange(present_[index], 1);
    return slab_->data() + index * row_bytes_;
  }
  void adopt_shape(DType dtype, Dims dims);
  bool make_room(int64_t index);

  int64_t expected_;
  int64_t max_copied_bytes_;
  int64_t highest_ = 0;
  DType dtype_ = float32;
  std::optional<Dims> dims_;
  int64_t row_bytes_ = 0;
  Ref<Buffer> slab_;
  /// One for each row of the slab.
  std::vector<uint8_t> present_;
  int64_t slab_count_ = 0;
  absl::flat_hash_map<int64_t, Array> others_;
};

}  // namespace eddyflow
