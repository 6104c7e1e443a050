// A loop of light iterations that writes variables becomes, in outline:
//
//     until the loop is done:
//       lock its variables, and take their values
//       some iterations, which carry those values, and only tell a variable when it changes
//       unlock them

#include "base/scoped.h"
#include "ir/arithmetic.h"
#include "ir/copier.h"
#include "ir/uses.h"
#include "passes/passes.h"
#include "runtime/context.h"
#include "tensor/shortcut.h"

namespace eddyflow::passes {
namespace {

using ir::Builder;
using ir::Effect;
using ir::Expr;
using ir::Exprs;
using ir::Instr;
using ir::Op;
using ir::Value;

// Heavier iterations gain nothing, and would keep other threads and interrupts waiting.
constexpr int64_t kMaxWork = int64_t{1} << 18;
constexpr int64_t kFirstStretch = 16;

VariableState* variable_of(const Value* value) {
  if (!value->is_constant() || value->type.dtype != DType::kResource) return nullptr;
  return dynamic_cast<VariableState*>(value->array.storage().get());
}

bool is_call(const Instr& instr, std::string_view name) { return instr.op == Op::kCall && instr.text == name; }

/// The variables of a loop, in the order of their addresses, if it may hold them all.
class Survey {
 public:
  explicit Survey(const Instr& loop) {
    for_each_instr(loop.regions[0], [&](const Instr& instr) { visit(instr); });
    suits_ &= !writes_;
    for_each_instr(loop.regions[1], [&](const Instr& instr) { visit(instr); });
    std::ranges::sort(handles, {}, variable_of);
    if (!suits_ || !writes_ || work_ > kMaxWork) handles.clear();
  }

  std::vector<const Value*> handles;

 private:
  void spend(const Value* value, int64_t times = 1) {
    work_ += std::min(value->type.static_size().value_or(kMaxWork + 1), kMaxWork + 1) * std::min(times, kMaxWork);
    work_ = std::min(work_, kMaxWork + 1);
  }

  void visit(const Instr& instr) {
    switch (instr.op) {
      case Op::kLoop: suits_ = false; return;
      case Op::kCall: return visit_call(instr);
      case Op::kMap:
      case Op::kGather:
      case Op::kView: return spend(instr.result());
      case Op::kUpdate: return spend(instr.operands[1]);
      case Op::kLocate:
      case Op::kReduce: return spend(instr.operands[0]);
      case Op::kProduct:
        return spend(instr.operands[0], (instr.result()->type.dims[2]->known().value_or(kMaxWork) + 7) / 8);
      default: return;
    }
  }

  void visit_call(const Instr& call) {
    const bool assigns = is_call(call, variable_calls::kAssign);
    if (assigns || is_call(call, variable_calls::kRead) || is_call(call, variable_calls::kBorrow)) {
      const Value* handle = call.operands[0];
      const ir::Type& type = (assigns ? call.operands[1] : call.result())->type;
      suits_ &= variable_of(handle) != nullptr && variable_of(handle)->read() && type.static_size() &&
                handle->type.element == type.shape();
      writes_ |= call.effect == Effect::kWrites;
      if (std::ranges::count(handles, handle) == 0) handles.push_back(handle);
    } else if (!is_call(call, variable_calls::kRepay)) {
      // What remains may neither block nor reach a variable.
      const auto may_be_variable = [](const Value* value) {
        return value->type.dtype == DType::kResource && (!value->is_constant() || variable_of(value) != nullptr);
      };
      suits_ &= std::ranges::none_of(call.operands, may_be_variable) && !has_visible_effects(call);
      for (const Value* result : call.results) {
        if (!is_handle(result->type.dtype)) spend(result);
      }
    }
  }

  bool suits_ = true;
  bool writes_ = false;
  int64_t work_ = 0;
};

class Leaser final : public ir::Copier {
 public:
  using Copier::Copier;

  void copy(const Instr& instr) override {
    if (handles_.empty()) {
      const Scoped leased(handles_, instr.op == Op::kLoop ? Survey(instr).handles : std::vector<const Value*>());
      if (!handles_.empty()) return copy_leasing(instr);
    }
    if (handles_.empty()) return Copier::copy(instr);
    if (instr.op == Op::kIf) return copy_carrying(instr);
    if (is_call(instr, variable_calls::kRepay)) return write(borrowed_, find(instr.operands[0]), /*replaces=*/false);
    if (is_call(instr, variable_calls::kAssign))
      return write(position_of(instr), find(instr.operands[1]), /*replaces=*/true);
    if (is_call(instr, variable_calls::kBorrow)) borrowed_ = position_of(instr);
    const bool reads = is_call(instr, variable_calls::kRead) || is_call(instr, variable_calls::kBorrow);
    reads ? bind(instr.result(), values_[position_of(instr)]) : Copier::copy(instr);
  }

 private:
  size_t position_of(const Instr& call) const {
    return std::ranges::find(handles_, call.operands[0]) - handles_.begin();
  }

  /// A value that `replaces` the old one keeps that alive until now, or its buffer could be reused too soon.
  void write(size_t position, Expr value, bool replaces) {
    const WriteThrough routine{[](Call& call) { Lease::write(call.as<VariableState>(0), call.array(1)); },
                               Lease::buffer_offset()};
    Exprs operands{find(handles_[position]), value};
    if (replaces) operands.push_back(values_[position]);
    builder.call("write_leased", Effect::kWrites, operands, {}, routine);
    values_[position] = value;
  }

  void copy_carrying(const Instr& original) {
    ir::Branch branch(find(original.operands[0]), original.rare_else);
    std::array<Exprs, 2> yields;
    std::array after{values_, values_};
    for (int i = 0; i < 2; ++i) {
      const Builder::Inside inside(builder, branch.arm(i));
      std::swap(values_, after[i]);
      yields[i] = copy_region(original.regions[i]);
      std::swap(values_, after[i]);
    }
    join(branch, original.results, yields);
    for (size_t i = 0; i < values_.size(); ++i) values_[i] = branch.join(after[0][i], after[1][i]);
    branch.finish();
  }

  Exprs begin_lease() {
    std::vector<ir::Type> types;
    std::vector<VariableState*> variables;
    Exprs handles;
    for (const Value* handle : handles_) {
      types.push_back(builder.type_of(handle->type.element_dtype, handle->type.element.value_or(Shape())));
      variables.push_back(variable_of(handle));
      handles.push_back(find(handle));
    }
    return builder.call("begin_lease", Effect::kWrites, handles, types, [variables](Call& call) {
      call.context().lease.begin(variables);
      for (int i = 0; const VariableState* variable : variables) call.set(i++, Lease::value(*variable));
    });
  }

  /// Gives the length of the next stretch.
  Expr end_lease(Expr length) {
    return builder.call("end_lease", Effect::kWrites, {length}, {{.dtype = int64}}, [](Call& call) {
      call.allocate(0).elements<int64_t>()[0] = call.context().lease.next_length(call.integer(0));
      call.context().lease.end();
      call.context().spend_in_library(Context::kWorkBetweenPolls);
    })[0];
  }

  /// Gives the loop's state after at most `length` iterations, and then how many more it could have run.
  Exprs stretch(const Instr& original, const Exprs& state, Expr length) {
    const Exprs held = begin_lease();
    ir::Loop loop(builder);
    Exprs params = carry(loop, original, state);
    const Expr left = params.emplace_back(loop.carry(length, {.dtype = int64}));
    values_.clear();
    for (const Expr& value : held) params.push_back(values_.emplace_back(loop.carry(value, value.type())));
    const auto test = [&] {
      return choose(
          left > 0, [&] { return copy_region(original.regions[0])[0]; }, [&] { return builder.truth(false); });
    };
    Exprs results = loop.build(params, test, [&] {
      Exprs next = copy_region(original.regions[1]);
      next.push_back(left - 1);
      next.insert(next.end(), values_.begin(), values_.end());
      return next;
    });
    results.resize(state.size() + 1);
    return results;
  }

  void copy_leasing(const Instr& original) {
    ir::Loop stretches(builder);
    const Exprs state = carry(stretches, original, find(original.operands));
    const Expr left = stretches.carry(builder.index(0), {.dtype = int64});
    const Expr length = stretches.carry(builder.index(kFirstStretch), {.dtype = int64});
    Exprs params = state;
    params.insert(params.end(), {left, length});
    const Exprs results = stretches.build(
        params, [&] { return eq(left, 0); },
        [&] {
          Exprs next = stretch(original, state, length);
          next.push_back(end_lease(length));
          return next;
        });
    for (const Value* result : original.results) bind(result, results[result->index]);
  }

  /// Inside a leasing loop: its variables, their values so far, and the one that is being updated.
  std::vector<const Value*> handles_;
  Exprs values_;
  size_t borrowed_ = 0;
};

}  // namespace

void lease_variables(std::unique_ptr<ir::Program>& program) {
  const auto leases = [](const Instr& instr) { return instr.op == Op::kLoop && !Survey(instr).handles.empty(); };
  if (ir::rewrite<Leaser>(program, leases)) eliminate_dead_code(*program);
}

}  // namespace eddyflow::passes
