#include <absl/container/flat_hash_set.h>

#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Instr;
using ir::Op;
using ir::Region;
using ir::Value;

class Liveness {
 public:
  explicit Liveness(const ir::Program& program) : values_(program.values.size()) {
    mark_effects(program.body);
    while (!pending_.empty()) {
      Value* value = pending_.back();
      pending_.pop_back();
      propagate(*value);
    }
  }

  void sweep(Region& region) const {
    std::erase_if(region.instrs, [&](const Instr* instr) { return !instrs_.contains(instr); });
    for (Instr* instr : region.instrs) {
      if (!instr->regions.empty()) drop_dead_results(*instr);
      if (instr->op == Op::kKernel) drop_dead_outputs(*instr);
      for (Region& inner : instr->regions) sweep(inner);
    }
  }

 private:
  void mark(Value* value) {
    if (value->is_constant() || values_[value->id]) return;
    values_[value->id] = true;
    pending_.push_back(value);
  }

  void mark(const Instr& instr) {
    if (!instrs_.insert(&instr).second) return;
    if (instr.op == Op::kLoop) return mark(instr.regions[0].yields[0]);
    for_each_use(instr, [&](Value* value) { mark(value); });
    if (instr.op == Op::kIf) return;
    for (Value* result :
         std::span(instr.results).first(instr.op == Op::kKernel ? instr.operands.size() : instr.results.size()))
      mark(result);
  }

  bool mark_effects(const Region& region) {
    bool any = false;
    for (const Instr* instr : region.instrs) {
      bool has_effect = instr->effect != ir::Effect::kNone;
      for (const Region& inner : instr->regions) has_effect |= mark_effects(inner);
      if (has_effect) mark(*instr);
      any |= has_effect;
    }
    return any;
  }

  void propagate(const Value& value) {
    const Instr& def = *value.def;
    for (Value* dim : value.type.dims) mark(dim);
    mark(def);
    if (def.op == Op::kIf) {
      for (const Region& arm : def.regions) mark(arm.yields[value.index]);
    } else if (def.op == Op::kLoop) {
      for (const ir::Values* values : {&def.operands, &def.params, &def.results, &def.regions[1].yields}) {
        mark((*values)[value.index]);
      }
    }
  }

  void drop_dead_outputs(Instr& instr) const {
    ir::Kernel& kernel = *instr.kernel;
    for (auto i = std::ssize(kernel.stores); i-- > 0;) {
      if (values_[kernel.stores[i].base->id]) continue;
      instr.results.erase(std::ranges::find(instr.results, kernel.stores[i].base));
      kernel.stores.erase(kernel.stores.begin() + i);
      kernel.outputs.erase(kernel.outputs.begin() + i);
    }
  }

  void drop_dead_results(Instr& instr) const {
    std::vector lists{&instr.regions[1].yields, &instr.results};
    if (instr.op == Op::kIf) {
      lists.push_back(&instr.regions[0].yields);
    } else {
      lists.insert(lists.end(), {&instr.operands, &instr.params});
    }
    int kept = 0;
    for (size_t i = 0; i < instr.results.size(); ++i) {
      if (!values_[instr.results[i]->id]) continue;
      instr.results[i]->index = kept;
      if (instr.op == Op::kLoop) instr.params[i]->index = kept;
      for (ir::Values* list : lists) (*list)[kept] = (*list)[i];
      ++kept;
    }
    for (ir::Values* list : lists) list->resize(kept);
  }

  std::vector<bool> values_;
  absl::flat_hash_set<const Instr*> instrs_;
  std::vector<Value*> pending_;
};

}  // namespace

void eliminate_dead_code(ir::Program& program) { Liveness(program).sweep(program.body); }

}  // namespace eddyflow::passes
