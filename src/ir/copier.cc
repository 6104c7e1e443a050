#include "ir/copier.h"

#include "base/scoped.h"

namespace eddyflow::ir {

Expr Copier::find(const Value* value) {
  Expr& copy = copies_[value->id];
  if (copy) return copy;
  ensure(value->is_constant(), "a value is copied before its use");
  if (value->type.is_scalar()) return copy = builder.scalar(value->type.dtype, value->word);
  copy = builder.constant(value->array);
  if (value->type.boxed) copy.value()->type = value->type;
  return copy;
}

Exprs Copier::find(const Values& values) {
  Exprs found;
  for (const Value* value : values) found.push_back(find(value));
  return found;
}

void Copier::bind(const Value* value, Expr copy) {
  copies_[value->id] = copy;
  for (int axis = 0; axis < value->type.rank(); ++axis) {
    const Value* dim = value->type.dims[axis];
    if (dim->def == value->def && !dim->is_constant()) copies_[dim->id] = copy.dim(axis);
  }
}

Type Copier::type_like(const Value* value) {
  Type type = value->type;
  for (Value*& dim : type.dims) dim = dim->def == value->def && dim->def->op == Op::kCall ? nullptr : find(dim).value();
  return type;
}

Exprs Copier::copy_region(const Region& region) {
  for (const Instr* instr : region.instrs) {
    const Scoped site(builder.site, instr->site);
    copy(*instr);
  }
  return find(region.yields);
}

void Copier::copy(const Instr& instr) {
  if (instr.op == Op::kIf) return copy_branch(instr);
  if (instr.op == Op::kLoop) return copy_loop(instr);
  const Exprs operands = find(instr.operands);
  if (instr.op == Op::kCheck) return builder.check(operands[0], instr.code, instr.text, std::span(operands).subspan(1));
  if (instr.op == Op::kCall) {
    std::vector<Type> types;
    for (const Value* result : instr.results) types.push_back(type_like(result));
    const Exprs results = builder.call(instr.text, instr.effect, operands, types, instr.routine);
    for (size_t i = 0; i < results.size(); ++i) bind(instr.results[i], results[i]);
    return;
  }
  const Expr result = builder.pure({.op = instr.op,
                                    .fn = instr.fn,
                                    .narrows = instr.narrows,
                                    .lossless = instr.lossless,
                                    .packed = instr.packed,
                                    .joins = instr.joins,
                                    .axis = instr.axis,
                                    .operands = values_of(operands)},
                                   type_like(instr.result()));
  result.value()->is_size |= instr.result()->is_size;
  bind(instr.result(), result);
}

void Copier::join(Branch& branch, const Values& results, const std::array<Exprs, 2>& yields) {
  for (size_t i = 0; i < results.size(); ++i) {
    Value* result = branch.add_result(type_like(results[i]), {yields[0][i], yields[1][i]});
    result->is_size = results[i]->is_size;
    bind(results[i], {builder, result});
  }
}

void Copier::copy_branch(const Instr& instr) {
  Branch branch(find(instr.operands[0]), instr.rare_else);
  std::array<Exprs, 2> yields;
  for (int i = 0; i < 2; ++i) {
    const Builder::Inside inside(builder, branch.arm(i));
    yields[i] = copy_region(instr.regions[i]);
  }
  join(branch, instr.results, yields);
  branch.finish();
}

Exprs Copier::carry(Loop& loop, const Instr& original, const Exprs& initial) {
  Exprs params;
  for (const Value* param : original.params) {
    const Expr copy = params.emplace_back(loop.carry(initial[param->index], type_like(param), param->role));
    copy.value()->is_size = param->is_size;
    bind(param, copy);
  }
  return params;
}

Exprs Copier::finish(Loop& loop, const Instr& original, const Exprs& params, absl::FunctionRef<Exprs()> body) {
  Exprs results = loop.build(params, [&] { return copy_region(original.regions[0])[0]; }, body);
  for (const Value* result : original.results) bind(result, results[result->index]);
  return results;
}

void Copier::copy_loop(const Instr& instr) {
  Loop loop(builder, instr.spares_memory);
  if (instr.independent) loop.declare_independent();
  finish(loop, instr, carry(loop, instr, find(instr.operands)), [&] { return copy_region(instr.regions[1]); });
}

}  // namespace eddyflow::ir
