#include "passes/foresight.h"

#include "ir/copier.h"
#include "ir/uses.h"

namespace eddyflow::passes {
namespace {

using ir::Instr;
using ir::Op;
using ir::Value;

/// Whether it holds for the instruction and all those inside it.
bool holds_throughout(const Instr& instr, absl::FunctionRef<bool(const Instr&)> test) {
  bool all = test(instr);
  for (const ir::Region& region : instr.regions)
    for_each_instr(region, [&](const Instr& inner) { all = all && test(inner); });
  return all;
}

bool is_stateless(const Instr& instr) {
  const auto is_state = [](const Value* value) { return is_handle(value->type.dtype); };
  return instr.op != Op::kCall || (instr.effect == ir::Effect::kNone && std::ranges::none_of(instr.operands, is_state));
}

bool is_scalar(const Instr& instr) {
  return instr.op != Op::kCall && instr.op != Op::kLoop &&
         std::ranges::all_of(instr.results, [](const Value* result) { return result->type.is_scalar(); });
}

bool is_one_pass(const Instr& instr) {
  return instr.op <= Op::kGather || instr.op == Op::kCheck || instr.op == Op::kIf;
}

}  // namespace

Foresight::Foresight(const Instr& loop) : loop_(loop) {
  if (loop.params.empty() || has_visible_effects(loop)) return;
  for (const Value* param : loop.params) {
    if (param->type.is_scalar()) counters_.insert(param);
  }
  const auto is_counted = [&](const Value* value) {
    return is_invariant(value, loop) || counters_.contains(value) || light_.contains(value->def);
  };
  for (size_t before = 0; std::exchange(before, counters_.size()) != counters_.size();) {
    known_.clear();
    light_.clear();
    heavy_.clear();
    for (const ir::Region& region : loop.regions) {
      for (const Instr* instr : region.instrs) classify(*instr);
    }
    for (const Value* param : loop.params) {
      if (!is_counted(loop.regions[1].yields[param->index])) counters_.erase(param);
    }
  }
  counts_iterations_ =
      !counters_.empty() && is_counted(loop.regions[0].yields[0]) &&
      std::ranges::all_of(loop.regions[0].instrs, [&](const Instr* instr) { return is_light(*instr); });
}

bool Foresight::is_known(const Value* value) const {
  return is_invariant(value, loop_) || counters_.contains(value) || known_.contains(value->def);
}

void Foresight::classify(const Instr& instr) {
  bool known = holds_throughout(instr, is_stateless);
  bool light = holds_throughout(instr, is_scalar);
  bool heavy = !holds_throughout(instr, is_one_pass);
  for_each_capture(instr, [&](const Value* value) {
    known &= is_known(value);
    light &= !known_.contains(value->def) || light_.contains(value->def);
    heavy |= heavy_.contains(value->def);
  });
  if (known) known_.insert(&instr);
  if (known && light) light_.insert(&instr);
  if (known && heavy) heavy_.insert(&instr);
}

}  // namespace eddyflow::passes
