#include <numeric>

#include "ir/uses.h"
#include "passes/passes.h"
#include "passes/work.h"

namespace eddyflow::passes {
namespace {

using ir::Instr;
using ir::Op;
using ir::Value;

// A loop with larger steps keeps all the threads busy by itself.
constexpr double kMaxStepWork = 1 << 21;
constexpr size_t kMaxLoops = 16;
constexpr size_t kReach = 512;

/// Sorts handles into families, such that two of different families never reach the same object.
class Families {
 public:
  explicit Families(const ir::Program& program) : parents_(program.values.size() + 1) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for_each_instr(program.body, [&](const Instr& instr) {
      if (instr.op == Op::kCall) return add_call(instr);
      for (const Value* result : instr.regions.empty() ? ir::Values() : instr.results) {
        if (!is_handle(result->type.dtype)) continue;
        const size_t i = result->index;
        unite(result->id, instr.regions[1].yields[i]->id);
        unite(result->id, (instr.op == Op::kIf ? instr.regions[0].yields[i] : instr.operands[i])->id);
        if (instr.op == Op::kLoop) unite(result->id, instr.params[i]->id);
      }
    });
  }

  void add_touched(const Instr& instr, absl::flat_hash_set<int>& touched) {
    for_each_deep_use(instr, [&](const Value* value) {
      if (is_handle(value->type.dtype)) touched.insert(find(value->id));
    });
  }

 private:
  /// Whatever comes from outside the run is one family. A variable or random stream that the program holds is its own.
  void add_call(const Instr& call) {
    const int outside = static_cast<int>(parents_.size()) - 1;
    int family = call.operands.empty() && call.text == "argument" ? outside : -1;
    for (const ir::Values* values : {&call.operands, &call.results}) {
      for (const Value* value : *values) {
        if (!is_handle(value->type.dtype)) continue;
        if (value->is_constant() && value->type.dtype == DType::kVariant) unite(value->id, outside);
        family < 0 ? void(family = value->id) : unite(family, value->id);
      }
    }
  }

  int find(int id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }
  void unite(int a, int b) { parents_[find(a)] = find(b); }

  std::vector<int> parents_;
};

bool suits(const Instr& instr) {
  if (instr.op != Op::kLoop || has_visible_effects(instr)) return false;
  bool small = true;
  for_each_instr(instr.regions[1], [&](const Instr& inner) {
    small &= !inner.independent && (!inner.regions.empty() || likely_work(inner) <= kMaxStepWork);
  });
  // A loop of elementwise kernels alone is shared by its elements.
  const auto mixes = [](const Instr* inner) {
    return inner->op >= Op::kCall || inner->op == Op::kProduct || (inner->kernel && inner->kernel->axis);
  };
  const auto is_kernel = [](const Instr* inner) { return inner->op == Op::kKernel; };
  const std::vector<Instr*>& body = instr.regions[1].instrs;
  return small && (std::ranges::any_of(body, mixes) || std::ranges::none_of(body, is_kernel));
}

/// Moves the first `count` down to just before the last, and what depends on them to after it. Gives where the last
/// then is.
std::optional<size_t> bring_together(std::span<Instr*> instrs, size_t count, Families& families) {
  const auto moved = ir::dependents(instrs, count);
  const Instr* last = instrs.back();
  if (moved.contains(last) ||
      std::ranges::any_of(instrs, [](const Instr* instr) { return has_visible_effects(*instr); }))
    return std::nullopt;
  std::array<absl::flat_hash_set<int>, 2> touched;
  for (const Instr* instr : instrs) families.add_touched(*instr, touched[moved.contains(instr) ? 1 : 0]);
  if (std::ranges::any_of(touched[0], [&](int family) { return touched[1].contains(family); })) return std::nullopt;
  const size_t stayed = instrs.size() - moved.size();
  std::ranges::stable_partition(instrs, [&](const Instr* instr) { return !moved.contains(instr); });
  std::ranges::rotate(instrs.subspan(stayed - 1, count + 1), instrs.begin() + stayed);
  return stayed + count - 1;
}

}  // namespace

void fork_loops(ir::Program& program) {
  std::vector<Instr*>& instrs = program.body.instrs;
  if (std::ranges::count(instrs, Op::kLoop, &Instr::op) < 2) return;
  Families families(program);
  size_t first = 0;
  size_t count = 0;
  for (size_t i = 0; i < instrs.size(); ++i) {
    if (!suits(*instrs[i])) continue;
    const bool may_join = count > 0 && count < kMaxLoops && i - first < kReach;
    const auto last =
        may_join ? bring_together(std::span(instrs).subspan(first, i + 1 - first), count, families) : std::nullopt;
    if (last) instrs[first + *last - 1]->beside_next = true;
    first = last ? first + *last - count : i;
    count = last ? count + 1 : 1;
  }
}

}  // namespace eddyflow::passes
