#include "lower/kept.h"

#include "base/scoped.h"
#include "ir/arithmetic.h"
#include "ir/layout.h"

namespace eddyflow::lower {
namespace {

using ir::Expr;
using ir::Exprs;

constexpr int kMaxRecomputed = 4;

/// The stack for values whose elements a program cannot address.
struct BoxStack final : Object {
  std::vector<Ref<Object>> items;
};

void push_box(Call& call) {
  // Only the loop that made a stack ever pushes to it.
  Ref<Object> stack = call.take(0);
  static_cast<BoxStack&>(*stack).items.push_back(call.take(1));
  call.set_object(0, std::move(stack));
}

/// A row-major tensor that lies in a flat stack from `offset`.
ir::Window window_at(Expr offset, const Exprs& dims) {
  ir::Window window{{offset}, {}};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    window.axes.push_back({dims[axis], 0, product(offset.builder(), std::span(dims).subspan(axis + 1))});
  }
  return window;
}

}  // namespace

Kept Kept::of(Expr value, int depth) {
  return {{value}, [](const Exprs& parts, const Reader& /*reader*/) { return parts[0]; }, depth};
}

Expr LoopKeeper::stack_of(Expr value) {
  Expr& stack = stacks_[value.value()];
  if (stack) return stack;
  ir::Builder& builder = value.builder();
  if (value.type().boxed) {
    const ir::Type type = ir::Type::stack();
    stack = loop_.carry(builder.call("new_stack", ir::Effect::kNone, {}, {type},
                                     [](Call& call) { call.set_object(0, make<BoxStack>()); })[0],
                        type, ir::Role::kStack);
    const ir::Builder::Inside inside(builder, loop_.body());
    loop_.set_next(stack, builder.call("push", ir::Effect::kNone, {stack, value}, {type}, push_box)[0]);
    return stack;
  }
  stack = loop_.carry(empty(builder, value.dtype(), {builder.index(0)}), builder.type_of(value.dtype(), {kUnknown}),
                      ir::Role::kStack);
  const ir::Builder::Inside inside(builder, loop_.body());
  loop_.set_next(stack,
                 update(resize(stack, {stack.dim(0) + size_of(value)}), window_at(stack.dim(0), value.dims()), value));
  return stack;
}

bool LoopKeeper::is_cheap(Expr value, bool reads_here) const {
  const ir::Instr& def = *value.value()->def;
  if (value.rank() == 0) return false;
  const auto is_fixed = [&](ir::Value* operand) { return loop_.is_invariant({value.builder(), operand}); };
  // An outer loop would keep the whole of a base that it changes.
  if (def.op == ir::Op::kView) return def.operands[0]->type.is_scalar() || (reads_here && is_fixed(def.operands[0]));
  if (def.op != ir::Op::kMap || (def.fn != Fn::kAdd && def.fn != Fn::kSub && def.fn != Fn::kMul && def.fn != Fn::kNeg))
    return false;
  const auto is_free = [&](ir::Value* operand) {
    return is_fixed(operand) ? reads_here
                             : operand->def->op == ir::Op::kView && is_cheap({value.builder(), operand}, reads_here);
  };
  return std::ranges::count_if(def.operands, is_free) + 1 >= std::ssize(def.operands) &&
         std::ranges::all_of(value.type().dims, is_fixed);
}

void LoopKeeper::add(Kept& kept) {
  using Read = std::function<Expr(const Exprs& parts, Expr position)>;
  Exprs parts;
  int depth = 0;
  const bool reads_here = kept.depth + 1 == body_.depth;
  const std::function<Read(Expr)> plan = [&](Expr value) -> Read {
    const size_t at = parts.size();
    if (loop_.is_invariant(value)) {
      parts.push_back(value);
      return [at](const Exprs& outer, Expr /*position*/) { return outer[at]; };
    }
    if (depth < kMaxRecomputed && is_cheap(value, reads_here)) {
      const ir::Instr& def = *value.value()->def;
      const Scoped deeper(depth, depth + 1);
      std::vector<Read> operands;
      for (ir::Value* operand : def.operands) operands.push_back(plan({value.builder(), operand}));
      for (const Expr& dim : value.dims()) operands.push_back(plan(dim));
      return [&def, operands](const Exprs& outer, Expr position) {
        ir::Values values;
        for (const Read& read : operands) values.push_back(read(outer, position).value());
        auto* const dims = values.begin() + def.operands.size();
        return position.builder().pure(
            {.op = def.op, .fn = def.fn, .narrows = def.narrows, .operands = {values.begin(), dims}},
            {.dtype = def.result()->type.dtype, .dims = {dims, values.end()}});
      };
    }
    const Expr stack = parts.emplace_back(stack_of(value));
    if (value.type().boxed) {
      return [at, type = value.type()](const Exprs& outer, Expr position) {
        return position.builder().call("peek", ir::Effect::kNone, {outer[at], position}, {type}, [](Call& call) {
          call.set_object(0, call.as<BoxStack>(0).items[call.integer(1)]);
        })[0];
      };
    }
    const Exprs dims = value.dims();
    std::vector<Read> read_dims;
    for (const Expr& dim : dims) read_dims.push_back(plan(dim));
    const bool even = std::ranges::all_of(dims, [&](Expr dim) { return loop_.is_invariant(dim); });
    const Read read_offset = even ? nullptr : plan(stack.dim(0));
    return [at, read_dims, read_offset](const Exprs& outer, Expr position) {
      Exprs sizes;
      for (const Read& read : read_dims) sizes.push_back(read(outer, position));
      return view(
          outer[at],
          window_at(read_offset ? read_offset(outer, position) : position * product(position.builder(), sizes), sizes));
    };
  };
  std::vector<Read> reads;
  for (const Expr& part : kept.parts) reads.push_back(plan(part));

  kept.parts = std::move(parts);
  kept.restore = [reads, body = &body_, restore = std::move(kept.restore)](const Exprs& outer, const Reader& reader) {
    const Expr position = reader.position_in(*body);
    Exprs inner;
    for (const Read& read : reads) inner.push_back(read(outer, position));
    return restore(inner, reader);
  };
}

void LoopKeeper::finish(Kept& kept) const {
  for (Expr& part : kept.parts) {
    if (!loop_.is_invariant(part)) part = loop_.result(part);
  }
}

void keep_past_branch(Kept& kept, ir::Branch& branch, Expr condition, int index, const graph::Region& arm) {
  for (Expr& part : kept.parts) part = index == 0 ? branch.join(part, {}) : branch.join({}, part);
  kept.parts.push_back(condition);
  kept.restore = [index, arm = &arm, restore = std::move(kept.restore)](const Exprs& outer, const Reader& reader) {
    if (!reader.follows(*arm)) require_at_run_time(index == 0 ? outer.back() : ~outer.back(), kNotComputed);
    return restore({outer.begin(), outer.end() - 1}, reader);
  };
}

}  // namespace eddyflow::lower
