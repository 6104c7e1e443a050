// A loop that saves values for its gradient becomes, in outline:
//
//     the loop as it was, for as long as its stacks fit the budget
//     if they did not: the rest of it with no stacks, recording its state now and then
//     ...
//     for each of those segments, last first, and then for the first part:
//       fill the stacks by running the segment again, unless it is the first part
//       the backward loop as it was, over that many iterations
//
// The second run computes the same bits. It makes no call that has an effect or touches a handle:
// the results of those are recorded too.

#include <absl/container/flat_hash_set.h>

#include "base/scoped.h"
#include "base/settings.h"
#include "ir/arithmetic.h"
#include "ir/copier.h"
#include "ir/layout.h"
#include "passes/journal.h"
#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Exprs;
using ir::Instr;
using ir::Op;
using ir::Role;
using ir::Value;

// Small enough to stay in a large cache.
constexpr int64_t kSegmentBytes = int64_t{16} << 20;
// A guess, since a program does not know what a box holds.
constexpr double kBoxBytes = 4096;

const Value* param_with(const Instr& loop, Role role) {
  const auto found = std::ranges::find(loop.params, role, &Value::role);
  return found == loop.params.end() ? nullptr : *found;
}

bool is_stack_or_its_length(const Instr& loop, const Value* param) {
  const auto has_it = [&](const Value* stack) {
    return stack->role == Role::kStack && (stack == param || std::ranges::count(stack->type.dims, param) > 0);
  };
  return std::ranges::any_of(loop.params, has_it);
}

/// The loop whose iterations `loop` goes through backwards, or null.
const Instr* forward_of(const Instr& loop) {
  const Value* countdown = param_with(loop, Role::kCountdown);
  const Value* count = countdown == nullptr ? nullptr : loop.operands[countdown->index];
  return count != nullptr && count->role == Role::kCounter ? count->def : nullptr;
}

/// Finds the loops whose stacks are read only by backward loops that read no others.
class Survey {
 public:
  explicit Survey(const ir::Program& program) { visit(program.body); }

  absl::flat_hash_set<const Instr*> loops() && {
    for (const Instr* loop : refused_) read_.erase(loop);
    return std::move(read_);
  }

 private:
  void use(const Value* value) {
    if (value->role != Role::kStack || value->def->results[value->index] != value) return;
    bool by_its_gradient = false;
    for (const auto& [depth, forward] : open_) {
      by_its_gradient |= forward == value->def;
      if (forward != value->def && value->depth <= depth) refused_.insert(forward);
    }
    (by_its_gradient ? read_ : refused_).insert(value->def);
  }

  void visit(const ir::Region& region) {
    for (const Instr* instr : region.instrs) {
      for_each_use(*instr, [&](const Value* value) { use(value); });
      const Instr* forward = forward_of(*instr);
      if (forward != nullptr) open_.emplace_back(instr->params[0]->depth - 1, forward);
      for (const ir::Region& inner : instr->regions) visit(inner);
      if (forward != nullptr) open_.pop_back();
    }
    for (const Value* value : region.yields) use(value);
  }

  /// The backward loops around the current place: the depth of each, and its forward loop.
  std::vector<std::pair<int, const Instr*>> open_;
  absl::flat_hash_set<const Instr*> read_;
  absl::flat_hash_set<const Instr*> refused_;
};

bool can_run_again(const Instr& call) {
  const auto is_state = [](const Value* operand) {
    return is_handle(operand->type.dtype) && !operand->type.is_stack();
  };
  return call.effect == ir::Effect::kNone && std::ranges::none_of(call.operands, is_state);
}

class Checkpointer final : public ir::Copier {
 public:
  Checkpointer(const ir::Program& source, absl::flat_hash_set<const Instr*> loops)
      : Copier(source), loops_(std::move(loops)) {}

  void copy(const Instr& instr) override {
    const bool is_opaque = instr.op == Op::kCall && !can_run_again(instr);
    if (mode_ == Mode::kReplaying && is_opaque) {
      for (const Value* result : instr.results) bind(result, recall(result, type_like(result)));
    } else if (mode_ == Mode::kWatching && loops_.contains(&instr)) {
      forward(instr);
    } else if (mode_ == Mode::kWatching && runs_.contains(forward_of(instr))) {
      backward(instr, *forward_of(instr));
    } else if (mode_ != Mode::kReplaying || instr.op != Op::kCheck) {
      Copier::copy(instr);
    }
    if (mode_ != Mode::kRecording || !is_opaque) return;
    for (const Value* result : instr.results) record(result);
  }

  /// Leaves out the records that no recall needs, now that dead code has gone from `program`.
  void drop_unread_records(const ir::Program& program) const {
    absl::flat_hash_set<int> read;
    for_each_instr(program.body, [&](const Instr& instr) {
      if (const auto found = recalls_.find(&instr); found != recalls_.end()) read.insert(found->second);
    });
    for (const auto& [call, lane] : records_) {
      if (!read.contains(lane)) call->effect = ir::Effect::kNone;
    }
  }

 private:
  enum class Mode : uint8_t { kWatching, kRecording, kReplaying };

  /// What a forward loop leaves for its backward ones.
  struct Run {
    /// The results of the first part.
    Exprs first;
    Expr segments;
    Expr journal;
  };

  void record(const Value* value) {
    records_.emplace_back(&journal::record(journal_, value->id, find(value)), value->id);
  }

  Expr recall(const Value* value, const ir::Type& type) {
    const Expr recalled = journal::recall(journal_, value->id, type);
    recalls_[recalled.value()->def] = value->id;
    return recalled;
  }

  /// The size of the stacks, or of the rest, among these values of a loop's parameters.
  Expr bytes(const Instr& loop, const Exprs& values, Role role) {
    const Expr count = role == Role::kStack ? values[param_with(loop, Role::kCounter)->index] : builder.index(1);
    Expr sum = builder.index(0);
    for (const Value* param : loop.params) {
      const Expr value = values[param->index];
      if (param->role == role)
        sum = sum + (param->type.boxed ? count * kBoxBytes : size_of(value) * size_of(value.dtype()));
    }
    return sum;
  }

  static int64_t segment_bytes() { return std::min(kSegmentBytes, settings().loop_memory); }

  void forward(const Instr& original) {
    const Expr budget = builder.index(original.spares_memory ? segment_bytes() : settings().loop_memory);
    ir::Loop loop(builder);
    const Exprs params = carry(loop, original, find(original.operands));
    const auto test = [&] {
      return choose(
          bytes(original, params, Role::kStack) <= budget, [&] { return copy_region(original.regions[0])[0]; },
          [&] { return builder.truth(false); });
    };
    Run run{loop.build(params, test, [&] { return copy_region(original.regions[1]); })};

    ir::Branch branch(bytes(original, run.first, Role::kStack) <= budget, /*rare_else=*/true);
    const Exprs finished = [&] {
      const Builder::Inside inside(builder, branch.arm(1));
      return finish_without_stacks(original, run);
    }();
    join(branch, original.results, {run.first, finished});
    run.segments = branch.join(builder.index(0), run.segments);
    run.journal = branch.join({}, run.journal);
    branch.finish();
    runs_[&original] = std::move(run);
  }

  /// Nothing reads this copy's stacks, so only their lengths remain.
  Exprs finish_without_stacks(const Instr& original, Run& run) {
    const Scoped journal(journal_, run.journal = journal::open(builder));
    const int counter = param_with(original, Role::kCounter)->index;
    ir::Loop loop(builder);
    Exprs params = carry(loop, original, run.first);
    const Expr segments = loop.carry(builder.index(0), {.dtype = int64});
    const Expr segment_end = loop.carry(builder.index(0), {.dtype = int64});
    const auto body = [&] {
      const Expr saved = bytes(original, params, Role::kStack);
      const Expr goes_on = saved < segment_end;
      const auto checkpoint = [&] {
        journal::mark(journal_, params[counter]);
        for (const Value* param : original.params) {
          if (!is_stack_or_its_length(original, param)) record(param);
        }
        // Segments grow with the checkpoints, so that both take about the root of the whole.
        return saved + max(builder.index(segment_bytes()), segments * bytes(original, params, Role::kState));
      };
      const Expr next_end = choose(goes_on, [&] { return segment_end; }, checkpoint, /*rare_else=*/true);
      const Scoped recording(mode_, Mode::kRecording);
      Exprs next = copy_region(original.regions[1]);
      next.insert(next.end(), {segments + cast(~goes_on, int64), next_end});
      return next;
    };
    params.insert(params.end(), {segments, segment_end});
    Exprs results = loop.build(params, [&] { return copy_region(original.regions[0])[0]; }, body);
    journal::mark(journal_, results[counter]);
    run.segments = loop.result(segments);
    return results;
  }

  Expr new_stack(const Instr& original, const Value* param) {
    Copier::copy(*original.operands[param->index]->def);
    return find(original.operands[param->index]);
  }

  /// Runs one segment again. Its stacks take over the buffers of `spare`, which is indexed as they are.
  Exprs replay(const Instr& original, const Run& run, Expr segment, const Exprs& spare) {
    const Scoped journal(journal_, run.journal);
    const Expr count = journal::rewind(journal_, segment);
    Exprs initial;
    for (const Value* param : original.params) {
      if (param->role == Role::kStack) {
        initial.push_back(param->type.boxed ? new_stack(original, param)
                                            : resize(spare[param->index], {builder.index(0)}));
      } else {
        const bool restarts = param->role == Role::kCounter || is_stack_or_its_length(original, param);
        initial.push_back(restarts ? builder.index(0) : recall(param, type_like(param)));
      }
      bind(param, initial.back());
    }
    ir::Loop loop(builder);
    const Exprs params = carry(loop, original, initial);
    const Scoped replaying(mode_, Mode::kReplaying);
    return loop.build(
        params, [&] { return params[param_with(original, Role::kCounter)->index] < count; },
        [&] { return copy_region(original.regions[1]); });
  }

  void backward(const Instr& original, const Instr& forward) {
    const Run run = runs_.at(&forward);
    const Exprs totals = find(forward.results);
    ir::Loop segments(builder);
    Exprs params = carry(segments, original, find(original.operands));
    const Exprs state = params;
    const Expr left = params.emplace_back(segments.carry(run.segments, {.dtype = int64}));
    Exprs spare(forward.params.size());
    for (const Value* param : forward.params) {
      if (param->role != Role::kStack || param->type.boxed) continue;
      const Expr none = empty(builder, param->type.dtype, {builder.index(0)});
      params.push_back(spare[param->index] = segments.carry(none, builder.type_of(none.dtype(), {kUnknown})));
    }

    const auto body = [&] {
      ir::Branch branch(eq(left, 0), /*rare_else=*/true);
      const Exprs replayed = [&] {
        const Builder::Inside inside(builder, branch.arm(1));
        return replay(forward, run, left - 1, spare);
      }();
      Exprs initial = state;
      Exprs used{left - 1};
      for (const Value* result : forward.results) {
        if (result->role != Role::kStack && result->role != Role::kCounter) continue;
        const Expr joined = branch.join(run.first[result->index], replayed[result->index]);
        if (result->role == Role::kCounter) {
          initial[param_with(original, Role::kCountdown)->index] = joined;
        } else {
          bind(result, joined);
          if (!joined.type().boxed) used.push_back(joined);
        }
      }
      branch.finish();

      ir::Loop loop(builder);
      Exprs next = loop.build(
          carry(loop, original, initial), [&] { return copy_region(original.regions[0])[0]; },
          [&] { return copy_region(original.regions[1]); });
      next.insert(next.end(), used.begin(), used.end());
      return next;
    };
    const Exprs results = segments.build(params, [&] { return left >= 0; }, body);
    for (const Value* result : original.results) bind(result, results[result->index]);
    for (const Value* result : forward.results) bind(result, totals[result->index]);
  }

  absl::flat_hash_set<const Instr*> loops_;
  absl::flat_hash_map<const Instr*, Run> runs_;
  Mode mode_ = Mode::kWatching;
  Expr journal_;
  /// A lane has the number of its value in the source program.
  std::vector<std::pair<Instr*, int>> records_;
  absl::flat_hash_map<const Instr*, int> recalls_;
};

}  // namespace

void checkpoint_loops(std::unique_ptr<ir::Program>& program) {
  auto loops = Survey(*program).loops();
  if (loops.empty()) return;
  Checkpointer checkpointer(*program, std::move(loops));
  checkpointer.copy_region(program->body);
  program = checkpointer.builder.finish();
  eliminate_dead_code(*program);
  checkpointer.drop_unread_records(*program);
  eliminate_dead_code(*program);
}

}  // namespace eddyflow::passes
