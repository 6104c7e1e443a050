#include <eddyflow/shape.h>

#include <algorithm>

#include "base/error.h"

namespace eddyflow {

Shape Shape::unknown_rank() {
  Shape shape;
  shape.has_rank_ = false;
  return shape;
}

Shape Shape::of_rank(int rank) { return Shape(std::vector<int64_t>(rank, kUnknown)); }

bool Shape::is_fully_defined() const { return has_rank_ && std::ranges::count(dims_, kUnknown) == 0; }

bool Shape::is_compatible_with(const Shape& other) const {
  if (!has_rank_ || !other.has_rank_) return true;
  return std::ranges::equal(dims_, other.dims_,
                            [](int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; });
}

bool Shape::covers(const Shape& other) const { return common_with(other) == *this; }

Shape Shape::merge_with(const Shape& other) const {
  if (!is_compatible_with(other)) {
    fail(ErrorCode::kValue, "shapes {} and {} are not compatible", to_string(), other.to_string());
  }
  if (!has_rank_) return other;
  Shape merged = *this;
  for (int axis = 0; axis < other.rank(); ++axis) merged.dims_[axis] = std::max(dims_[axis], other.dims_[axis]);
  return merged;
}

Shape Shape::common_with(const Shape& other) const {
  if (!has_rank_ || !other.has_rank_ || rank() != other.rank()) return unknown_rank();
  Shape common = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dims_[axis] != other.dims_[axis]) common.dims_[axis] = kUnknown;
  }
  return common;
}

std::string Shape::to_string() const {
  if (!has_rank_) return "<unknown>";
  std::string text = "[";
  for (const int64_t dim : dims_) {
    if (text.size() > 1) text += ", ";
    text += dim == kUnknown ? "None" : std::to_string(dim);
  }
  return text + "]";
}

}  // namespace eddyflow
