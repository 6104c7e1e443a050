#include "ir/control.h"

#include "ir/layout.h"

namespace eddyflow::ir {
namespace {

/// A value to yield where `like` does not exist.
Expr stand_in(Expr like) {
  Builder& builder = like.builder();
  if (like.type().is_scalar()) return builder.literal(like.dtype(), 0);
  Type type = like.type();
  for (Value*& dim : type.dims) {
    if (!dim->known()) dim = builder.index(0).value();
  }
  return builder.pure({.op = Op::kEmpty}, std::move(type));
}

}  // namespace

Branch::Branch(Expr condition, bool rare_else) : builder_(condition.builder()), instr_(builder_.new_instr(Op::kIf)) {
  instr_.operands = {condition.value()};
  instr_.rare_else = rare_else;
}

Value* Branch::add_result(Type type, const std::array<Expr, 2>& values) {
  Value* result = builder_.new_value(std::move(type), &instr_, builder_.depth());
  result->index = static_cast<int>(instr_.results.size());
  instr_.results.push_back(result);
  for (int i = 0; i < 2; ++i) arms_[i].region.yields.push_back(values[i].value());
  return result;
}

Expr Branch::join(Expr first, Expr second) {
  std::array values{first, second};
  if (first.is(second)) return first;
  for (int i = 0; i < 2; ++i) {
    const Builder::Inside inside(builder_, arms_[i]);
    if (values[i]) continue;
    if (values[1 - i].value()->depth < builder_.depth()) return values[1 - i];
    values[i] = stand_in(values[1 - i]);
  }
  Type type = ir::join(values[0].type(), values[1].type());
  for (int i = 0; type.boxed && i < 2; ++i) {
    const Builder::Inside inside(builder_, arms_[i]);
    values[i] = box(values[i]);
  }
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (type.dims[axis] != nullptr) continue;
    type.dims[axis] = add_result({.dtype = int64}, {values[0].dim(axis), values[1].dim(axis)});
    type.dims[axis]->is_size = true;
  }
  return {builder_, add_result(std::move(type), values)};
}

void Branch::finish() {
  for (Scope& arm : arms_) instr_.regions.push_back(std::move(arm.region));
  builder_.append(instr_, builder_.depth());
}

Expr choose(Expr condition, absl::FunctionRef<Expr()> first, absl::FunctionRef<Expr()> second, bool rare_else) {
  if (const auto known = condition.known()) return *known != 0 ? first() : second();
  Branch branch(condition, rare_else);
  const auto build = [&](int arm, absl::FunctionRef<Expr()> make) {
    const Builder::Inside inside(condition.builder(), branch.arm(arm));
    return make();
  };
  const Expr taken = build(0, first);
  const Expr result = branch.join(taken, build(1, second));
  branch.finish();
  return result;
}

Loop::Loop(Builder& builder, bool spares_memory)
    : builder_(builder), instr_(builder.new_instr(Op::kLoop)), depth_(builder.depth()) {
  test_.repeats = body_.repeats = true;
  instr_.spares_memory = spares_memory;
}

Expr Loop::carry(Expr initial, Type type, Role role) {
  if (type.boxed) initial = box(initial);
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (type.dims[axis] != nullptr) continue;
    type.dims[axis] = carry(initial.dim(axis), {.dtype = int64}).value();
    type.dims[axis]->is_size = true;
  }
  Value* param = builder_.new_value(std::move(type), &instr_, depth_ + 1);
  param->index = static_cast<int>(instr_.params.size());
  param->role = role;
  instr_.params.push_back(param);
  instr_.operands.push_back(initial.value());
  body_.region.yields.push_back(param);
  return {builder_, param};
}

void Loop::set_next(Expr param, Expr next) {
  if (param.type().boxed) next = box(next);
  for (int axis = 0; axis < param.rank(); ++axis) {
    if (!is_invariant(param.dim(axis))) set_next(param.dim(axis), next.dim(axis));
  }
  body_.region.yields[param.value()->index] = next.value();
}

Exprs Loop::build(const Exprs& params, absl::FunctionRef<Expr()> test, absl::FunctionRef<Exprs()> body) {
  Expr condition;
  {
    const Builder::Inside inside(builder_, test_);
    condition = test();
  }
  {
    const Builder::Inside inside(builder_, body_);
    const Exprs next = body();
    for (size_t i = 0; i < params.size(); ++i) set_next(params[i], next[i]);
  }
  finish(condition);
  Exprs results;
  for (const Expr& param : params) results.push_back(result(param));
  return results;
}

void Loop::finish(Expr condition) {
  test_.region.yields = {condition.value()};
  instr_.regions.push_back(std::move(test_.region));
  instr_.regions.push_back(std::move(body_.region));
  for (const Value* param : instr_.params) {
    Type type = param->type;
    for (Value*& dim : type.dims) {
      if (dim->def == &instr_) dim = instr_.results[dim->index];
    }
    Value* result = builder_.new_value(std::move(type), &instr_, depth_);
    result->index = param->index;
    result->is_size = param->is_size;
    result->role = param->role;
    instr_.results.push_back(result);
  }
  builder_.append(instr_, depth_);
}

}  // namespace eddyflow::ir
