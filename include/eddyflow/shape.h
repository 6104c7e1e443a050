#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace eddyflow {

/// A dimension whose size is not known until the graph runs.
inline constexpr int64_t kUnknown = -1;

/// What is known of a tensor's shape. `Shape{}` is a scalar's.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) : dims_(dims) {}
  explicit Shape(std::vector<int64_t> dims) : dims_(std::move(dims)) {}
  static Shape unknown_rank();
  static Shape of_rank(int rank);

  bool has_rank() const { return has_rank_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  const std::vector<int64_t>& dims() const { return dims_; }
  int64_t operator[](int axis) const { return dims_.at(axis); }
  bool is_fully_defined() const;

  /// Whether some tensor could have both shapes.
  bool is_compatible_with(const Shape& other) const;
  /// Whether every tensor of shape `other` also has this shape.
  bool covers(const Shape& other) const;
  /// All that either shape knows. They must be compatible.
  Shape merge_with(const Shape& other) const;
  /// What both shapes agree on.
  Shape common_with(const Shape& other) const;

  /// As in `[None, 5]`.
  std::string to_string() const;
  bool operator==(const Shape&) const = default;

 private:
  std::vector<int64_t> dims_;
  bool has_rank_ = true;
};

}  // namespace eddyflow
