#include "ir/arithmetic.h"
#include "ir/broadcast.h"
#include "ir/copier.h"
#include "ir/layout.h"
#include "ir/uses.h"
#include "passes/passes.h"
#include "runtime/tensor_list.h"

namespace eddyflow::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Instr;
using ir::Op;
using ir::Value;

/// A list that is made, filled by one loop from its start, and stacked. Nothing else sees it.
struct PlainList {
  const Instr* maker;
  const Instr* write;
  const Instr* stack;
  const Value* param;
  /// The parameter that is the index.
  const Value* counter;
};

/// The parameter of `loop` that counts from 0 in steps of 1, if `index` is one. Else null.
const Value* counter_of(const Value* index, const Instr& loop) {
  if (index->def != nullptr && index->def->op == Op::kMap && index->def->fn == Fn::kCast)
    index = index->def->operands[0];
  if (index->def != &loop || loop.operands[index->index]->known() != 0) return nullptr;
  const Instr* next = loop.regions[1].yields[index->index]->def;
  const bool steps = next != nullptr && next->op == Op::kMap && next->fn == Fn::kAdd && next->operands[0] == index &&
                     next->operands[1]->known() == 1;
  return steps ? index : nullptr;
}

std::optional<PlainList> plain_list(const Instr& stack, const std::vector<int>& uses) {
  if (stack.op != Op::kCall || stack.text != TensorList::kStackCall || !stack.operands[1]->type.is_scalar())
    return std::nullopt;
  const Value* result = stack.operands[0];
  const Instr* loop = result->def;
  if (loop == nullptr || loop->op != Op::kLoop || loop->results[result->index] != result) return std::nullopt;
  const Value* param = loop->params[result->index];
  const Value* initial = loop->operands[result->index];
  const Value* next = loop->regions[1].yields[result->index];
  const auto is_private = [&](const Value* value) { return !value->is_constant() && uses[value->id] == 1; };
  if (!std::ranges::all_of(std::array{initial, param, next, result}, is_private) || initial->depth != result->depth)
    return std::nullopt;

  const auto* maker = initial->def->routine.target<TensorList::Maker>();
  const Instr& write = *next->def;
  const auto* shortcut = write.routine.target<Shortcut>();
  if (maker == nullptr || shortcut == nullptr || !shortcut->stores_row || write.operands[0] != param)
    return std::nullopt;
  const Value* counter = counter_of(write.operands[1], *loop);
  const ir::Type& stacked = stack.result()->type;
  const ir::Type& element = write.operands[2]->type;
  const bool fits = stacked.rank() == element.rank() + 1 &&
                    std::ranges::equal(std::span(stacked.dims).subspan(1), element.dims) &&
                    (stacked.dims[0]->def == &stack || stacked.dims[0] == initial->def->operands[0]) &&
                    maker->element_shape.covers(element.shape());
  if (!fits || counter == nullptr || maker->rules.dynamic_size || maker->rules.api == TensorList::Api::kEager)
    return std::nullopt;
  return PlainList{initial->def, &write, &stack, param, counter};
}

class Flattener final : public ir::Copier {
 public:
  explicit Flattener(const ir::Program& source) : Copier(source) {
    const std::vector<int> uses = count_uses(source);
    for_each_instr(source.body, [&](const Instr& instr) {
      const auto list = plain_list(instr, uses);
      if (!list) return;
      for (const Instr* step : {list->maker, list->write, list->stack}) lists_.emplace(step, *list);
    });
  }

  void copy(const Instr& instr) override {
    if (instr.op == Op::kLoop) return copy_filling(instr);
    const auto found = lists_.find(&instr);
    if (found == lists_.end()) return Copier::copy(instr);
    const PlainList& list = found->second;
    const Expr size = find(list.maker->operands[0]);
    Exprs dims = find(list.write->operands[2]->type.dims);
    dims.insert(dims.begin(), size);
    if (&instr == list.maker) return make(list, dims);
    const Expr rows = rows_[list.maker];
    if (&instr == list.write) {
      const Expr index = find(instr.operands[1]);
      const TensorList::Api api = list.maker->routine.target<TensorList::Maker>()->rules.api;
      require_at_run_time(index < size, TensorList::index_message(api, /*writing=*/true, /*is_negative=*/false),
                          {index, size});
      rows_[list.maker] = update(rows, ir::Window::whole(rows).pick(0, index), find(instr.operands[2]));
      return;
    }
    const Expr written = cast(find(list.param->def->results[list.counter->index]), int64);
    const ir::Window rest = ir::Window::whole(rows).narrow(0, written, size - written);
    bind(instr.result(), reshape(update(rows, rest, broadcast_unchecked(literal(rows, 0), rest.dims())), dims));
  }

 private:
  void make(const PlainList& list, const Exprs& dims) {
    const Expr valid = (dims[0] >= 0) & (dims[0] <= std::numeric_limits<int32_t>::max());
    const auto complain = [&] {
      builder.call(list.maker->text, ir::Effect::kOrdered, {dims[0]}, {list.maker->result()->type},
                   list.maker->routine);
      return valid;
    };
    ir::choose(valid, [&] { return valid; }, complain, /*rare_else=*/true);
    // The loop still carries a list, which nothing reads.
    Copier::copy(*list.maker);
    bind(list.write->result(), find(list.maker->result()));
    rows_[list.maker] = empty(builder, list.write->operands[2]->type.dtype, dims);
  }

  void copy_filling(const Instr& original) {
    ir::Loop loop(builder, original.spares_memory);
    Exprs params = carry(loop, original, find(original.operands));
    std::vector<const Instr*> makers;
    for (const Value* initial : original.operands) {
      if (!rows_.contains(initial->def)) continue;
      Expr& rows = rows_[makers.emplace_back(initial->def)];
      // Of no fixed size, so that it is always a buffer.
      ir::Type type = rows.type();
      type.dims[0] = nullptr;
      params.push_back(rows = loop.carry(rows, type, ir::Role::kOutput));
    }
    const Exprs results = finish(loop, original, params, [&] {
      Exprs next = copy_region(original.regions[1]);
      for (const Instr* maker : makers) next.push_back(rows_[maker]);
      return next;
    });
    for (size_t i = 0; i < makers.size(); ++i) rows_[makers[i]] = results[original.results.size() + i];
  }

  absl::flat_hash_map<const Instr*, PlainList> lists_;
  /// The tensor that stands for each list so far, by its maker.
  absl::flat_hash_map<const Instr*, Expr> rows_;
};

}  // namespace

void flatten_plain_lists(std::unique_ptr<ir::Program>& program) {
  const std::vector<int> uses = count_uses(*program);
  if (ir::rewrite<Flattener>(program, [&](const Instr& instr) { return plain_list(instr, uses).has_value(); }))
    eliminate_dead_code(*program);
}

}  // namespace eddyflow::passes
