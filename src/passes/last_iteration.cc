#include <absl/container/flat_hash_set.h>

#include <ranges>

#include "ir/copier.h"
#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Builder;
using ir::Exprs;
using ir::Instr;
using ir::Op;
using ir::Value;
using ValueSet = absl::flat_hash_set<const Value*>;

// Less than this is not worth a branch.
constexpr int64_t kMinElements = 128;

/// The part of a loop's body that only its results need, and not its next iteration.
struct Epilogue {
  std::vector<const Instr*> instrs;
  /// The carried values that it makes.
  std::vector<int> indices;
};

bool is_pure_scalar_test(const ir::Region& test) {
  return std::ranges::all_of(
      test.instrs, [](const Instr* instr) { return instr->op == Op::kMap && instr->result()->type.is_scalar(); });
}

void add_uses(const Instr& instr, ValueSet& used) {
  for (const Value* operand : instr.operands) used.insert(operand);
  for (const Value* result : instr.results) used.insert(result->type.dims.begin(), result->type.dims.end());
  for (const ir::Region& region : instr.regions) {
    for (const Instr* inner : region.instrs) add_uses(*inner, used);
    used.insert(region.yields.begin(), region.yields.end());
  }
}

/// Reading these late could turn an update in place into a copy.
ValueSet changed_in_place(const ir::Region& body) {
  ValueSet values;
  for_each_instr(body, [&](const Instr& instr) {
    if (instr.op <= Op::kReshape || (instr.op >= Op::kGather && instr.op <= Op::kLocate)) return;
    if (instr.op == Op::kCall) values.insert(instr.results.begin(), instr.results.end());
    values.insert(instr.operands.begin() + (instr.op == Op::kProduct ? 2 : 0), instr.operands.end());
  });
  return values;
}

Epilogue epilogue_of(const Instr& loop) {
  if (loop.op != Op::kLoop || !is_pure_scalar_test(loop.regions[0])) return {};
  const ir::Region& body = loop.regions[1];
  ValueSet read;
  add_uses(loop, read);
  Epilogue epilogue;
  ValueSet needed;
  for (const Value* param : loop.params) {
    if (read.contains(param) || !param->type.static_size() || std::ranges::any_of(loop.params, [&](const Value* other) {
          return std::ranges::count(other->type.dims, param) > 0;
        })) {
      needed.insert(body.yields[param->index]);
    } else {
      epilogue.indices.push_back(param->index);
    }
  }
  if (epilogue.indices.empty()) return {};

  const ValueSet changed = changed_in_place(body);
  const auto is_changed = [&](const Value* value) { return !value->type.is_scalar() && changed.contains(value); };
  int64_t largest = 0;
  for (const Instr* instr : body.instrs | std::views::reverse) {
    const bool is_pure = instr->op != Op::kCall && instr->op != Op::kCheck && instr->regions.empty();
    if (!is_pure || needed.contains(instr->result()) || std::ranges::any_of(instr->operands, is_changed)) {
      add_uses(*instr, needed);
      continue;
    }
    epilogue.instrs.push_back(instr);
    largest = std::max(largest, instr->result()->type.static_size().value_or(kMinElements));
  }
  std::ranges::reverse(epilogue.instrs);
  return largest >= kMinElements ? epilogue : Epilogue();
}

class Deferrer final : public ir::Copier {
 public:
  using Copier::Copier;

  void copy(const Instr& instr) override {
    if (deferred_.contains(&instr)) return;
    const Epilogue epilogue = epilogue_of(instr);
    if (epilogue.instrs.empty()) return Copier::copy(instr);
    deferred_.insert(epilogue.instrs.begin(), epilogue.instrs.end());
    ir::Loop loop(builder, instr.spares_memory);
    const Exprs params = carry(loop, instr, find(instr.operands));
    finish(loop, instr, params, [&] { return body(instr, epilogue, params); });
  }

 private:
  Exprs body(const Instr& loop, const Epilogue& epilogue, const Exprs& params) {
    const ir::Region& region = loop.regions[1];
    copy_region({region.instrs, {}});
    Exprs next = params;
    for (const Value* param : loop.params) {
      if (std::ranges::count(epilogue.indices, param->index) == 0)
        next[param->index] = find(region.yields[param->index]);
    }
    for (const Value* param : loop.params) bind(param, next[param->index]);
    ir::Branch goes_on(copy_region(loop.regions[0])[0]);
    for (const Value* param : loop.params) bind(param, params[param->index]);
    {
      const Builder::Inside inside(builder, goes_on.arm(1));
      for (const Instr* instr : epilogue.instrs) Copier::copy(*instr);
    }
    for (const int i : epilogue.indices)
      next[i] = {builder, goes_on.add_result(params[i].type(), {params[i], find(region.yields[i])})};
    goes_on.finish();
    return next;
  }

  absl::flat_hash_set<const Instr*> deferred_;
};

}  // namespace

void defer_to_last_iteration(std::unique_ptr<ir::Program>& program) {
  ir::rewrite<Deferrer>(program, [](const Instr& instr) { return !epilogue_of(instr).instrs.empty(); });
}

}  // namespace eddyflow::passes
