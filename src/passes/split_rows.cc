// A loop over a batch becomes, in outline:
//
//     for each block of rows, on any thread:
//       the whole loop, on those rows
//
// Rows lie first in every tensor, so a block's strides are those of the whole.

#include "base/scoped.h"
#include "base/settings.h"
#include "ir/arithmetic.h"
#include "ir/copier.h"
#include "ir/layout.h"
#include "passes/passes.h"
#include "passes/row_blocks.h"

namespace eddyflow::passes {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Exprs;
using ir::Instr;
using ir::Op;
using ir::Role;
using ir::Value;

class RowSplitter final : public ir::Copier {
 public:
  using Copier::Copier;

  void copy(const Instr& instr) override {
    if (blocks_ != nullptr) return copy_block(instr);
    const RowBlocks blocks(instr, settings().threads);
    // The iterations of an independent loop have the threads already.
    const Scoped taken(threads_taken_, threads_taken_ || instr.independent);
    blocks.count() > 0 && !threads_taken_ ? split(instr, blocks) : Copier::copy(instr);
  }

  ir::Type type_like(const Value* value) override {
    ir::Type type = Copier::type_like(value);
    if (blocks_ != nullptr && blocks_->is_cut(value)) type.dims[leading_axis(type)] = rows_of(value).value();
    return type;
  }

 private:
  Expr rows_of(const Value* value) {
    return builder.index(*value->type.dims[leading_axis(value->type)]->known() / blocks_->count());
  }

  /// This block's rows of any value.
  Expr part(const Value* value) {
    if (blocks_->is_cut(value)) return find(value);
    const ir::Window rows =
        ir::Window::whole(find(value)).narrow(leading_axis(value->type), block_ * rows_of(value), rows_of(value));
    const bool is_empty = !value->is_constant() && value->def->op == Op::kEmpty;
    return is_empty ? empty(builder, value->type.dtype, rows.dims()) : view(find(value), rows);
  }

  Exprs parts_for(const ir::Values& values, const ir::Values& targets) {
    Exprs parts;
    for (size_t i = 0; i < targets.size(); ++i)
      parts.push_back(blocks_->is_cut(targets[i]) ? part(values[i]) : find(values[i]));
    return parts;
  }

  Exprs region_for(const ir::Region& region, const ir::Values& targets) {
    copy_region(region);
    return parts_for(region.yields, targets);
  }

  void copy_loop_block(const Instr& original, const Exprs& initial) {
    ir::Loop loop(builder);
    finish(loop, original, carry(loop, original, initial),
           [&] { return region_for(original.regions[1], original.params); });
  }

  void copy_branch_block(const Instr& original) {
    ir::Branch branch(find(original.operands[0]), original.rare_else);
    std::array<Exprs, 2> yields;
    for (int i = 0; i < 2; ++i) {
      const Builder::Inside inside(builder, branch.arm(i));
      yields[i] = region_for(original.regions[i], original.results);
    }
    join(branch, original.results, yields);
    branch.finish();
  }

  void copy_block(const Instr& instr) {
    if (instr.op == Op::kLoop) return copy_loop_block(instr, parts_for(instr.operands, instr.params));
    if (instr.op == Op::kIf) return copy_branch_block(instr);
    const bool is_output = instr.op == Op::kUpdate && instr.operands[0]->role == Role::kOutput;
    if (!is_output && (instr.results.empty() || !blocks_->is_cut(instr.result()))) return Copier::copy(instr);
    Exprs operands = find(instr.operands);
    for (size_t i = 0; i < operands.size(); ++i) {
      const bool is_whole = (i == 0 && (is_output || instr.op == Op::kGather)) ||
                            (i == 1 && instr.op == Op::kProduct && leading_axis(instr.result()->type) == 1);
      if (!is_whole && instr.operands[i]->type.rank() > 0) operands[i] = part(instr.operands[i]);
    }
    if (is_output)
      operands[2] =
          operands[2] + block_ * rows_of(instr.operands[1]) * operands[3 + leading_axis(instr.operands[1]->type)];
    bind(instr.result(), builder.pure({.op = instr.op,
                                       .fn = instr.fn,
                                       .narrows = instr.narrows,
                                       .axis = instr.axis,
                                       .operands = values_of(operands)},
                                      type_like(instr.result())));
  }

  /// What the blocks leave their results in. Of no fixed size, so that it is always a buffer.
  Expr carry_results(ir::Loop& loop, const Value* param) {
    Exprs dims{builder.index(blocks_->count())};
    for (Value* dim : param->role == Role::kOutput ? ir::Values() : type_like(param).dims)
      dims.emplace_back(builder, dim);
    const Expr initial = param->role == Role::kOutput ? find(param->def->operands[param->index])
                                                      : empty(builder, param->type.dtype, dims);
    ir::Type type = initial.type();
    type.dims[0] = nullptr;
    return loop.carry(initial, type, Role::kOutput);
  }

  void split(const Instr& original, const RowBlocks& blocks) {
    const Scoped splitting(blocks_, &blocks);
    ir::Loop loop(builder);
    loop.declare_independent();
    Exprs params;
    for (const Value* param : original.params) params.push_back(carry_results(loop, param));
    block_ = params.emplace_back(loop.carry(builder.index(0), {.dtype = int64}, Role::kCounter));
    const Expr limit = params.emplace_back(loop.carry(builder.index(blocks.count()), {.dtype = int64}, Role::kLimit));
    const auto body = [&] {
      Exprs initial = parts_for(original.operands, original.params);
      for (const Value* param : original.params) {
        if (param->role == Role::kOutput) initial[param->index] = params[param->index];
      }
      copy_loop_block(original, initial);
      Exprs next = find(original.results);
      for (size_t i = 0; i < next.size(); ++i) {
        next[i] = original.params[i]->role == Role::kOutput
                      ? reshape(next[i], params[i].dims())
                      : update(params[i], ir::Window::whole(params[i]).pick(0, block_), next[i]);
      }
      next.insert(next.end(), {block_ + 1, limit});
      return next;
    };
    const Exprs results = loop.build(params, [&] { return block_ < limit; }, body);
    for (const Value* result : original.results) {
      const Expr all = results[result->index];
      const bool is_whole = result->role == Role::kOutput || blocks.is_cut(result);
      bind(result, is_whole ? reshape(all, find(result->type.dims))
                            : view(all, ir::Window::whole(all).pick(0, builder.index(0))));
    }
  }

  const RowBlocks* blocks_ = nullptr;
  Expr block_;
  bool threads_taken_ = false;
};

}  // namespace

void split_rows(std::unique_ptr<ir::Program>& program) {
  if (ir::rewrite<RowSplitter>(program,
                               [](const Instr& instr) { return RowBlocks(instr, settings().threads).count() > 0; }))
    eliminate_dead_code(*program);
}

}  // namespace eddyflow::passes
