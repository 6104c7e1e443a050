#pragma once

// The ops. They have the names and the meanings of the Python ones, and broadcast as they do.

#include <eddyflow/tensor.h>

namespace eddyflow {

using Axes = std::vector<int64_t>;

Tensor zeros(const Shape& shape, DType dtype = float32, SourceLocation where = SourceLocation::current());
Tensor ones(const Shape& shape, DType dtype = float32, SourceLocation where = SourceLocation::current());
Tensor fill(const Operand& dims, const Operand& value);
Tensor zeros_like(const Operand& x);
Tensor ones_like(const Operand& x);
Tensor range(const Operand& start, const Operand& limit, const Operand& delta = 1);
Tensor random_uniform(const Shape& shape, int64_t seed, DType dtype = float32,
                      SourceLocation where = SourceLocation::current());
Tensor random_normal(const Shape& shape, int64_t seed, DType dtype = float32,
                     SourceLocation where = SourceLocation::current());

Tensor operator-(const Operand& x);
Tensor operator+(const Operand& x, const Operand& y);
Tensor operator-(const Operand& x, const Operand& y);
Tensor operator*(const Operand& x, const Operand& y);
/// Of floats. For integers there is floordiv.
Tensor operator/(const Operand& x, const Operand& y);
/// Takes the sign of `y`, as in Python.
Tensor operator%(const Operand& x, const Operand& y);
Tensor operator==(const Operand& x, const Operand& y);
Tensor operator!=(const Operand& x, const Operand& y);
Tensor operator<(const Operand& x, const Operand& y);
Tensor operator<=(const Operand& x, const Operand& y);
Tensor operator>(const Operand& x, const Operand& y);
Tensor operator>=(const Operand& x, const Operand& y);
/// Logical, on booleans.
Tensor operator&(const Operand& x, const Operand& y);
Tensor operator|(const Operand& x, const Operand& y);
Tensor operator!(const Operand& x);

Tensor abs(const Operand& x);
Tensor sign(const Operand& x);
Tensor square(const Operand& x);
Tensor sqrt(const Operand& x);
Tensor rsqrt(const Operand& x);
Tensor exp(const Operand& x);
Tensor log(const Operand& x);
Tensor sin(const Operand& x);
Tensor cos(const Operand& x);
Tensor tanh(const Operand& x);
Tensor sigmoid(const Operand& x);
Tensor relu(const Operand& x);
Tensor floor(const Operand& x);
Tensor floordiv(const Operand& x, const Operand& y);
Tensor pow(const Operand& x, const Operand& y);
Tensor maximum(const Operand& x, const Operand& y);
Tensor minimum(const Operand& x, const Operand& y);
/// x * y, and 0 wherever y is 0.
Tensor multiply_no_nan(const Operand& x, const Operand& y);
Tensor where(const Operand& condition, const Operand& x, const Operand& y);
Tensor cast(const Operand& x, DType dtype);

/// Without `axes`, over all of them.
Tensor reduce_sum(const Operand& x, const std::optional<Axes>& axes = std::nullopt, bool keepdims = false);
Tensor reduce_mean(const Operand& x, const std::optional<Axes>& axes = std::nullopt, bool keepdims = false);
Tensor reduce_max(const Operand& x, const std::optional<Axes>& axes = std::nullopt, bool keepdims = false);
Tensor reduce_min(const Operand& x, const std::optional<Axes>& axes = std::nullopt, bool keepdims = false);
Tensor argmax(const Operand& x, int axis = 0, DType output_type = int64);
Tensor argmin(const Operand& x, int axis = 0, DType output_type = int64);

Tensor matmul(const Operand& a, const Operand& b, bool transpose_a = false, bool transpose_b = false);
/// NHWC input and HWIO filter. `padding` is "SAME" or "VALID".
Tensor conv2d(const Operand& input, const Operand& filter, int stride, const std::string& padding);
Tensor softmax(const Operand& logits);
Tensor log_softmax(const Operand& logits);

Tensor identity(const Operand& x);
Tensor stop_gradient(const Operand& x);
Tensor shape(const Operand& x, DType out_type = int32);
Tensor size(const Operand& x, DType out_type = int32);
Tensor reshape(const Operand& x, const Operand& shape);
/// One size may be -1.
Tensor reshape(const Operand& x, std::initializer_list<int64_t> shape);
Tensor expand_dims(const Operand& x, int axis);
Tensor transpose(const Operand& x, const Axes& permutation);
Tensor concat(const std::vector<Operand>& values, int axis);
Tensor stack(const std::vector<Operand>& values, int axis = 0);
Tensors split(const Operand& x, int parts, int axis = 0);
/// `begin:end` along one axis, with Python's rules for negative and excessive bounds.
Tensor slice(const Operand& x, int axis, const Operand& begin, const Operand& end);
Tensor gather(const Operand& params, const Operand& indices, int axis = 0);

}  // namespace eddyflow
