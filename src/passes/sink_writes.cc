#include <absl/container/flat_hash_map.h>

#include "ir/uses.h"
#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Instr;
using ir::Value;

bool is_list(const Value* value) { return value->type.dtype == DType::kVariant; }

bool is_pure_write(const Instr& instr) {
  return instr.op == ir::Op::kCall && instr.effect == ir::Effect::kNone && !instr.operands.empty() &&
         instr.results.size() == 1 && is_list(instr.operands[0]) && is_list(instr.result());
}

/// Moves the first of `instrs`, and those that depend on it, to just after `reader` if they all may go there.
void sink_past(std::span<Instr*> instrs, const Instr* reader) {
  const auto last = std::ranges::find(instrs, reader);
  if (last == instrs.end()) return;
  const auto moved = ir::dependents({instrs.begin(), last + 1});
  const auto must_stay = [&](const Instr* instr) {
    return instr == reader || instr->effect != ir::Effect::kNone || !instr->regions.empty();
  };
  if (std::ranges::any_of(moved, must_stay)) return;
  std::stable_partition(instrs.begin(), last + 1, [&](const Instr* instr) { return !moved.contains(instr); });
}

void sink_in(ir::Region& region) {
  absl::flat_hash_map<const Value*, const Instr*> last_users;
  for (Instr* instr : region.instrs) {
    std::ranges::for_each(instr->regions, sink_in);
    for_each_deep_use(*instr, [&](const Value* value) {
      if (is_list(value)) last_users[value] = instr;
    });
  }
  for (size_t i = region.instrs.size(); i-- > 0;) {
    const Instr& instr = *region.instrs[i];
    if (is_pure_write(instr) && last_users[instr.operands[0]] != &instr)
      sink_past(std::span(region.instrs).subspan(i), last_users[instr.operands[0]]);
  }
}

}  // namespace

void sink_writes(ir::Program& program) { sink_in(program.body); }

}  // namespace eddyflow::passes
