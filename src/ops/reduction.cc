#include <numeric>

#include "ops/record.h"

namespace eddyflow {
namespace ops {
namespace {

/// One bit for each axis that input `index` names. Without that input, every axis.
uint64_t axes_of(const Lowering& l, int index, int rank) {
  if (index == l.input_count()) return (uint64_t{1} << rank) - 1;
  uint64_t axes = 0;
  for (const int64_t axis : l.constants(index)) axes |= uint64_t{1} << lower::normalize_axis(axis, rank);
  return axes;
}

Exprs dims_where(Expr x, uint64_t axes) {
  Exprs dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((axes >> axis & 1) != 0) dims.push_back(x.dim(axis));
  }
  return dims;
}

/// The same kind of op as the reduction being differentiated, over the same axes.
Tensor over_axes(const Backprop& b, const char* name, std::vector<Operand> operands) {
  if (b.input_count() > (b.node.op->name == "Unreduce" ? 2 : 1)) operands.emplace_back(b.node.inputs.back());
  return call_op(name, operands, {{"keep_dims", b.attr<bool>("keep_dims")}});
}

/// Repeats `reduced` along the reduced axes, back to the input's shape.
Tensor spread(const Backprop& b, const Tensor& reduced) { return over_axes(b, "Unreduce", {reduced, b.input(0)}); }

Tensor spread_sum(const Backprop& b, const Tensor& x) { return spread(b, over_axes(b, "Sum", {x})); }

Record reduction(const char* name, graph::DTypeSet types, Fn fn, bool averages = false) {
  return op(name)
      .input("input")
      .optional_input("reduction_indices", Role::kIndex)
      .attr("keep_dims", false)
      .types(types)
      .lower([fn, averages](Lowering& l) {
        const bool keep_dims = l.attr<bool>("keep_dims");
        const Expr x = l.input_count() == 1 && !keep_dims ? l.flat(0) : l.in(0);
        const uint64_t axes = axes_of(l, 1, x.rank());
        // The sum of small integers would wrap before it was divided.
        const DType wide = averages && is_integer(x.dtype()) ? int64 : x.dtype();
        Expr result = reduce(fn, cast(x, wide), axes);
        if (averages) result = cast(result / cast(product(l.builder, dims_where(x, axes)), wide), x.dtype());
        l.out(keep_dims ? result : reshape(result, dims_where(x, ~axes)));
      });
}

/// Ties share the gradient equally.
void extremum_gradient(Backprop& b) {
  const Tensor chosen = cast(b.input(0) == spread(b, b.output()), b.input(0).dtype());
  b.set(0, multiply_no_nan(chosen / spread_sum(b, chosen), spread(b, b.upstream())));
}

/// Sets result 0 to the product of the other elements in each row of operand 0, differentiated along
/// each further operand. A number has a part for each subset of those directions, and nothing is divided.
template <class T>
void multiply_others(Call& call, int directions) {
  std::vector<std::span<const T>> inputs;
  for (int i = 0; i <= directions; ++i) inputs.emplace_back(call.view(i).elements<T>());
  const ArrayView result = call.allocate(0);
  const auto length = static_cast<size_t>(result.dims[1]);
  const size_t parts = size_t{1} << directions;
  const auto multiply = [&](const T* from, size_t at, T* to) {
    for (size_t subset = parts; subset-- > 0;) {
      T sum = from[subset] * inputs[0][at];
      for (int i = 0; i < directions; ++i)
        sum += (subset >> i & 1) != 0 ? from[subset ^ (size_t{1} << i)] * inputs[i + 1][at] : 0;
      to[subset] = sum;
    }
  };
  std::vector<T> before((length + 1) * parts);
  std::vector<T> after(parts);
  before[0] = 1;
  for (size_t row = 0; row < inputs[0].size(); row += length) {
    for (size_t i = 0; i < length; ++i) multiply(&before[i * parts], row + i, &before[(i + 1) * parts]);
    std::ranges::copy_n(before.begin(), std::ssize(after), after.begin());
    for (size_t i = length; i-- > 0;) {
      result.elements<T>()[row + i] = std::inner_product(after.rbegin(), after.rend(), &before[i * parts], T{0});
      multiply(after.data(), row + i, after.data());
    }
  }
}

void lower_product_of_others(Lowering& l) {
  const auto directions = static_cast<int>(l.attr<int64_t>("directions"));
  const Expr x = l.in(0);
  const uint64_t axes = axes_of(l, directions + 1, x.rank());
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int axis) { return (axes >> axis & 1) == 0; });
  const Exprs matrix{product(l.builder, dims_where(x, ~axes)), product(l.builder, dims_where(x, axes))};
  Exprs rows;
  for (const Expr& input : l.in(0, directions + 1))
    rows.push_back(reshape(transpose(with_shape(input, x.dims()), order), matrix));
  const Expr others =
      l.builder.call("multiply_others", Effect::kNone, rows, {rows[0].type()}, [directions](Call& call) {
        (call.view(0).dtype == float32 ? multiply_others<float> : multiply_others<double>)(call, directions);
      })[0];
  std::vector<int> back(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) back[order[axis]] = axis;
  l.out(transpose(reshape(others, transpose(x, order).dims()), back));
}

/// Derivatives commute, so the upstream gradient is one more direction, or takes the place of one.
void product_of_others_gradient(Backprop& b) {
  const int64_t directions = b.attr<int64_t>("directions");
  for (int i = 0; i <= directions; ++i) {
    b.give(i, [&] {
      std::vector<Operand> inputs(b.node.inputs.begin(), b.node.inputs.end());
      i == 0 ? void(inputs.insert(inputs.begin() + 1, b.upstream())) : void(inputs[i] = b.upstream());
      return call_op("ProdOfOthers", inputs, {{"directions", directions + (i == 0 ? 1 : 0)}});
    });
  }
}

void product_gradient(Backprop& b) {
  const Tensor others =
      call_op("ProdOfOthers", {b.node.inputs.begin(), b.node.inputs.end()}, {{"directions", int64_t{0}}});
  b.set(0, multiply_no_nan(others, spread(b, b.upstream())));
}

void add_arg_reduction(const char* name, Fn fn) {
  op(name)
      .input("input")
      .input("dimension", Role::kIndex)
      .attr("output_type", int64)
      .output_from("output_type")
      .lower([fn](Lowering& l) {
        Expr x = l.in(0);
        const int axis = l.axis(1, x.rank());
        const DType dtype = l.attr<DType>("output_type");
        if (dtype != int32 && dtype != int64) fail(ErrorCode::kType, "output_type must be int32 or int64");
        require_at_run_time(x.dim(axis) > 0, "axis {} of shape {} is empty", {axis, x.dims()});
        if (x.dtype() == boolean) x = cast(x, uint8);
        require_at_run_time(x.dim(axis) <= std::numeric_limits<int32_t>::max(),
                            "an axis of {} elements is not implemented", {x.dim(axis)}, ErrorCode::kUnimplemented);
        l.out(cast(remove_axis(locate(fn, x, axis), axis), dtype));
      });
}

const Family kFamily([] {
  reduction("Sum", kNumeric, Fn::kAdd).gradient([](Backprop& b) { b.set(0, spread(b, b.upstream())); });
  reduction("Mean", kNumeric, Fn::kAdd, /*averages=*/true).gradient([](Backprop& b) {
    const Tensor count = floordiv(size(b.input(0), int64), maximum(size(b.output(), int64), 1));
    b.set(0, spread(b, b.upstream() / cast(count, b.input(0).dtype())));
  });
  reduction("Prod", kNumeric, Fn::kMul).gradient(product_gradient);
  reduction("Max", kNumeric, Fn::kMax).gradient(extremum_gradient);
  reduction("Min", kNumeric, Fn::kMin).gradient(extremum_gradient);
  reduction("All", graph::bit(boolean), Fn::kAnd);
  reduction("Any", graph::bit(boolean), Fn::kOr);
  add_arg_reduction("ArgMax", Fn::kMax);
  add_arg_reduction("ArgMin", Fn::kMin);

  // The inputs are those of a Prod, with the directions after the first.
  op("ProdOfOthers")
      .input_list("inputs", Role::kAny)
      .lower(lower_product_of_others)
      .gradient(product_of_others_gradient);
  op("Unreduce")
      .input("reduced")
      .input("like")
      .optional_input("reduction_indices", Role::kIndex)
      .lower([](Lowering& l) {
        const Expr like = l.in(1);
        const uint64_t axes = axes_of(l, 2, like.rank());
        Exprs kept = like.dims();
        for (int axis = 0; axis < like.rank(); ++axis) {
          if ((axes >> axis & 1) != 0) kept[axis] = l.builder.index(1);
        }
        const Expr reduced = with_shape(l.in(0), l.attr<bool>("keep_dims") ? kept : dims_where(like, ~axes));
        l.out(broadcast_unchecked(reshape(reduced, kept), like.dims()));
      })
      .gradient([](Backprop& b) { b.give(0, [&] { return over_axes(b, "Sum", {b.upstream()}); }); });

  op("SumTo")
      .input("x")
      .input("like", Role::kAny)
      .lower([](Lowering& l) { l.out(sum_to(l.in(0), l.in(1).dims())); })
      .gradient([](Backprop& b) {
        b.give(0, [&] { return call_op("BroadcastTo", {b.upstream(), shape(b.input(0), int64)}); });
      });
});

Tensor reduce(const char* name, const Operand& x, const std::optional<Axes>& axes, bool keepdims) {
  std::vector operands{x};
  if (axes) operands.emplace_back(integers(*axes));
  return call_op(name, operands, {{"keep_dims", keepdims}});
}

}  // namespace
}  // namespace ops

Tensor reduce_sum(const Operand& x, const std::optional<Axes>& axes, bool keepdims) {
  return ops::reduce("Sum", x, axes, keepdims);
}
Tensor reduce_mean(const Operand& x, const std::optional<Axes>& axes, bool keepdims) {
  return ops::reduce("Mean", x, axes, keepdims);
}
Tensor reduce_max(const Operand& x, const std::optional<Axes>& axes, bool keepdims) {
  return ops::reduce("Max", x, axes, keepdims);
}
Tensor reduce_min(const Operand& x, const std::optional<Axes>& axes, bool keepdims) {
  return ops::reduce("Min", x, axes, keepdims);
}
Tensor argmax(const Operand& x, int axis, DType output_type) {
  return call_op("ArgMax", {x, axis}, {{"output_type", output_type}});
}
Tensor argmin(const Operand& x, int axis, DType output_type) {
  return call_op("ArgMin", {x, axis}, {{"output_type", output_type}});
}

}  // namespace eddyflow
