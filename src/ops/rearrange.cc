// Ops that join, split, repeat or reorder whole tensors.

#include <numeric>

#include "ops/record.h"

namespace eddyflow {
namespace ops {
namespace {

void lower_split(Lowering& l) {
  const Expr x = l.in(1);
  const int axis = l.axis(0, x.rank());
  const int64_t parts = l.attr<int64_t>("num_split");
  if (parts == 0) fail(ErrorCode::kInvalidArgument, "cannot split into 0 parts");
  const Expr size = x.dim(axis) / l.builder.index(parts);
  require(eq(size * l.builder.index(parts), x.dim(axis)), "cannot split axis {} of shape {} into {} equal parts",
          {axis, x.dims(), parts});
  l.outputs = split(x, axis, Exprs(parts, size));
}

void lower_split_by_sizes(Lowering& l) {
  const Expr x = l.in(0);
  const int axis = l.axis(2, x.rank());
  Exprs sizes = l.indices(1);
  if (std::ssize(sizes) != l.attr<int64_t>("num_split"))
    fail(ErrorCode::kInvalidArgument, "expected {} sizes, but got {}", l.attr<int64_t>("num_split"), sizes.size());
  Expr rest = x.dim(axis);
  for (const Expr& size : sizes) rest = rest - max(size, 0);
  for (Expr& size : sizes) size = select(eq(size, -1), rest, size);
  l.outputs = split(x, axis, sizes);
}

Tensor concat_upstream(const Backprop& b, const Tensor& axis) {
  std::vector<Operand> operands = b.all_upstream();
  operands.emplace_back(axis);
  return call_op("ConcatV2", operands);
}

void set_all(Backprop& b, const Tensors& gradients) {
  for (int i = 0; i < std::ssize(gradients); ++i) b.set(i, gradients[i]);
}

void lower_pack(Lowering& l) {
  const Expr first = l.in(0);
  const int axis = lower::normalize_axis(l.attr<int64_t>("axis"), first.rank() + 1);
  Exprs parts;
  for (const Expr& part : l.in(0, l.input_count())) parts.push_back(insert_axis(with_shape(part, first.dims()), axis));
  l.out(concat(parts, axis));
}

void lower_unpack(Lowering& l) {
  const Expr x = l.in(0);
  const int axis = lower::normalize_axis(l.attr<int64_t>("axis"), x.rank());
  const int64_t count = l.attr<int64_t>("num");
  require(eq(x.dim(axis), l.builder.index(count)), "cannot unstack axis {} of shape {} into {} tensors",
          {axis, x.dims(), count});
  for (int64_t i = 0; i < count; ++i) l.out(view(x, Window::whole(x).pick(axis, l.builder.index(i))));
}

void lower_transpose(Lowering& l) {
  const Expr x = l.in(0);
  std::vector<int> identity(x.rank());
  std::iota(identity.begin(), identity.end(), 0);
  std::vector<int> order(identity.rbegin(), identity.rend());
  if (l.input_count() == 2) {
    order.clear();
    for (const int64_t axis : l.constants(1)) order.push_back(lower::normalize_axis(axis, x.rank()));
  }
  if (!std::ranges::is_permutation(order, identity))
    fail(ErrorCode::kInvalidArgument, "`perm` must name each of the {} axes once", x.rank());
  if (!l.attr<bool>("inverse")) return l.out(transpose(x, order));
  for (int i = 0; i < x.rank(); ++i) identity[order[i]] = i;
  l.out(transpose(x, identity));
}

/// For a tiling of `x`: each axis's multiple, and then its own size.
Exprs tiled_axes(const Lowering& l, Expr x, int multiples_input) {
  const Exprs multiples = l.indices(multiples_input);
  require(l.builder.truth(std::ssize(multiples) == x.rank()), "cannot tile shape {} by {}", {x.dims(), multiples});
  Exprs dims;
  for (int axis = 0; axis < x.rank(); ++axis) dims.insert(dims.end(), {multiples[axis], x.dim(axis)});
  require_shape(dims);
  return dims;
}

void lower_tile(Lowering& l) {
  const Expr x = l.in(0);
  const Exprs axes = tiled_axes(l, x, 1);
  Window window = Window::whole(x);
  Exprs dims;
  for (size_t i = 0; i < axes.size(); i += 2) {
    window.axes.insert(window.axes.begin() + static_cast<int>(i), {axes[i], Window::kNowhere, {}});
    dims.push_back(axes[i] * axes[i + 1]);
  }
  l.out(reshape(view(x, window), dims));
}

void lower_untile(Lowering& l) {
  const Exprs axes = tiled_axes(l, l.in(1), 2);
  require(eq(size_of(l.in(0)), product(l.builder, axes)), "a gradient of shape {} does not fit the tiling",
          {l.in(0).dims()});
  constexpr uint64_t kEvenAxes = 0x5555555555555555;
  l.out(reshape(reduce(Fn::kAdd, reshape(l.in(0), axes), kEvenAxes), l.in(1).dims()));
}

void lower_pad(Lowering& l) {
  const Expr x = l.in(0);
  const Exprs amounts = l.indices(1);
  require(l.builder.truth(l.in(1).rank() == 2 && l.in(1).dim(0).known() == x.rank() &&
                          std::ssize(amounts) == 2L * x.rank()),
          "`paddings` must have shape [{}, 2], but has {}", {x.rank(), l.in(1).dims()});
  Window inside = Window::whole(x);
  Exprs dims;
  for (size_t axis = 0; axis < inside.axes.size(); ++axis) {
    require_shape({amounts[2 * axis]});
    require_shape({amounts[2 * axis + 1]});
    inside.starts[axis] = amounts[2 * axis];
    dims.push_back(inside.axes[axis].size + amounts[2 * axis] + amounts[2 * axis + 1]);
  }
  require_shape(dims);
  const Expr fill = l.input_count() == 3 ? l.ranked(2, 0) : literal(x, 0);
  Expr result = empty(l.builder, x.dtype(), dims);
  // Each border spans the inside of the axes before its own, so that nothing is written twice.
  Window rest = Window::whole(result);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr before = inside.starts[axis];
    for (const auto& [start, size] :
         {std::pair(l.builder.index(0), before), {before + x.dim(axis), amounts[2 * axis + 1]}}) {
      const Window border = Window(rest).narrow(axis, start, size);
      result = update(result, border, broadcast_unchecked(fill, border.dims()));
    }
    rest.narrow(axis, before, x.dim(axis));
  }
  l.out(update(result, inside, x));
}

void pad_gradient(Backprop& b) {
  const Tensor before = reshape(slice(b.input(1), 1, 0, 1), {-1});
  const Tensor inside = call_op("Slice", {b.upstream(), before, shape(b.input(0), int64)});
  b.set(0, inside);
  if (b.input_count() == 3) b.give(2, [&] { return reduce_sum(b.upstream()) - reduce_sum(inside); });
}

void lower_reverse(Lowering& l) {
  const Expr x = l.in(0);
  Window window = Window::whole(x);
  for (const int64_t given : l.constants(1)) {
    const int axis = lower::normalize_axis(given, x.rank());
    if (window.axes[axis].step.known() == -1) fail(ErrorCode::kInvalidArgument, "axis {} is named twice", axis);
    window.starts[axis] = x.dim(axis) - 1;
    window.axes[axis].step = l.builder.index(-1);
  }
  l.out(view(x, window));
}

const Family kFamily([] {
  op("ConcatV2")
      .input_list("values")
      .input("axis", Role::kIndex)
      .lower([](Lowering& l) {
        const int last = l.input_count() - 1;
        l.out(concat(l.in(0, last), l.axis(last, l.in(0).rank())));
      })
      .gradient([](Backprop& b) {
        std::vector<Operand> operands{b.upstream()};
        operands.insert(operands.end(), b.node.inputs.begin(), b.node.inputs.end());
        set_all(b, call_op_all("SplitLike", operands, {{"num_split", int64_t{b.input_count() - 1}}}));
      })
      .moves_strings();
  op("SplitLike")
      .input("value")
      .input_list("like")
      .input("axis", Role::kIndex)
      .outputs_counted_by("num_split", 0)
      .lower([](Lowering& l) {
        const int last = l.input_count() - 1;
        const int axis = l.axis(last, l.in(0).rank());
        Exprs sizes;
        for (int i = 1; i < last; ++i) sizes.push_back(l.ranked(i, l.in(0).rank()).dim(axis));
        l.outputs = split(l.in(0), axis, sizes);
      })
      .gradient([](Backprop& b) { b.give(0, [&] { return concat_upstream(b, b.node.inputs.back()); }); });
  op("Split")
      .input("split_dim", Role::kIndex)
      .input("value")
      .outputs_counted_by("num_split", 1)
      .lower(lower_split)
      .gradient([](Backprop& b) { b.set(1, concat_upstream(b, b.input(0))); })
      .moves_strings();
  op("SplitV")
      .input("value")
      .input("size_splits", Role::kIndex)
      .input("split_dim", Role::kIndex)
      .outputs_counted_by("num_split", 0)
      .lower(lower_split_by_sizes)
      .gradient([](Backprop& b) { b.set(0, concat_upstream(b, b.input(2))); })
      .moves_strings();

  op("Pack")
      .input_list("values")
      .attr("axis", int64_t{0})
      .lower(lower_pack)
      .gradient([](Backprop& b) {
        set_all(b, call_op_all("Unpack", {b.upstream()},
                               {{"num", int64_t{b.input_count()}}, {"axis", b.attr<int64_t>("axis")}}));
      })
      .moves_strings();
  op("Unpack")
      .input("value")
      .attr("axis", int64_t{0})
      .outputs_counted_by("num", 0)
      .lower(lower_unpack)
      .gradient([](Backprop& b) { b.set(0, call_op("Pack", b.all_upstream(), {{"axis", b.attr<int64_t>("axis")}})); })
      .moves_strings();

  op("Transpose")
      .input("x")
      .optional_input("perm", Role::kIndex)
      .attr("inverse", false)
      .lower(lower_transpose)
      .gradient([](Backprop& b) {
        std::vector<Operand> operands(b.node.inputs.begin(), b.node.inputs.end());
        operands[0] = b.upstream();
        b.set(0, call_op("Transpose", operands, {{"inverse", !b.attr<bool>("inverse")}}));
      })
      .moves_strings();
  op("ReverseV2")
      .input("tensor")
      .input("axis", Role::kIndex)
      .lower(lower_reverse)
      .gradient([](Backprop& b) { b.set(0, call_op("ReverseV2", {b.upstream(), b.input(1)})); })
      .moves_strings();

  op("Tile")
      .input("input")
      .input("multiples", Role::kIndex)
      .lower(lower_tile)
      .gradient([](Backprop& b) { b.set(0, call_op("Untile", {b.upstream(), b.input(0), b.input(1)})); })
      .moves_strings();
  op("Untile")
      .input("tiled")
      .input("like")
      .input("multiples", Role::kIndex)
      .lower(lower_untile)
      .gradient([](Backprop& b) { b.give(0, [&] { return call_op("Tile", {b.upstream(), b.input(2)}); }); });
  op("Pad").input("input").input("paddings", Role::kIndex).lower(lower_pad).gradient(pad_gradient).moves_strings();
  op("PadV2")
      .input("input")
      .input("paddings", Role::kIndex)
      .input("constant_values")
      .lower(lower_pad)
      .gradient(pad_gradient)
      .moves_strings();
});

}  // namespace
}  // namespace ops

Tensor transpose(const Operand& x, const Axes& permutation) { return call_op("Transpose", {x, integers(permutation)}); }

Tensor concat(const std::vector<Operand>& values, int axis) {
  std::vector<Operand> operands = values;
  operands.emplace_back(axis);
  return call_op("ConcatV2", operands);
}

Tensor stack(const std::vector<Operand>& values, int axis) {
  return call_op("Pack", values, {{"axis", int64_t{axis}}});
}

Tensors split(const Operand& x, int parts, int axis) {
  return call_op_all("Split", {{axis, x.where()}, x}, {{"num_split", int64_t{parts}}});
}

}  // namespace eddyflow
