// Each way of naming a window gives an op that reads it, and one that adds into it. The two are
// each other's gradients.

#include "ops/record.h"
#include "ops/state.h"

namespace eddyflow {
namespace ops {
namespace {

/// The window of `x` that the op's inputs from 1 on describe.
using WindowRule = Window (*)(const Lowering&, Expr x);

Window slice_window(const Lowering& l, Expr x) {
  const Exprs begin = l.indices(1);
  const Exprs size = l.indices(2);
  constexpr std::string_view kMessage = "a slice from {} of size {} does not lie within shape {}";
  require(l.builder.truth(std::ssize(begin) == x.rank() && std::ssize(size) == x.rank()), kMessage,
          {begin, size, x.dims()});
  Window window = Window::whole(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr room = x.dim(axis) - begin[axis];
    const Expr length = select(eq(size[axis], -1), room, size[axis]);
    require((begin[axis] >= 0) & (length >= 0) & (length <= room), kMessage, {begin, size, x.dims()});
    window.narrow(axis, begin[axis], length);
  }
  return window;
}

/// Python's rules for `begin:end:step` on one axis. Either bound may be null.
void narrow_by_range(Window& window, int source, Expr dim, Expr begin, Expr end, int64_t step) {
  ir::Builder& builder = dim.builder();
  const bool forward = step > 0;
  const Expr lowest = builder.index(forward ? 0 : -1);
  const Expr highest = forward ? dim : dim - 1;
  const auto clamp = [&](Expr bound) { return select(bound < 0, max(bound + dim, lowest), min(bound, highest)); };
  const Expr first = begin ? clamp(begin) : forward ? lowest : highest;
  const Expr last = end ? clamp(end) : forward ? highest : lowest;
  const Expr distance = !begin && !end ? dim : max(forward ? last - first : first - last, 0);
  // A step longer than any tensor takes one element, as this one does without overflowing.
  step = std::clamp(step, -Buffer::kMaxBytes, Buffer::kMaxBytes);
  window.starts[source] = first;
  window.axes.push_back({ceil_div(distance, builder.index(std::abs(step))), source, builder.index(step)});
}

Window strided_window(const Lowering& l, Expr x) {
  const Exprs begin = l.indices(1);
  const Exprs end = l.indices(2);
  const std::vector<int64_t> steps = l.constants(3);
  const int count = static_cast<int>(steps.size());
  if (std::ssize(begin) != count || std::ssize(end) != count || count > 2 * kMaxRank - 1) {
    fail(ErrorCode::kInvalidArgument, "`begin`, `end` and `strides` must have one length, under {}", 2 * kMaxRank);
  }
  const auto has = [&](const char* mask, int i) { return (l.attr<int64_t>(mask) >> i & 1) != 0; };
  int indexed = 0;
  int ellipses = 0;
  for (int i = 0; i < count; ++i) has("ellipsis_mask", i) ? ++ellipses : indexed += has("new_axis_mask", i) ? 0 : 1;
  if (ellipses > 1) fail(ErrorCode::kInvalidArgument, "an index may have only one ellipsis");
  require(l.builder.truth(indexed <= x.rank()), "{} indices are too many for shape {}", {indexed, x.dims()});

  const Window whole = Window::whole(x);
  Window window{whole.starts, {}};
  int source = 0;
  const auto keep_whole = [&](int axes) {
    for (; axes > 0; --axes) window.axes.push_back(whole.axes[source++]);
  };
  for (int i = 0; i < count; ++i) {
    if (has("ellipsis_mask", i)) {
      keep_whole(x.rank() - indexed);
    } else if (has("new_axis_mask", i)) {
      window.axes.push_back({l.builder.index(1), Window::kNowhere, {}});
    } else if (has("shrink_axis_mask", i)) {
      const Expr dim = x.dim(source);
      require((begin[i] < dim) & (begin[i] >= -dim), "index {} is out of bounds for axis {} of shape {}",
              {begin[i], source, x.dims()});
      window.starts[source++] = select(begin[i] < 0, begin[i] + dim, begin[i]);
    } else {
      if (steps[i] == 0) fail(ErrorCode::kInvalidArgument, "a slice's step must not be 0");
      narrow_by_range(window, source, x.dim(source), has("begin_mask", i) ? Expr() : begin[i],
                      has("end_mask", i) ? Expr() : end[i], steps[i]);
      ++source;
    }
  }
  keep_whole(x.rank() - source);
  return window;
}

/// The op `name`, on `first` and the window inputs of the op being differentiated.
Tensor on_same_window(const Backprop& b, const std::string& name, size_t index_inputs, const Tensor& first,
                      const Tensor& last = {}) {
  std::vector<Operand> operands{first};
  operands.insert(operands.end(), b.node.inputs.begin() + 1,
                  b.node.inputs.begin() + 1 + static_cast<int>(index_inputs));
  if (last.defined()) operands.emplace_back(last);
  return call_op(name, operands, b.node.attrs);
}

Record with_window(Record record, const std::vector<const char*>& index_inputs) {
  for (const char* name : index_inputs) record.input(name, Role::kIndex);
  if (index_inputs.size() < 3) return record;
  for (const char* mask : {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"})
    record.attr(mask, int64_t{0});
  return record;
}

void add_window_ops(const std::string& name, const std::vector<const char*>& index_inputs, WindowRule rule) {
  const size_t count = index_inputs.size();
  with_window(op(name).input("input"), index_inputs)
      .lower([rule](Lowering& l) { l.out(view(l.in(0), rule(l, l.in(0)))); })
      .gradient(
          [=](Backprop& b) { b.set(0, on_same_window(b, name + "Add", count, zeros_like(b.input(0)), b.upstream())); })
      .moves_strings();
  with_window(op(name + "Add").input("base"), index_inputs)
      .input("term")
      .flag(&graph::OpDef::additive)
      .lower([rule](Lowering& l) {
        const Expr base = l.in(0);
        const Window window = rule(l, base);
        l.out(update(base, window, view(base, window) + with_shape(l.in(l.input_count() - 1), window.dims())));
      })
      .gradient([=](Backprop& b) {
        b.set(0, b.upstream());
        b.give(b.input_count() - 1, [&] { return on_same_window(b, name, count, b.upstream()); });
      });
}

const Family kFamily([] {
  add_window_ops("Slice", {"begin", "size"}, slice_window);
  add_window_ops("StridedSlice", {"begin", "end", "strides"}, strided_window);
  add_variable_updates(
      "StridedSliceAssign", "ResourceStridedSliceAssign",
      [](Record record) { return with_window(record, {"begin", "end", "strides"}).input("value"); },
      [](const Lowering& l, Expr old) {
        const Window window = strided_window(l, old);
        return update(old, window, broadcast(l.in(4), window.dims()));
      });
});

}  // namespace
}  // namespace ops

Tensor slice(const Operand& x, int axis, const Operand& begin, const Operand& end) {
  const graph::LocationScope location(x.where());
  // The other axes are taken whole: those before by their masks, or all by an ellipsis.
  const int position = axis < 0 ? 1 : axis;
  const int count = axis < 0 ? 1 - axis : axis + 1;
  if (count > kMaxRank) fail(ErrorCode::kValue, "axis {} is out of range", axis);
  const auto bounds = [&](const Operand& bound) {
    std::vector<Operand> all(count, 0);
    all[position] = bound;
    return stack(all);
  };
  const int64_t others = ((int64_t{1} << count) - 1) & ~(int64_t{1} << position);
  return call_op("StridedSlice", {x, bounds(begin), bounds(end), integers(Axes(count, 1))},
                 {{"begin_mask", others}, {"end_mask", others}, {"ellipsis_mask", int64_t{axis < 0 ? 1 : 0}}});
}

Tensor Tensor::operator[](const Operand& index) const {
  const graph::LocationScope location(index.where());
  const Tensor begin = stack({index});
  return call_op("StridedSlice", {*this, begin, begin, integers(Axes{1})}, {{"shrink_axis_mask", int64_t{1}}});
}

}  // namespace eddyflow
