#include <absl/container/flat_hash_map.h>

#include <ranges>

#include "ir/uses.h"
#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Access;
using ir::Instr;
using ir::Layout;
using ir::Op;
using ir::Region;
using ir::Value;

bool is(const Value* value, Op op) { return value->def != nullptr && value->def->op == op && value->type.rank() > 0; }

bool is_uniform(std::span<Value* const> strides) {
  return std::ranges::all_of(strides, [](const Value* stride) { return stride->known() == 0; });
}

/// Whether a kernel does this instruction's work. Scalars need none.
bool needs_kernel(const Instr& instr) {
  if (instr.op == Op::kMap || instr.op == Op::kView) return instr.result()->type.rank() > 0;
  return instr.op >= Op::kUpdate && instr.op <= Op::kProduct;
}

/// The operand that a kernel's result starts out as, or null.
Value* base_of(const Instr& instr) {
  if (instr.op == Op::kProduct) return instr.operands.size() > 2 ? instr.operands[2] : nullptr;
  return instr.op == Op::kUpdate ? instr.operands[0] : nullptr;
}

class Fuser {
 public:
  explicit Fuser(ir::Program& program)
      : zero_(program.new_value({.dtype = int64}, nullptr)), facts_(program.values.size()) {
    survey(program.body);
    const std::vector<Facts> surveyed = facts_;
    group(program.body);
    // A map that is stored anyway is read flat, however it was computed, which lets more pass a reshape.
    if (pin_stored_maps(program.body, surveyed)) group(program.body);
    // Kernels are all built before any replaces its instruction, as they read each other's.
    for_each_instr(program.body, [&](Instr& instr) {
      if (needs_kernel(instr) && !facts(instr.result()).absorbed) instr.kernel = build(instr);
    });
    for_each_instr(program.body, [&](Instr& instr) {
      if (!instr.kernel) return;
      Value* base = base_of(instr);
      instr.operands.assign(base == nullptr ? 0 : 1, base);
      if (instr.op != Op::kProduct) instr.op = Op::kKernel;
    });
  }

 private:
  struct Facts {
    const Region* region = nullptr;
    /// Counts the writes to variables before the definition.
    int epoch = 0;
    /// May be changed in place, which a late read would turn into a copy.
    bool overwritten = false;
    /// Computed without strides, so under any shape of its size.
    bool flat = true;
    /// The result of the one kernel that reads it, unless `shared`.
    Value* reader = nullptr;
    bool shared = false;
    bool absorbed = false;
    int fused_maps = 1;
  };

  Facts& facts(const Value* value) { return facts_[value->id]; }

  void survey(const Region& region) {
    for (const Instr* instr : region.instrs) {
      epoch_ += instr->effect == ir::Effect::kWrites ? 1 : 0;
      for (const Region& inner : instr->regions) survey(inner);
      for (const Value* result : instr->results) {
        facts(result).region = &region;
        facts(result).epoch = epoch_;
      }
      for_each_overwritten(*instr, [&](const Value* base) { facts(base).overwritten = true; });
      if (instr->op == Op::kView) {
        facts(instr->result()).flat = is_uniform(std::span(instr->operands).subspan(2));
      } else if (instr->op == Op::kGather) {
        facts(instr->result()).flat = facts(instr->operands[1]).flat;
      } else if (instr->op == Op::kMap) {
        facts(instr->result()).flat =
            std::ranges::all_of(instr->operands, [&](const Value* x) { return facts(x).flat; });
      }
    }
  }

  /// Goes back to the facts of the survey, but with those maps flat that stay stored. False if there are none.
  bool pin_stored_maps(const Region& body, const std::vector<Facts>& surveyed) {
    const std::vector<Facts> grouped = std::exchange(facts_, surveyed);
    bool any = false;
    for_each_instr(body, [&](const Instr& instr) {
      if (instr.op != Op::kMap && instr.op != Op::kGather) return;
      Facts& own = facts(instr.result());
      own.flat = std::ranges::all_of(std::span(instr.operands).subspan(instr.op == Op::kGather ? 1 : 0),
                                     [&](const Value* x) { return facts(x).flat; });
      if (own.flat || !grouped[instr.result()->id].shared) return;
      any = own.flat = own.shared = true;
    });
    if (!any) facts_ = grouped;
    return any;
  }

  bool can_absorb(const Instr& instr) {
    if (instr.op != Op::kMap && instr.op != Op::kGather && instr.op != Op::kReshape) return false;
    const Facts& own = facts(instr.result());
    if (own.shared || own.reader == nullptr || instr.result()->type.rank() == 0) return false;
    const Facts& reader = facts(own.reader);
    if (reader.region != own.region) return false;
    if (instr.op == Op::kReshape) return is(instr.operands[0], Op::kMap) && facts(instr.operands[0]).flat;
    if (instr.op == Op::kGather && (own.epoch != reader.epoch || facts(instr.operands[0]).overwritten)) return false;
    return reader.fused_maps < ir::kMaxFusedMaps;
  }

  void group(const Region& region) {
    for (const Value* value : region.yields) facts(value).shared = true;
    for (const Instr* instr : region.instrs | std::views::reverse) {
      for (const Region& inner : instr->regions) group(inner);
      Value* root =
          needs_kernel(*instr) && instr->op != Op::kView && instr->op != Op::kProduct ? instr->result() : nullptr;
      if (can_absorb(*instr)) {
        facts(instr->result()).absorbed = true;
        root = facts(instr->result()).reader;
        facts(root).fused_maps += instr->op == Op::kReshape ? 0 : 1;
      }
      for (const Value* operand : instr->operands) {
        Facts& used = facts(operand);
        used.shared |= root == nullptr || (used.reader != nullptr && used.reader != root);
        used.reader = root;
      }
      if (instr->op == Op::kUpdate || instr->op == Op::kGather) facts(instr->operands[0]).shared = true;
    }
  }

  bool reads_in_place(const Instr& view, const Instr& root) {
    const Facts& own = facts(view.result());
    const Facts& reader = facts(root.result());
    if (&view == &root) return true;
    if (view.narrows)
      return own.region == reader.region && own.epoch == reader.epoch && !facts(view.operands[0]).overwritten;
    // A transpose made before a loop is better copied once than read across the grain each time.
    const int64_t inner_stride = view.operands.back()->known().value_or(2);
    return own.region == reader.region || inner_stride == 0 || inner_stride == 1;
  }

  static Access strided(Value* base, std::span<Value* const> offset_and_strides) {
    const auto strides = offset_and_strides.subspan(1);
    if (is_uniform(strides)) return {base, Layout::kUniform, offset_and_strides[0], {}};
    return {base, Layout::kStrided, offset_and_strides[0], {strides.begin(), strides.end()}};
  }

  Access access(Value* value, const Instr& root) {
    if (is(value, Op::kView) && reads_in_place(*value->def, root)) {
      return strided(value->def->operands[0], std::span(value->def->operands).subspan(1));
    }
    return {.base = is(value, Op::kReshape) ? value->def->operands[0] : value};
  }

  int term(Value* value, const Instr& root, ir::Kernel& kernel) {
    if (const auto found = terms_.find(value); found != terms_.end()) return found->second;
    const bool inside = facts(value).absorbed || value->def == &root;
    if (inside && is(value, Op::kReshape)) return term(value->def->operands[0], root, kernel);
    ir::Term made;
    if (inside && is(value, Op::kMap)) {
      const ir::Values& operands = value->def->operands;
      for (size_t i = 0; i < operands.size(); ++i) made.operands[i] = term(operands[i], root, kernel);
      made.fn = {value->def->fn, operands.back()->type.dtype, value->type.dtype};
    } else {
      made.gathers = inside && is(value, Op::kGather);
      if (made.gathers) made.operands[0] = term(value->def->operands[1], root, kernel);
      made.load = static_cast<int>(kernel.loads.size());
      made.fn.result = value->type.dtype;
      kernel.loads.push_back(made.gathers ? Access{value->def->operands[0], Layout::kUniform, zero_}
                                          : access(value, root));
    }
    kernel.terms.push_back(made);
    return terms_[value] = static_cast<int>(kernel.terms.size()) - 1;
  }

  std::unique_ptr<ir::Kernel> build(const Instr& root) {
    auto kernel = std::make_unique<ir::Kernel>();
    if (root.op == Op::kProduct) {
      kernel->dims = root.operands[0]->type.dims;
      kernel->dims.push_back(root.result()->type.dims[2]);
      kernel->loads = {access(root.operands[0], root), access(root.operands[1], root)};
      return kernel;
    }
    Value* computed = root.result();
    ir::Output& output = kernel->outputs.emplace_back();
    kernel->stores = {{.base = root.result()}};
    if (root.op == Op::kReduce || root.op == Op::kLocate) {
      computed = root.operands[0];
      output = {.reduction = root.fn, .locates = root.op == Op::kLocate};
      kernel->axis = root.axis;
    } else if (root.op == Op::kUpdate) {
      computed = root.operands[1];
      kernel->stores = {strided(root.result(), std::span(root.operands).subspan(2))};
    }
    kernel->dims = computed->type.dims;
    terms_.clear();
    output.term = term(computed, root, *kernel);
    return kernel;
  }

  Value* zero_;
  std::vector<Facts> facts_;
  absl::flat_hash_map<const Value*, int> terms_;
  int epoch_ = 0;
};

}  // namespace

void fuse(ir::Program& program) { const Fuser fuser(program); }

}  // namespace eddyflow::passes
