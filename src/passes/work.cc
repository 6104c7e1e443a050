#include "passes/work.h"

namespace eddyflow::passes {
namespace {

using ir::Op;

constexpr int64_t kLikelyDimension = 32;
constexpr double kLikelyIterations = 64;
// A scalar takes as long as a vector.
constexpr double kScalarWork = 16;
constexpr double kCallWork = 1024;

}  // namespace

double likely_size(const ir::Values& dims) {
  double size = 1;
  for (const ir::Value* dim : dims) size *= static_cast<double>(dim->known().value_or(kLikelyDimension));
  return size;
}

double likely_work(const ir::Region& region) {
  double sum = 0;
  for (const ir::Instr* instr : region.instrs) sum += likely_work(*instr);
  return sum;
}

double likely_work(const ir::Instr& instr) {
  const auto size = [](const ir::Value* value) { return std::max(kScalarWork, likely_size(value->type.dims)); };
  switch (instr.op) {
    case Op::kMap: return size(instr.result()) * cost_of(instr.fn);
    case Op::kGather: return size(instr.result()) * kScalarWork;
    case Op::kUpdate: return size(instr.operands[1]);
    case Op::kReduce:
    case Op::kLocate: return size(instr.operands[0]);
    case Op::kProduct:
      return size(instr.result()) *
             likely_size({instr.kernel ? instr.kernel->dims[2] : instr.operands[0]->type.dims[2]});
    case Op::kKernel: return likely_size(instr.kernel->dims) * cost_of(instr.kernel->terms);
    case Op::kCall: return kCallWork;
    case Op::kIf: return std::max(likely_work(instr.regions[0]), instr.rare_else ? 0 : likely_work(instr.regions[1]));
    case Op::kLoop: return kLikelyIterations * (likely_work(instr.regions[0]) + likely_work(instr.regions[1]));
    default: return 0;
  }
}

}  // namespace eddyflow::passes
