#include "passes/row_blocks.h"

#include "ir/uses.h"
#include "passes/work.h"

namespace eddyflow::passes {
namespace {

using ir::Instr;
using ir::Op;
using ir::Role;
using ir::Value;

// For each block and iteration. Less is mostly the loop's own overhead, which every block repeats.
constexpr double kMinWork = 2048;
// Threads share a larger step well as it is, and each need read only a part of its weights.
constexpr double kMaxStepWork = 1 << 23;
constexpr double kMaxRepeatedShare = 0.25;

int64_t leading_size(const Value* value) {
  const int axis = leading_axis(value->type);
  return value->type.static_size() > 0 && axis < value->type.rank() ? *value->type.dims[axis]->known() : 1;
}

}  // namespace

int leading_axis(const ir::Type& type) {
  return static_cast<int>(std::ranges::find_if(type.dims, [](const Value* dim) { return dim->known() != 1; }) -
                          type.dims.begin());
}

RowBlocks::RowBlocks(const Instr& loop, int threads) : loop_(loop) {
  if (loop.op != Op::kLoop || loop.params.empty() || loop.independent) return;
  const int64_t rows =
      leading_size(std::ranges::max(loop.params, {}, [](const Value* param) { return param->type.static_size(); }));
  const double work = likely_work(loop.regions[1]);
  for (count_ = std::min<int64_t>(threads, static_cast<int64_t>(std::min(work / kMinWork, 1e6)));
       count_ > 1 && rows % count_ != 0;)
    --count_;
  if (count_ < 2 || 2 * count_ < threads) {
    count_ = 0;
    return;
  }
  for (const Value* param : loop.params) {
    if (leading_size(param) == rows) cut(param);
  }
  for (size_t before = 0; count_ > 0 && std::exchange(before, cut_.size()) != cut_.size();) visit(loop);

  double repeated = 0;
  bool mixes = false;
  bool small = true;
  for_each_instr(loop.regions[1], [&](const Instr& instr) {
    if (!instr.regions.empty() || instr.results.empty()) return;
    small &= likely_work(instr) <= kMaxStepWork;
    if (!is_cut(instr.result()) && instr.op != Op::kUpdate) repeated += likely_work(instr);
    // A loop of elementwise steps alone is better off interchanged.
    mixes |= instr.op >= Op::kUpdate || (instr.op == Op::kView && is_cut(instr.operands[0]));
  });
  const auto is_plain = [](const Value* param) {
    return param->role == Role::kOutput || param->type.static_size() > 0;
  };
  if (!mixes || !small || repeated > kMaxRepeatedShare * work || !std::ranges::all_of(loop.params, is_plain))
    count_ = 0;
}

bool RowBlocks::divides(const Value* value) const { return count_ > 0 && leading_size(value) % count_ == 0; }

void RowBlocks::cut(const Value* value) { divides(value) ? void(cut_.insert(value)) : void(count_ = 0); }

void RowBlocks::visit(const Instr& instr) {
  if (!instr.regions.empty()) return visit_regions(instr);
  const bool has_state = instr.op == Op::kCall &&
                         (instr.effect != ir::Effect::kNone ||
                          std::ranges::any_of(instr.operands, [](const Value* x) { return is_handle(x->type.dtype); }));
  const bool reads_rows = std::ranges::any_of(instr.operands, [&](const Value* operand) { return is_cut(operand); });
  if (instr.op == Op::kUpdate && instr.operands[0]->role == Role::kOutput) {
    if (!is_cut(instr.operands[1]) || instr.operands[0]->def != &loop_) count_ = 0;
  } else if (has_state || (reads_rows && !keeps_to_its_rows(instr))) {
    count_ = 0;
  } else if (reads_rows) {
    cut(instr.result());
  }
}

void RowBlocks::visit_regions(const Instr& instr) {
  if (instr.independent) count_ = 0;
  for (const ir::Region& region : instr.regions) {
    for (const Instr* inner : region.instrs) visit(*inner);
  }
  for (const Value* result : instr.results) {
    const size_t i = result->index;
    const bool is_loop = instr.op == Op::kLoop;
    if (!is_cut(instr.regions[1].yields[i]) && !is_cut(is_loop ? instr.operands[i] : instr.regions[0].yields[i]) &&
        !(is_loop && is_cut(instr.params[i])))
      continue;
    cut(result);
    if (is_loop) cut(instr.params[i]);
  }
}

bool RowBlocks::keeps_to_its_rows(const Instr& instr) const {
  const ir::Values& operands = instr.operands;
  switch (instr.op) {
    case Op::kMap:
    case Op::kReshape: return true;
    case Op::kGather: return !is_cut(operands[0]);
    case Op::kReduce:
    case Op::kLocate: return instr.axis > leading_axis(operands[0]->type);
    case Op::kProduct:
      return leading_axis(instr.result()->type) == 0 ||
             (leading_axis(instr.result()->type) == 1 && !is_cut(operands[1]));
    case Op::kView: return stays_in_block(operands[0], instr.result(), std::span(operands).subspan(1));
    case Op::kUpdate: return stays_in_block(operands[0], operands[1], std::span(operands).subspan(2));
    default: return false;
  }
}

/// Whether each block of `part` lies within the same block of `base`, and in the same way.
bool RowBlocks::stays_in_block(const Value* base, const Value* part, std::span<Value* const> offset_and_strides) const {
  if (!divides(base) || !divides(part)) return false;
  if (!std::ranges::all_of(offset_and_strides, [](const Value* number) { return number->known() >= 0; })) return false;
  const int64_t block = *base->type.static_size() / count_;
  const int leading = leading_axis(part->type);
  int64_t last = *offset_and_strides[0]->known();
  for (int axis = leading; axis < part->type.rank(); ++axis) {
    const int64_t size = *part->type.dims[axis]->known() / (axis == leading ? count_ : 1);
    const int64_t stride = *offset_and_strides[axis + 1]->known();
    if (axis == leading && size * stride != block) return false;
    last += (size - 1) * stride;
  }
  return last < block;
}

}  // namespace eddyflow::passes
