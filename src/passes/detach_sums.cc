#include "ir/arithmetic.h"
#include "ir/copier.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Exprs;
using ir::Instr;
using ir::Op;
using ir::Value;

/// Whether an inner loop only ever adds to this integer, and has it from the loop around.
bool is_running_sum(const Instr& loop, const Value* param, const std::vector<int>& uses) {
  const Value* next = loop.regions[1].yields[param->index];
  return param->type.is_scalar() && is_integer(param->type.dtype) && param->role == ir::Role::kState &&
         !param->is_size && loop.operands[param->index]->depth > 0 && uses[param->id] == 1 && uses[next->id] == 1 &&
         !next->is_constant() && next->def->op == Op::kMap && next->def->fn == Fn::kAdd &&
         std::ranges::count(next->def->operands, param) == 1;
}

class Detacher final : public ir::Copier {
 public:
  explicit Detacher(const ir::Program& source) : Copier(source), uses_(count_uses(source)) {}

  void copy(const Instr& instr) override {
    if (instr.op != Op::kLoop) return Copier::copy(instr);
    Exprs initial = find(instr.operands);
    ir::Values sums;
    for (Value* param : instr.params) {
      if (!is_running_sum(instr, param, uses_)) continue;
      sums.push_back(param);
      initial[param->index] = builder.literal(param->type.dtype, 0);
    }
    ir::Loop loop(builder, instr.spares_memory);
    const Exprs results =
        finish(loop, instr, carry(loop, instr, initial), [&] { return copy_region(instr.regions[1]); });
    for (const Value* sum : sums)
      bind(instr.results[sum->index], find(instr.operands[sum->index]) + results[sum->index]);
  }

 private:
  std::vector<int> uses_;
};

}  // namespace

void detach_sums(std::unique_ptr<ir::Program>& program) {
  const std::vector<int> uses = count_uses(*program);
  ir::rewrite<Detacher>(program, [&](const Instr& instr) {
    return std::ranges::any_of(instr.params, [&](const Value* param) { return is_running_sum(instr, param, uses); });
  });
}

}  // namespace eddyflow::passes
