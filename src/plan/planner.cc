// Each reference is owned by one block, which releases or hands it on at its last use. That is
// what lets an update happen in place: by then, the count at run time is 1.

#include <absl/container/flat_hash_map.h>

#include "base/overloaded.h"
#include "ir/uses.h"
#include "plan/frame_layout.h"
#include "plan/independent.h"

namespace eddyflow::plan {
namespace {

using ir::Instr;
using ir::Op;
using ir::Value;
constexpr int kCostOfMovingCores = 8;
constexpr int64_t kCachedElements = int64_t{1} << 18;

using Owned = std::vector<const Value*>;

std::vector<int> assign_scratch(const ir::Kernel& kernel) {
  const std::vector<ir::Term>& terms = kernel.terms;
  std::vector<int> uses(terms.size());
  for (const ir::Output& output : kernel.outputs) ++uses[output.term];
  for (const ir::Term& term : terms) {
    for (const int operand : term.inputs()) ++uses[operand];
  }
  std::vector<int> scratch;
  std::vector<int> free;
  int count = 0;
  for (const ir::Term& term : terms) {
    // A load keeps its own block, so that a repeated element is spread out only once.
    if (term.load != ir::Term::kComputed || free.empty()) free.push_back(count++);
    scratch.push_back(free.back());
    free.pop_back();
    for (const int operand : term.inputs()) {
      if (--uses[operand] == 0 && terms[operand].load == ir::Term::kComputed) free.push_back(scratch[operand]);
    }
  }
  return scratch;
}

class BlockPlanner {
 public:
  BlockPlanner(FrameLayout& layout, Plan& plan) : layout_(layout), plan_(plan) {}

  /// Plans a region that starts out owning `owned`, and ends by moving its yields to `targets`.
  Block plan(const ir::Region& region, const Owned& owned, const ir::Values& targets) && {
    const int end = static_cast<int>(region.instrs.size());
    absl::flat_hash_map<const Value*, int> last_use;
    Owned all = owned;
    for (const Value* value : owned) last_use[value] = -1;
    const auto note = [&](const Value* value, int position) {
      if (const auto found = last_use.find(value); found != last_use.end()) found->second = position;
    };
    for (int i = 0; i < end; ++i) {
      // Loops that run at the same time are one step, at the place of the last.
      int position = i;
      while (region.instrs[position]->beside_next) ++position;
      for_each_deep_use(*region.instrs[i], [&](const Value* value) { note(value, position); });
      for (const Value* result : region.instrs[i]->results) {
        if (!is_reference(result)) continue;
        last_use[result] = position;
        all.push_back(result);
      }
    }
    for (const Value* value : region.yields) note(value, end);
    std::vector<Owned> deaths(end + 2);
    for (const Value* value : all) deaths[last_use[value] + 1].push_back(value);

    for (int i = -1; i <= end; ++i) {
      dying_ = std::move(deaths[i + 1]);
      if (i == end) {
        hand_over(region.yields, targets);
      } else if (i >= 0) {
        site_ = region.instrs[i]->site;
        current_.push_back(region.instrs[i]);
        if (current_.back()->beside_next) continue;
        current_.size() > 1 ? fork() : instruction(*current_[0]);
        current_.clear();
      }
      for (const Value* value : dying_) emit(Release{layout_.slot(value)});
    }
    return std::move(block_);
  }

 private:
  template <class Action>
  void emit(Action action) {
    block_.push_back({std::move(action), site_});
  }

  Block plan_inner(const ir::Region& region, const Owned& owned, const ir::Values& targets) const {
    return BlockPlanner(layout_, plan_).plan(region, owned, targets);
  }

  bool is_reference(const Value* value) const {
    return !value->is_constant() && layout_.kind(value) != Place::Kind::kInline;
  }
  bool is_dying(const Value* value) const { return std::ranges::count(dying_, value) > 0; }

  /// Whether the current step is the last to use `value`, and uses it once.
  bool is_final_use(const Value* value) const {
    if (!is_dying(value)) return false;
    int uses = 0;
    for (const Instr* instr : current_)
      for_each_deep_use(*instr, [&](const Value* used) { uses += used == value ? 1 : 0; });
    return uses == 1;
  }

  void move(const Value* from, Place to, bool last) {
    emit(Move{layout_.place(from), std::move(to), last});
    if (last) std::erase(dying_, from);
  }

  /// Gives `to` the value of `from`, and its very slot if that is the last of it.
  void pass_on(const Value* from, const Value* to, bool last) {
    if (!last || layout_.kind(from) != layout_.kind(to)) return move(from, layout_.place(to), last);
    layout_.share_slot(to, from);
    std::erase(dying_, from);
  }

  void hand_over(const ir::Values& yields, const ir::Values& targets) {
    const auto is_home = [&](size_t i) { return layout_.slot(yields[i]) == layout_.slot(targets[i]); };
    const auto send = [&](size_t i, Place to) {
      bool is_kept = false;
      for (size_t j = 0; j < targets.size(); ++j) is_kept |= yields[j] == yields[i] && (j > i || is_home(j));
      move(yields[i], std::move(to), is_dying(yields[i]) && !is_kept);
    };
    // A value in another parameter's place waits in a spare one until all have been read.
    const auto is_swap = [&](size_t i) {
      return !is_home(i) && std::ranges::any_of(targets, [&](const Value* target) {
        return layout_.slot(target) == layout_.slot(yields[i]);
      });
    };
    for (size_t i = 0; i < targets.size(); ++i) {
      if (is_swap(i)) send(i, layout_.spare(targets[i]));
    }
    for (size_t i = 0; i < targets.size(); ++i) {
      if (is_swap(i)) {
        emit(Move{layout_.spare(targets[i]), layout_.place(targets[i]), true});
      } else if (is_home(i)) {
        std::erase(dying_, yields[i]);
      } else {
        send(i, layout_.place(targets[i]));
      }
    }
  }

  Access access(const ir::Access& from) const {
    return {layout_.place(from.base), from.layout,
            from.layout == ir::Layout::kDense ? kNoSlot : layout_.slot(from.offset), layout_.slots(from.strides)};
  }

  void allocate(const Value* value, Slot donor = kNoSlot) {
    if (layout_.kind(value) == Place::Kind::kBuffer) emit(Allocate{layout_.place(value), donor});
  }

  /// Makes a result a writable version of the operand of the same index.
  void take_over(const Instr& instr, size_t index = 0) {
    const Value* base = instr.operands[index];
    pass_on(base, instr.results[index], is_final_use(base));
    const Place result = layout_.place(instr.results[index]);
    // No one can see an output change. Threads may even share it.
    const bool is_output = base->role == ir::Role::kOutput && base->def->params[base->index] == base;
    if (!result.is_inline() && !is_output) emit(Reserve{result, layout_.slots(base->type.dims)});
  }

  /// A tensor that dies in the kernel, and of which each element has been used when `result`'s is ready.
  const Value* find_donor(const Instr& instr, const Value* result, const Owned& taken) const {
    const ir::Kernel& kernel = *instr.kernel;
    const ir::Output& output =
        kernel.outputs[std::ranges::find(kernel.stores, result, &ir::Access::base) - kernel.stores.begin()];
    for (int i = 0; !output.reduction && i <= output.term; ++i) {
      if (!kernel.terms[i].inputs().empty()) continue;
      const ir::Access& load = kernel.loads[kernel.terms[i].load];
      const auto reads_it = [&](const ir::Term& later) { return std::ranges::count(later.inputs(), i) > 0; };
      if (load.layout == ir::Layout::kDense && load.base->type.dtype == result->type.dtype && is_final_use(load.base) &&
          std::ranges::count(taken, load.base) == 0 &&
          std::ranges::none_of(std::span(kernel.terms).subspan(output.term + 1), reads_it) &&
          std::ranges::none_of(kernel.outputs,
                               [&](const ir::Output& other) { return &other != &output && other.term == i; })) {
        return load.base;
      }
    }
    return nullptr;
  }

  void kernel(const Instr& instr) {
    const ir::Kernel& from = *instr.kernel;
    for (size_t i = 0; i < instr.operands.size(); ++i) take_over(instr, i);
    Owned donors;
    for (const Value* result : std::span(instr.results).subspan(instr.operands.size())) {
      const Value* donor = donors.emplace_back(is_reference(result) ? find_donor(instr, result, donors) : nullptr);
      allocate(result, donor == nullptr ? kNoSlot : layout_.slot(donor));
    }
    Kernel made{layout_.slots(from.dims), {}, from.terms, from.outputs, from.axis, assign_scratch(from),
                cost_of(from.terms)};
    for (const ir::Access& load : from.loads) made.accesses.push_back(access(load));
    for (const ir::Access& store : from.stores) made.accesses.push_back(access(store));
    const auto streams =
        static_cast<int>(std::ranges::count_if(made.accesses,
                                               [&](const Access& access) {
                                                 const auto repeats = [&](Slot stride) {
                                                   return plan_.is_constant(stride) && plan_.constants[stride] == 0;
                                                 };
                                                 return access.layout != ir::Layout::kUniform &&
                                                        std::ranges::none_of(access.strides, repeats);
                                               })) -
        (from.axis ? 1 : 0);
    made.net_cost = std::max(streams + 1, made.cost - kCostOfMovingCores * streams);
    made.uncached_elements = kCachedElements / std::max(streams, 1);
    emit(std::move(made));
  }

  void call(const Instr& instr) {
    RuntimeCall made{instr.routine, {}, {}};
    for (const Value* operand : instr.operands)
      made.operands.push_back({layout_.place(operand), is_final_use(operand)});
    for (const Value* result : instr.results) {
      uint32_t fresh = 0;
      for (int axis = 0; axis < result->type.rank(); ++axis)
        fresh |= result->type.dims[axis]->def == &instr ? 1U << axis : 0;
      made.results.push_back({layout_.place(result), fresh});
    }
    emit(std::move(made));
  }

  void branch(const Instr& instr) {
    // What dies in the branch belongs to whichever arm runs. Unused results die after it.
    Owned given = dying_;
    std::erase_if(given, [&](const Value* value) { return value->def == &instr; });
    std::erase_if(dying_, [&](const Value* value) { return value->def != &instr; });
    emit(If{layout_.slot(instr.operands[0]),
            {plan_inner(instr.regions[0], given, instr.results), plan_inner(instr.regions[1], given, instr.results)},
            instr.rare_else});
  }

  Loop loop(const Instr& instr) {
    Owned owned;
    std::vector<Place> carried;
    for (const Value* param : instr.params) {
      const Value* initial = instr.operands[param->index];
      move(initial, layout_.place(param), is_final_use(initial));
      carried.push_back(layout_.place(param));
      if (is_reference(param)) owned.push_back(param);
    }
    Loop made{plan_.loops++, plan_inner(instr.regions[0], {}, {}), layout_.slot(instr.regions[0].yields[0]),
              plan_inner(instr.regions[1], owned, instr.params), std::move(carried)};
    if (has_independent_elements(made, plan_)) {
      made.interchange = {{}, plan_.frame_size++, repeats_itself(made)};
      for (const Place& place : made.carried) {
        if (!place.is_inline()) made.interchange->prepare.push_back({Reserve{place, place.dims}, site_});
      }
    }
    if (instr.independent) {
      const auto slot_of = [&](ir::Role role) {
        return layout_.slot(*std::ranges::find(instr.params, role, &Value::role));
      };
      made.range = {slot_of(ir::Role::kCounter), slot_of(ir::Role::kLimit)};
    }
    if (instr.independent || current_.size() > 1) {
      for_each_capture(instr, [&](const Value* value) {
        if (!value->is_constant()) made.captures.push_back(layout_.place(value));
      });
    }
    return made;
  }

  void fork() {
    Fork made;
    for (const Instr* instr : current_) made.loops.push_back({loop(*instr), instr->site});
    emit(std::move(made));
  }

  void instruction(const Instr& instr) {
    const Slots operands = layout_.slots(instr.operands);
    switch (instr.op) {
      case Op::kMap: {
        const TypedFn fn{instr.fn, instr.operands.back()->type.dtype, instr.result()->type.dtype};
        return emit(Compute{scalar_function(fn),
                            fn,
                            layout_.slot(instr.result()),
                            {operands[0], operands[std::min<size_t>(1, operands.size() - 1)], operands.back()}});
      }
      case Op::kView: return emit(Load{layout_.place(instr.operands[0]), operands[1], layout_.slot(instr.result())});
      case Op::kReshape: return pass_on(instr.operands[0], instr.result(), is_dying(instr.operands[0]));
      case Op::kEmpty: return allocate(instr.result());
      case Op::kResize: return take_over(instr);
      case Op::kKernel: return kernel(instr);
      case Op::kProduct: {
        const Slots dims = layout_.slots(instr.kernel->dims);
        instr.operands.empty() ? allocate(instr.result()) : take_over(instr);
        const int64_t panel_width = instr.packed ? instr.kernel->loads[1].base->type.dims[2]->known().value_or(0) : 0;
        return emit(Product{dims[0], dims[1], dims[2], dims[3], access(instr.kernel->loads[0]),
                            access(instr.kernel->loads[1]), layout_.place(instr.result()), !instr.operands.empty(),
                            panel_width});
      }
      case Op::kCheck: return emit(Check{operands[0], {operands.begin() + 1, operands.end()}, instr.code, instr.text});
      case Op::kCall: return call(instr);
      case Op::kIf: return branch(instr);
      case Op::kLoop: return emit(loop(instr));
      default: fail_internal("an instruction that fusion should have replaced");
    }
  }

  FrameLayout& layout_;
  Plan& plan_;
  Block block_;
  absl::InlinedVector<const Instr*, 1> current_;
  Owned dying_;
  std::shared_ptr<const Site> site_;
};

}  // namespace

Plan make_plan(const ir::Program& program) {
  Plan plan;
  FrameLayout layout(program, plan);
  plan.body = BlockPlanner(layout, plan).plan(program.body, {}, {});
  return plan;
}

int64_t count_steps(const Block& block) {
  int64_t count = 0;
  for (const Step& step : block) {
    count += std::visit(Overloaded{[](const If& branch) {
                                     return count_steps(branch.arms[0]) +
                                            (branch.rare_else ? 1 : count_steps(branch.arms[1]));
                                   },
                                   [](const Loop& loop) { return count_steps(loop.test) + count_steps(loop.body); },
                                   [](const auto& /*leaf*/) { return int64_t{1}; }},
                        step.action);
  }
  return count;
}

}  // namespace eddyflow::plan
