#include "ir/layout.h"

#include <numeric>

#include "ir/arithmetic.h"

namespace eddyflow::ir {
namespace {

/// Elements of tensors this small are followed back to the scalars that they were made from. That
/// is how shape vectors turn back into dimensions, and how small state gets into registers.
constexpr int64_t kFollowedSize = 16;
constexpr int kFollowedSteps = 64;
constexpr int64_t kFoldedIota = 4096;

const Instr* defined_by(Expr x, Op op) {
  const Instr* def = x.value()->def;
  return def != nullptr && def->op == op ? def : nullptr;
}

/// Row-major addressing of a tensor's elements, or of a window's.
struct Addressing {
  Expr base;
  Expr offset;
  Exprs strides;
  bool narrows = false;

  static Addressing dense(Expr x) {
    Addressing result{x, x.builder().index(0), Exprs(x.rank())};
    Expr stride = x.builder().index(1);
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      result.strides[axis] = stride;
      stride = stride * x.dim(axis);
    }
    return result;
  }

  /// Looks through views and reshapes to the tensor that holds the elements.
  static Addressing of_source(Expr x) {
    Builder& builder = x.builder();
    if (const Instr* def = x.rank() > 0 ? defined_by(x, Op::kView) : nullptr) {
      Addressing result{{builder, def->operands[0]}, {builder, def->operands[1]}, {}, def->narrows};
      for (Value* stride : std::span(def->operands).subspan(2)) result.strides.emplace_back(builder, stride);
      return result;
    }
    Addressing result = dense(x);
    if (const Instr* def = defined_by(x, Op::kReshape)) result.base = {builder, def->operands[0]};
    return result;
  }

  Addressing through(const Window& window) const {
    Addressing result{base, offset, {}, narrows};
    for (size_t axis = 0; axis < strides.size(); ++axis)
      result.offset = result.offset + window.starts[axis] * strides[axis];
    for (const Window::Axis& axis : window.axes) {
      const bool moves = axis.source != Window::kNowhere && axis.size.known() != 1;
      result.strides.push_back(moves ? axis.step * strides[axis.source] : base.builder().index(0));
    }
    return result;
  }

  Values operands() const {
    Values values = values_of(strides);
    values.insert(values.begin(), {base.value(), offset.value()});
    return values;
  }
};

/// Whether the window holds the elements of `x`, all and in order.
bool is_whole(Expr x, const Window& window) {
  if (!std::ranges::all_of(window.starts, [](Expr start) { return start.known() == 0; })) return false;
  int next = 0;
  const auto skip_units = [&] {
    while (next < x.rank() && x.dim(next).known() == 1) ++next;
  };
  for (const Window::Axis& axis : window.axes) {
    if (axis.size.known() == 1) continue;
    skip_units();
    if (axis.source != next || axis.step.known() != 1 || !axis.size.is(x.dim(next))) return false;
    ++next;
  }
  skip_units();
  return next == x.rank();
}

/// The address that constant strides give to a row-major position within `dims`.
std::optional<int64_t> address_of(int64_t position, const Values& dims, std::span<Value* const> offset_and_strides) {
  auto address = offset_and_strides[0]->known();
  for (size_t axis = dims.size(); address && axis-- > 0;) {
    const auto stride = offset_and_strides[axis + 1]->known();
    const int64_t size = dims[axis]->known().value_or(1);
    address = stride ? std::optional(*address + position % size * *stride) : std::nullopt;
    position /= size;
  }
  return address;
}

Expr follow(Expr x, int64_t position, int& budget);

Expr follow_update(Builder& builder, const Instr& update, int64_t position, int& budget) {
  const Expr written(builder, update.operands[1]);
  const auto count = written.type().static_size();
  if (!count) return {};
  for (int64_t i = 0; i < *count; ++i) {
    const auto address = address_of(i, written.type().dims, std::span(update.operands).subspan(2));
    if (!address) return {};
    if (address == position) return follow(written, i, budget);
  }
  return follow({builder, update.operands[0]}, position, budget);
}

Expr follow_definition(Expr x, int64_t position, int& budget) {
  Builder& builder = x.builder();
  const Instr& def = *x.value()->def;
  const auto operand = [&](int index, int64_t at) { return follow({builder, def.operands[index]}, at, budget); };
  switch (def.op) {
    case Op::kReshape: return operand(0, position);
    case Op::kUpdate: return follow_update(builder, def, position, budget);
    case Op::kView: {
      const auto address = address_of(position, x.type().dims, std::span(def.operands).subspan(1));
      return address ? operand(0, *address) : Expr();
    }
    case Op::kMap:
      // A float's scalar would be computed a second time, beside its vector.
      if (is_floating(x.dtype())) return {};
      if (def.fn == Fn::kCast) return cast(operand(0, position), x.dtype());
      if (arity(def.fn) != 2 || is_comparison(def.fn)) return {};
      return map(def.fn, operand(0, position), operand(1, position));
    default: return {};
  }
}

Expr load(Expr base, Expr offset) {
  return base.builder().pure({.op = Op::kView, .narrows = true, .operands = {base.value(), offset.value()}},
                             {.dtype = base.dtype()});
}

Expr follow(Expr x, int64_t position, int& budget) {
  if (x.rank() == 0) return x;
  Builder& builder = x.builder();
  const auto size = x.type().static_size();
  if (size && position >= 0 && position < *size) {
    if (x.value()->is_constant()) {
      const Array& array = x.value()->array;
      return builder.scalar(x.dtype(),
                            visit_dtype(x.dtype(), [&]<class T>(T) { return to_word(array.elements<T>()[position]); }));
    }
    if (*size <= kFollowedSize && --budget >= 0) {
      if (const Expr found = follow_definition(x, position, budget)) return found;
    }
  }
  return load(x, builder.index(position));
}

Expr retype(Expr x, const Exprs& dims) {
  if (const Instr* def = defined_by(x, Op::kReshape)) x = {x.builder(), def->operands[0]};
  if (x.type().dims == values_of(dims)) return x;
  return x.builder().pure({.op = Op::kReshape, .operands = {x.value()}}, {.dtype = x.dtype(), .dims = values_of(dims)});
}

/// Whether `x` looks like a loop variable that grows or shrinks at the end of its buffer, along
/// `axis`. Such a one is resized where it is, and not copied.
bool is_resizable(Expr x, int axis) {
  const Instr* def = x.value()->def;
  const bool carried = def != nullptr &&
                       (def->op == Op::kLoop || def->op == Op::kIf || def->op == Op::kUpdate || def->op == Op::kResize);
  const Exprs dims = x.dims();
  return carried && !dims[axis].known() && product(x.builder(), std::span(dims).first(axis)).known() == 1;
}

void pass_through(Call& call) { call.set(0, call.array(0)); }

}  // namespace

Window Window::whole(Expr x) {
  Builder& builder = x.builder();
  Window window{Exprs(x.rank(), builder.index(0)), {}};
  for (int axis = 0; axis < x.rank(); ++axis) window.axes.push_back({x.dim(axis), axis, builder.index(1)});
  return window;
}

Window& Window::narrow(int axis, Expr start, Expr size) {
  starts[axes[axis].source] = start;
  axes[axis].size = size;
  return *this;
}

Window& Window::pick(int axis, Expr index) {
  starts[axes[axis].source] = index;
  axes.erase(axes.begin() + axis);
  return *this;
}

Exprs Window::dims() const {
  Exprs sizes;
  for (const Axis& axis : axes) sizes.push_back(axis.size);
  return sizes;
}

Expr view(Expr x, const Window& window) {
  const Exprs dims = window.dims();
  if (is_whole(x, window)) {
    if (x.type().dims == values_of(dims)) return x;
    if (!dims.empty() && x.rank() > 0 && defined_by(x, Op::kView) == nullptr) return retype(x, dims);
  }
  Addressing source = Addressing::of_source(x).through(window);
  if (dims.empty()) {
    const auto position = source.offset.known();
    return position ? element(source.base, *position) : load(source.base, source.offset);
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto covers = [&](const Window::Axis& own) {
      return own.source == axis && (own.size.is(x.dim(axis)) || !own.step.known());
    };
    source.narrows |= x.dim(axis).known() != 1 && std::ranges::none_of(window.axes, covers);
  }
  return x.builder().pure({.op = Op::kView, .narrows = source.narrows, .operands = source.operands()},
                          {.dtype = x.dtype(), .dims = values_of(dims)});
}

Expr update(Expr base, const Window& window, Expr x) {
  if (x.type().static_size() == 0) return base;
  if (is_whole(base, window)) return reshape(x, base.dims());
  Values operands = Addressing::dense(base).through(window).operands();
  operands.insert(operands.begin() + 1, x.value());
  return base.builder().pure({.op = Op::kUpdate, .operands = std::move(operands)}, base.type());
}

Expr reshape(Expr x, const Exprs& dims) {
  if (dims.empty()) return element(x, 0);
  if (x.rank() > 0 && defined_by(x, Op::kView) == nullptr) return retype(x, dims);

  // A view stays one if it repeats one element, or if only axes of size 1 come and go.
  Builder& builder = x.builder();
  const Exprs strides = Addressing::of_source(x).strides;
  const bool uniform = std::ranges::all_of(strides, [](Expr stride) { return stride.known() == 0; });
  Window window{Exprs(x.rank(), builder.index(0)), {}};
  int next = 0;
  for (const Expr& dim : dims) {
    while (next < x.rank() && x.dim(next).known() == 1) ++next;
    const bool moves = !uniform && dim.known() != 1;
    if (moves && (next == x.rank() || !dim.is(x.dim(next)))) return retype(x, dims);
    window.axes.push_back({dim, moves ? next++ : Window::kNowhere, builder.index(1)});
  }
  return view(x, window);
}

Expr empty(Builder& builder, DType dtype, const Exprs& dims) {
  return builder.pure({.op = Op::kEmpty}, {.dtype = dtype, .dims = values_of(dims)});
}

Expr resize(Expr x, const Exprs& dims) {
  return x.builder().pure({.op = Op::kResize, .operands = {x.value()}}, {.dtype = x.dtype(), .dims = values_of(dims)});
}

Expr elements(Expr x, Expr positions) {
  return x.builder().pure({.op = Op::kGather, .operands = {x.value(), positions.value()}},
                          {.dtype = x.dtype(), .dims = positions.type().dims});
}

Expr element(Expr x, int64_t position) {
  int budget = kFollowedSteps;
  return follow(x, position, budget);
}

Expr transpose(Expr x, std::span<const int> permutation) {
  const Window whole = Window::whole(x);
  Window window{whole.starts, {}};
  for (const int axis : permutation) window.axes.push_back(whole.axes[axis]);
  return view(x, window);
}

Expr swap_last_axes(Expr x) {
  Window window = Window::whole(x);
  std::swap(window.axes[x.rank() - 2], window.axes[x.rank() - 1]);
  return view(x, window);
}

Expr insert_axis(Expr x, int axis) {
  Exprs dims = x.dims();
  dims.insert(dims.begin() + axis, x.builder().index(1));
  return reshape(x, dims);
}

Expr remove_axis(Expr x, int axis) {
  Exprs dims = x.dims();
  dims.erase(dims.begin() + axis);
  return reshape(x, dims);
}

Expr concat(const Exprs& parts, int axis) {
  const Expr first = parts[0];
  Builder& builder = first.builder();
  Exprs dims = first.dims();
  for (const Expr& part : std::span(parts).subspan(1)) {
    constexpr std::string_view kMessage = "cannot join shapes {} and {} along axis {}";
    require(builder.truth(part.rank() == first.rank()), kMessage, {first.dims(), part.dims(), axis});
    for (int i = 0; i < first.rank(); ++i) {
      dims[i] = i == axis ? dims[i] + part.dim(i)
                          : require_equal(dims[i], part.dim(i), kMessage, {first.dims(), part.dims(), axis});
    }
  }

  const bool appends = is_resizable(first, axis);
  Expr result = appends ? resize(first, dims) : empty(builder, first.dtype(), dims);
  Expr start = appends ? first.dim(axis) : builder.index(0);
  for (const Expr& part : std::span(parts).subspan(appends ? 1 : 0)) {
    const Expr joined = update(result, Window::whole(result).narrow(axis, start, part.dim(axis)), part);
    if (Instr* def = joined.value()->def;
        !appends && defined_by(joined, Op::kUpdate) && def->operands[0] == result.value()) {
      def->joins = true;
      def->axis = axis;
    }
    result = joined;
    start = start + part.dim(axis);
  }
  return result;
}

Values parts_of_concat(const Value* x) {
  Values parts;
  for (; x->def != nullptr && x->def->joins; x = x->def->operands[0]) parts.insert(parts.begin(), x->def->operands[1]);
  return parts;
}

Exprs split(Expr x, int axis, const Exprs& sizes) {
  Builder& builder = x.builder();
  Exprs starts{builder.index(0)};
  Expr valid = builder.truth(true);
  for (const Expr& size : sizes) {
    starts.push_back(starts.back() + size);
    valid = valid & (size >= 0) & (size <= x.dim(axis));
  }
  require(valid & eq(starts.back(), x.dim(axis)), "cannot split axis {} of shape {} into sizes {}",
          {axis, x.dims(), sizes});
  // The first part is made last, so that it may take over the buffer.
  Exprs parts(sizes.size());
  for (size_t i = parts.size(); i-- > 0;) {
    const Window window = Window::whole(x).narrow(axis, starts[i], sizes[i]);
    parts[i] = i == 0 && is_resizable(x, axis) ? resize(x, window.dims()) : view(x, window);
  }
  return parts;
}

Expr size_vector(Builder& builder, const Exprs& sizes, DType dtype) {
  Exprs parts;
  std::vector<int64_t> known;
  for (const Expr& size : sizes) {
    const Expr narrowed = narrow_size(size, dtype);
    parts.push_back(insert_axis(narrowed, 0));
    if (const auto value = narrowed.known()) known.push_back(*value);
  }
  if (known.size() < sizes.size()) return concat(parts, 0);
  return builder.constant(Array::of_integers(dtype, {std::ssize(known)}, known));
}

Expr iota(Expr count, DType dtype) {
  const auto fill = [](const ArrayView& out) {
    visit_dtype(out.dtype, [&]<class T>(T) {
      int64_t next = 0;
      for (T& value : out.elements<T>()) value = static_cast<T>(next++);
    });
  };
  if (const auto known = count.known(); known && *known <= kFoldedIota) {
    const Array array = Array::uninitialized(dtype, {*known});
    fill(array.view());
    return count.builder().constant(array);
  }
  return count.builder().call("iota", Effect::kNone, {}, {{.dtype = dtype, .dims = {count.value()}}},
                              [fill](Call& call) { fill(call.allocate(0)); })[0];
}

Expr box(Expr x) {
  if (x.type().boxed) return x;
  return x.builder().call("box", Effect::kNone, {x}, {Type::box(x.dtype())}, pass_through)[0];
}

Expr unbox(Expr x, const Type& type) {
  if (type.boxed || !x.type().boxed) return x;
  return x.builder().call("unbox", Effect::kNone, {x}, {type}, pass_through)[0];
}

}  // namespace eddyflow::ir
