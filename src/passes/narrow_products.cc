#include "ir/contraction.h"
#include "ir/copier.h"
#include "ir/layout.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Expr;
using ir::Instr;
using ir::Op;
using ir::Value;

/// Whether a view is every row of one product, with a fixed range of its columns.
bool takes_columns(const Instr& view) {
  const Instr* product = view.op == Op::kView ? view.operands[0]->def : nullptr;
  if (product == nullptr || product->op != Op::kProduct || product->operands.size() > 2 ||
      view.result()->type.rank() != 2)
    return false;
  const ir::Values& whole = product->result()->type.dims;
  const ir::Values& part = view.result()->type.dims;
  const auto start = view.operands[1]->known();
  const auto width = part[1]->known();
  const auto columns = whole[2]->known();
  return start && width && columns && *width > 1 && *start >= 0 && *start + *width <= *columns &&
         whole[0]->known() == 1 && part[0] == whole[1] && (part[0]->known() == 1 || view.operands[2] == whole[2]) &&
         view.operands[3]->known() == 1;
}

class Narrower final : public ir::Copier {
 public:
  explicit Narrower(const ir::Program& source) : Copier(source), uses_(count_uses(source)) {}

  void copy(const Instr& instr) override {
    const Value* whole = takes_columns(instr) ? instr.operands[0] : nullptr;
    if (whole == nullptr || uses_[whole->id] > 1 || whole->depth != instr.result()->depth) return Copier::copy(instr);
    const Expr a = find(whole->def->operands[0]);
    const Expr b = find(whole->def->operands[1]);
    const ir::Exprs dims = find(instr.result()->type.dims);
    const Expr product = chained_product(a, slice(b, 2, find(instr.operands[1]), dims[1]));
    bind(instr.result(), reshape(product, dims));
  }

 private:
  std::vector<int> uses_;
};

}  // namespace

void narrow_products(std::unique_ptr<ir::Program>& program) {
  const std::vector<int> uses = count_uses(*program);
  const auto narrows = [&](const Instr& instr) { return takes_columns(instr) && uses[instr.operands[0]->id] == 1; };
  if (ir::rewrite<Narrower>(program, narrows)) eliminate_dead_code(*program);
}

}  // namespace eddyflow::passes
