// `sum = product(a, b, sum)` in a loop becomes, in outline:
//
//     append `a` and `b` to what is pending
//     if another iteration would not fit: sum = product(pending a, pending b, sum)
//
// and the same once more after the loop. The FMAs of each output come in the order that they did.

#include "ir/arithmetic.h"
#include "ir/contraction.h"
#include "ir/copier.h"
#include "ir/layout.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Instr;
using ir::Op;
using ir::Value;

// Deep enough that a tile's sums are seldom loaded and stored, and shallow enough to stay in the cache.
constexpr int64_t kDepth = 128;
// A smaller sum is in the first-level cache anyway, and a narrower one is no larger than its operands.
constexpr int64_t kMinElements = 4096;
constexpr int64_t kMinSide = 16;

/// The products, in order, that are all that a loop does with this parameter. None if batching would not pay.
std::vector<const Instr*> products_onto(const Instr& loop, const Value* param, const std::vector<int>& uses) {
  std::vector<const Instr*> products;
  const Value* value = loop.regions[1].yields[param->index];
  while (value != param) {
    const Instr* def = value->def;
    if (uses[value->id] != 1 || value->depth != param->depth) return {};
    if (def->op != Op::kReshape && (def->op != Op::kProduct || def->operands.size() < 3)) return {};
    if (def->op == Op::kProduct) products.insert(products.begin(), def);
    value = def->operands.back();
  }
  const auto suits = [&](const Instr* product) {
    const ir::Values& dims = product->result()->type.dims;
    const Value* depth = product->operands[0]->type.dims[2];
    return dims == products[0]->result()->type.dims && dims[0]->known() == 1 && dims[1]->known() >= kMinSide &&
           dims[2]->known() >= kMinSide && is_invariant(depth, loop) &&
           depth->known().value_or(1) * std::ssize(products) <= kDepth / 2;
  };
  const bool pays =
      uses[param->id] == 1 && param->type.static_size() >= kMinElements && std::ranges::all_of(products, suits);
  return pays ? products : std::vector<const Instr*>();
}

class Batcher final : public ir::Copier {
 public:
  explicit Batcher(const ir::Program& source) : Copier(source), uses_(count_uses(source)) {}

  void copy(const Instr& instr) override {
    if (instr.op != Op::kLoop) return Copier::copy(instr);
    ir::Loop loop(builder, instr.spares_memory);
    Exprs params = carry(loop, instr, find(instr.operands));
    std::vector<Batch> batches;
    for (const Value* param : instr.params) {
      Batch batch{products_onto(instr, param, uses_), param->index, params.size(), builder.index(0)};
      if (batch.products.empty()) continue;
      for (const Instr* product : batch.products) batch.step = batch.step + find(product->operands[0]->type.dims[2]);
      for (const int axis : {1, 2}) {
        const Expr side = find(batch.products[0]->result()->type.dims[axis]);
        const Expr pending = empty(builder, param->type.dtype, {builder.index(1), max(batch.step, kDepth), side});
        params.push_back(loop.carry(pending, pending.type()));
      }
      params.push_back(loop.carry(builder.index(0), {.dtype = int64}));
      batches.push_back(std::move(batch));
    }
    const Exprs results = finish(loop, instr, params, [&] {
      Exprs next = copy_region(instr.regions[1]);
      next.insert(next.end(), params.begin() + next.size(), params.end());
      for (const Batch& batch : batches) {
        next[batch.sum] = params[batch.sum];
        append(batch, next);
      }
      return next;
    });
    for (const Batch& batch : batches) bind(instr.results[batch.sum], flush(batch, results));
  }

 private:
  struct Batch {
    std::vector<const Instr*> products;
    /// Among the loop's values: the sum, and the first of its pending left sides, right sides and their depth.
    int sum;
    size_t pending;
    /// The depth that an iteration adds.
    Expr step;
  };

  Expr flush(const Batch& batch, const Exprs& state) {
    const auto filled = [&](int side) {
      return slice(state[batch.pending + side], 1, builder.index(0), state[batch.pending + 2]);
    };
    return reshape(chained_product(swap_last_axes(filled(0)), filled(1), state[batch.sum]), state[batch.sum].dims());
  }

  void append(const Batch& batch, Exprs& state) {
    Expr& depth = state[batch.pending + 2];
    for (const Instr* product : batch.products) {
      const std::array sides{swap_last_axes(find(product->operands[0])), find(product->operands[1])};
      for (int side = 0; side < 2; ++side) {
        Expr& pending = state[batch.pending + side];
        pending = update(pending, ir::Window::whole(pending).narrow(1, depth, sides[side].dim(1)), sides[side]);
      }
      depth = depth + sides[0].dim(1);
    }
    const Expr fits = depth + batch.step <= state[batch.pending].dim(1);
    state[batch.sum] =
        ir::choose(fits, [&] { return state[batch.sum]; }, [&] { return flush(batch, state); }, /*rare_else=*/true);
    depth = select(fits, depth, builder.index(0));
  }

  std::vector<int> uses_;
};

}  // namespace

void batch_accumulations(std::unique_ptr<ir::Program>& program) {
  const std::vector<int> uses = count_uses(*program);
  const auto accumulates = [&](const Instr& instr) {
    return std::ranges::any_of(instr.params,
                               [&](const Value* param) { return !products_onto(instr, param, uses).empty(); });
  };
  if (ir::rewrite<Batcher>(program, accumulates)) eliminate_dead_code(*program);
}

}  // namespace eddyflow::passes
