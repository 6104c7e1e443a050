#include "ir/uses.h"

namespace eddyflow::ir {

void for_each_deep_use(const Instr& instr, absl::FunctionRef<void(Value*)> visit) {
  for_each_use(instr, visit);
  for (const Region& region : instr.regions) {
    for (const Instr* inner : region.instrs) for_each_deep_use(*inner, visit);
    for (Value* value : region.yields) visit(value);
  }
}

void for_each_needed(const Instr& instr, absl::FunctionRef<void(Value*)> visit) {
  const auto with_dims = [&](Value* value) {
    visit(value);
    std::ranges::for_each(value->type.dims, visit);
  };
  for_each_use(instr, with_dims);
  for (const Value* result : instr.results) std::ranges::for_each(result->type.dims, visit);
  for (const Region& region : instr.regions) {
    for (const Instr* inner : region.instrs) for_each_needed(*inner, visit);
    std::ranges::for_each(region.yields, with_dims);
  }
}

absl::flat_hash_set<const Instr*> dependents(std::span<Instr* const> instrs, size_t count) {
  absl::flat_hash_set<const Instr*> found(instrs.begin(), instrs.begin() + count);
  for (const Instr* instr : instrs.subspan(count)) {
    bool depends = false;
    for_each_needed(*instr, [&](const Value* value) { depends = depends || found.contains(value->def); });
    if (depends) found.insert(instr);
  }
  return found;
}

void for_each_capture(const Instr& instr, absl::FunctionRef<void(Value*)> visit) {
  absl::flat_hash_set<const Instr*> own{&instr};
  for (const Region& region : instr.regions) for_each_instr(region, [&](const Instr& inner) { own.insert(&inner); });
  absl::flat_hash_set<const Value*> seen;
  for_each_needed(instr, [&](Value* value) {
    if (!own.contains(value->def) && seen.insert(value).second) visit(value);
  });
}

bool has_visible_effects(const Instr& instr) {
  if (instr.op == Op::kCall) {
    const bool is_on_handle = !instr.operands.empty() && is_handle(instr.operands[0]->type.dtype);
    return instr.effect == Effect::kWrites || (instr.effect == Effect::kOrdered && !is_on_handle);
  }
  return std::ranges::any_of(instr.regions, [](const Region& region) {
    return std::ranges::any_of(region.instrs, [](const Instr* inner) { return has_visible_effects(*inner); });
  });
}

void for_each_overwritten(const Instr& instr, absl::FunctionRef<void(Value*)> visit) {
  switch (instr.op) {
    case Op::kCall:
      if (instr.operands.empty() || instr.results.empty() || instr.result()->type != instr.operands[0]->type) return;
      [[fallthrough]];
    case Op::kResize:
    case Op::kUpdate: return visit(instr.operands[0]);
    case Op::kProduct:
      if (instr.operands.size() % 2 == 1) visit(instr.operands.back());
      return;
    case Op::kKernel: std::ranges::for_each(instr.operands, visit); return;
    default: return;
  }
}

std::vector<int> count_uses(const Program& program) {
  std::vector<int> uses(program.values.size());
  for (const Instr* instr : program.body.instrs)
    for_each_deep_use(*instr, [&](const Value* value) { ++uses[value->id]; });
  return uses;
}

}  // namespace eddyflow::ir
