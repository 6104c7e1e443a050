#pragma once

#include <eddyflow/dtype.h>
#include <eddyflow/error.h>
#include <eddyflow/shape.h>

#include <cstring>
#include <memory>
#include <optional>
#include <variant>

namespace eddyflow {

namespace graph {
struct TensorState;
}
class Operand;
class Variable;

/// An immutable value: concrete in eager mode, and the output of an op inside a graph. Copies are
/// cheap, and stand for the same tensor.
class Tensor {
 public:
  /// No tensor: what `gradients` gives for a source that the target does not depend on.
  Tensor() = default;
  explicit Tensor(std::shared_ptr<graph::TensorState> state) : state_(std::move(state)) {}

  bool defined() const { return state_ != nullptr; }
  bool is_eager() const;
  DType dtype() const;
  Shape shape() const;
  /// As in `add:0`. Empty for an eager tensor.
  std::string name() const;

  /// The elements of an eager tensor of dtype T, in row-major order.
  template <Element T>
  std::vector<T> values() const {
    const auto [data, size] = elements(dtype_of<T>());
    return {static_cast<const T*>(data), static_cast<const T*>(data) + size};
  }
  /// The one element of an eager tensor of dtype T.
  template <Element T>
  T item() const {
    return *static_cast<const T*>(only_element(dtype_of<T>()));
  }

  /// The elements of an eager tensor of strings.
  const std::vector<std::string>& strings() const;

  /// One slice along the first axis. A negative index counts from the end.
  Tensor operator[](const Operand& index) const;

  graph::TensorState* state() const { return state_.get(); }
  long handles() const { return state_.use_count(); }

 private:
  std::pair<const void*, int64_t> elements(DType dtype) const;
  const void* only_element(DType dtype) const;

  std::shared_ptr<graph::TensorState> state_;
};

using Tensors = std::vector<Tensor>;

/// An argument of an op: a tensor, a variable, or a number that takes the dtype of the tensors
/// beside it. It notes the caller's line, for errors.
class Operand {
 public:
  Operand(Tensor tensor, SourceLocation where = SourceLocation::current()) : value_(std::move(tensor)), where_(where) {}
  Operand(const Variable& variable, SourceLocation where = SourceLocation::current());
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number, SourceLocation where = SourceLocation::current()) : where_(where) {
    value_.emplace<std::conditional_t<std::is_floating_point_v<T>, double,
                                      std::conditional_t<std::is_same_v<T, bool>, bool, int64_t>>>(number);
  }

  /// Null for a number.
  const Tensor* tensor() const { return std::get_if<Tensor>(&value_); }
  /// A number becomes a constant of `dtype`, or else of float32, int32 or bool.
  Tensor to_tensor(std::optional<DType> dtype = std::nullopt) const;
  SourceLocation where() const { return where_; }

 private:
  std::variant<Tensor, double, int64_t, bool> value_;
  SourceLocation where_;
};

/// A copy of `count` row-major elements.
Tensor constant(DType dtype, const Shape& shape, const void* elements, size_t count,
                SourceLocation where = SourceLocation::current());

Tensor constant(std::vector<std::string> strings, const Shape& shape, SourceLocation where = SourceLocation::current());

template <Element T>
Tensor constant(T value, SourceLocation where = SourceLocation::current()) {
  return constant(dtype_of<T>(), Shape{}, &value, 1, where);
}
template <Element T>
  requires(!std::is_same_v<T, bool>)
Tensor constant(const std::vector<T>& values, const Shape& shape, SourceLocation where = SourceLocation::current()) {
  return constant(dtype_of<T>(), shape, values.data(), values.size(), where);
}
template <Element T>
Tensor constant(std::initializer_list<T> values, SourceLocation where = SourceLocation::current()) {
  return constant(dtype_of<T>(), Shape{static_cast<int64_t>(values.size())}, values.begin(), values.size(), where);
}
template <Element T>
Tensor constant(std::initializer_list<T> values, const Shape& shape, SourceLocation where = SourceLocation::current()) {
  return constant(dtype_of<T>(), shape, values.begin(), values.size(), where);
}

}  // namespace eddyflow
