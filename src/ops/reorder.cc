// Ops that move slices to places that they compute.

#include <numeric>

#include "ops/selection.h"

namespace eddyflow::ops {
namespace {

// Shapes are stitched too, and what is known of each of their elements must last.
constexpr int64_t kMaxShapeElements = int64_t{2} * kMaxRank;

void lower_reverse_sequence(Lowering& l) {
  const Expr x = l.in(0);
  std::vector<int> order{lower::normalize_axis(l.attr<int64_t>("batch_dim"), x.rank()),
                         lower::normalize_axis(l.attr<int64_t>("seq_dim"), x.rank())};
  if (order[0] == order[1]) fail(ErrorCode::kInvalidArgument, "the batch and the sequence need an axis each");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != order[0] && axis != order[1]) order.push_back(axis);
  }
  const Expr table = transpose(x, order);
  const Expr lengths = insert_axis(with_shape(cast(l.ranked(1, 1), int64), {table.dim(0)}), 1);
  require_at_run_time(reduce_all(Fn::kAnd, (lengths >= 0) & (lengths <= table.dim(1))), "a length is not in [0, {}]",
                      {table.dim(1)});
  const Expr steps = iota(table.dim(1), int64);
  const Expr sources = select(steps < lengths, lengths - 1 - steps, steps);
  std::vector<int> back(order.size());
  for (int axis = 0; axis < x.rank(); ++axis) back[order[axis]] = axis;
  l.out(transpose(Selection::at(table, insert_axis(sources, 2), 1).gather(), back));
}

/// For each position of a padded axis, the one that it mirrors.
Expr mirrored_positions(const Lowering& l, int axis, Expr size) {
  const auto& mode = l.attr<std::string>("mode");
  if (mode != "REFLECT" && mode != "SYMMETRIC") fail(ErrorCode::kInvalidArgument, "`mode` cannot be '{}'", mode);
  const int edge = mode == "SYMMETRIC" ? 1 : 0;
  const Exprs amounts = l.indices(1);
  const Expr before = amounts[2L * axis];
  const Expr after = amounts[2L * axis + 1];
  require((min(before, after) >= 0) & (max(before, after) <= max(size - 1 + edge, 0)),
          "cannot mirror {} and {} of {} elements", {before, after, size});
  const Expr position = iota(before + size + after, int64) - before;
  return select(position < 0, -position - edge, select(position < size, position, 2 * size - 2 + edge - position));
}

void lower_mirror(Lowering& l, bool is_gradient) {
  Expr x = l.in(0);
  const Exprs amounts = l.indices(1);
  require(l.builder.truth(std::ssize(amounts) == 2L * x.rank()), "`paddings` must have shape [{}, 2]", {x.rank()});
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr added = amounts[2L * axis] + amounts[2L * axis + 1];
    Exprs dims = x.dims();
    if (is_gradient) dims[axis] = dims[axis] - added;
    const Expr positions = mirrored_positions(l, axis, dims[axis]);
    if (added.known() == 0) continue;
    x = is_gradient ? Selection::along(zeros(l.builder, x.dtype(), dims), positions, axis).scatter(x, Fn::kAdd)
                    : Selection::along(x, positions, axis).gather();
  }
  l.out(x);
}

/// Null unless it is a few elements, at positions that are known and that leave no gap.
Expr stitch_known(const Lowering& l, int parts) {
  Exprs elements(kMaxShapeElements);
  int64_t count = 0;
  for (int i = 0; i < parts; ++i) {
    const auto size = l.in(i).type().static_size();
    if (!size || *size > kMaxShapeElements || l.in(parts + i).type().dims != l.in(i).type().dims) return {};
    for (int64_t j = 0; j < *size; ++j) {
      const int64_t position = element(l.in(i), j).known().value_or(-1);
      if (position < 0 || position >= kMaxShapeElements) return {};
      elements[position] = insert_axis(element(l.in(parts + i), j), 0);
      count = std::max(count, position + 1);
    }
  }
  elements.resize(count);
  return count > 0 && std::ranges::all_of(elements, [](Expr x) { return static_cast<bool>(x); }) ? concat(elements, 0)
                                                                                                 : Expr();
}

void lower_stitch(Lowering& l) {
  const int parts = l.input_count() / 2;
  if (parts == 0 || l.input_count() % 2 != 0) fail(ErrorCode::kInvalidArgument, "each tensor needs one of indices");
  for (int i = 0; i < parts; ++i) {
    if (l.raw(i).dtype() != int32 || l.raw(parts + i).dtype() != l.raw(parts).dtype())
      fail(ErrorCode::kType, "the indices must be int32, and the tensors of one dtype");
  }
  if (const Expr known = stitch_known(l, parts)) return l.out(known);
  Exprs dims = l.in(parts).dims();
  dims.erase(dims.begin(), dims.begin() + std::min<int64_t>(l.in(0).rank(), std::ssize(dims)));
  dims.insert(dims.begin(), l.builder.index(0));
  for (const Expr& indices : l.in(0, parts)) dims[0] = max(dims[0], cast(reduce_all(Fn::kMax, indices), int64) + 1);
  require_shape(dims);
  Expr result = zeros(l.builder, l.raw(parts).dtype(), dims);
  for (int i = 0; i < parts; ++i) result = Selection::along(result, l.in(i), 0).scatter(l.in(parts + i), std::nullopt);
  l.out(result);
}

void lower_inverse(Lowering& l) {
  const std::vector<int64_t> order = l.constants(0);
  Exprs inverse(order.size());
  for (int64_t i = 0; const int64_t position : order) {
    if (position < 0 || position >= std::ssize(order) || inverse[position])
      fail(ErrorCode::kInvalidArgument, "`x` is no permutation: it has {} at {}", position, i);
    inverse[position] = l.builder.index(i++);
  }
  l.out(size_vector(l.builder, inverse, l.raw(0).dtype()));
}

void add_mirror(const char* name, const char* other, bool is_gradient) {
  op(name)
      .input("input")
      .input("paddings", Role::kIndex)
      .lower([is_gradient](Lowering& l) { lower_mirror(l, is_gradient); })
      .gradient([other](Backprop& b) { b.set(0, call_op(other, {b.upstream(), b.input(1)}, b.node.attrs)); });
}

const Family kFamily([] {
  op("ReverseSequence")
      .input("input")
      .input("seq_lengths", Role::kIndex)
      .attr("batch_dim", int64_t{0})
      .lower(lower_reverse_sequence)
      .gradient([](Backprop& b) { b.set(0, call_op("ReverseSequence", {b.upstream(), b.input(1)}, b.node.attrs)); })
      .moves_strings();
  add_mirror("MirrorPad", "MirrorPadGrad", /*is_gradient=*/false);
  add_mirror("MirrorPadGrad", "MirrorPad", /*is_gradient=*/true);
  // The inputs are all the indices, and then all the tensors.
  op("DynamicStitch")
      .input_list("inputs", Role::kAny)
      .outputs(
          [](const Node& node) { return graph::DTypes{node.inputs.empty() ? float32 : node.inputs.back().dtype()}; })
      .lower(lower_stitch)
      .gradient([](Backprop& b) {
        for (int parts = b.input_count() / 2, i = 0; i < parts; ++i)
          b.give(parts + i, [&] { return gather(b.upstream(), b.input(i)); });
      });
  op("InvertPermutation").input("x", Role::kIndex).lower(lower_inverse);
});

}  // namespace
}  // namespace eddyflow::ops
