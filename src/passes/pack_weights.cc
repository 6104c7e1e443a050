#include "ir/arithmetic.h"
#include "ir/copier.h"
#include "ir/layout.h"
#include "kernels/product.h"
#include "passes/passes.h"

namespace eddyflow::passes {
namespace {

using ir::Expr;
using ir::Instr;
using ir::Op;
using ir::Value;

// A smaller matrix is read from the first-level cache however it lies, and a larger one is not worth its copy's memory.
constexpr int64_t kMinElements = 512;
constexpr int64_t kMaxElements = int64_t{1} << 24;

/// A matrix times a vector fills its vectors only as the transposed product, which has the same bytes.
bool is_transposed(const Instr& product) { return product.result()->type.dims[2]->known() == 1; }

/// The operand of a product that is worth packing before `loop`, or null.
const Value* weights_of(const Instr& product, const Instr& loop) {
  if (product.op != Op::kProduct || product.result()->type.dims[0]->known() != 1) return nullptr;
  const Value* weights = product.operands[is_transposed(product) ? 0 : 1];
  const int64_t size = weights->type.static_size().value_or(0);
  return !loop.params.empty() && is_invariant(weights, loop) && size >= kMinElements && size <= kMaxElements ? weights
                                                                                                             : nullptr;
}

/// The matrix as [panels, depth, width], with zeros after its last column.
Expr pack(Expr matrix, bool transposed, int64_t width) {
  const int64_t depth = matrix.dim(transposed ? 2 : 1).known().value_or(0);
  const int64_t columns = matrix.dim(transposed ? 1 : 2).known().value_or(0);
  const ir::Type type = matrix.builder().type_of(matrix.dtype(), {(columns + width - 1) / width, depth, width});
  return matrix.builder().call("pack", ir::Effect::kNone, {matrix}, {type}, [=](Call& call) {
    const ArrayView from = call.view(0);
    kernels::pack_panels({from.bytes, transposed ? 1 : columns, transposed ? depth : 1}, depth, columns, width,
                         size_of(from.dtype), call.allocate(0).bytes);
  })[0];
}

class Packer final : public ir::Copier {
 public:
  using Copier::Copier;

  void copy(const Instr& instr) override {
    if (instr.op == Op::kLoop) return copy_loop_packed(instr);
    const auto found = packed_.find(&instr);
    if (found == packed_.end()) return Copier::copy(instr);
    const Expr one = builder.index(1);
    const ir::Exprs dims = find(instr.result()->type.dims);
    const bool transposed = is_transposed(instr);
    const ir::Exprs own = transposed ? ir::Exprs{one, one, dims[1]} : dims;
    const Expr left = find(instr.operands[transposed ? 1 : 0]);
    ir::Values operands{(transposed ? reshape(left, {one, one, left.dim(1)}) : left).value(), found->second.value()};
    if (instr.operands.size() > 2) operands.push_back(reshape(find(instr.operands[2]), own).value());
    const Expr product = builder.pure({.op = Op::kProduct, .packed = true, .operands = std::move(operands)},
                                      {.dtype = left.dtype(), .dims = values_of(own)});
    bind(instr.result(), reshape(product, dims));
  }

 private:
  void copy_loop_packed(const Instr& loop) {
    absl::flat_hash_map<std::tuple<const Value*, bool, int64_t>, Expr> made;
    for_each_common_instr(loop.regions[1], [&](const Instr& product) {
      const Value* weights = weights_of(product, loop);
      if (weights == nullptr || packed_.contains(&product)) return;
      const bool transposed = is_transposed(product);
      const auto rows = transposed ? 1 : product.result()->type.dims[1]->known();
      const int64_t width =
          kernels::panel_width(weights->type.dtype, rows, weights->type.dims[transposed ? 1 : 2]->known().value_or(0));
      Expr& panels = made[{weights, transposed, width}];
      packed_[&product] = panels = panels ? panels : pack(find(weights), transposed, width);
    });
    Copier::copy(loop);
  }

  absl::flat_hash_map<const Instr*, Expr> packed_;
};

}  // namespace

void pack_weights(std::unique_ptr<ir::Program>& program) {
  const auto has_weights = [](const Instr& loop) {
    bool any = false;
    if (loop.op == Op::kLoop)
      for_each_instr(loop.regions[1], [&](const Instr& instr) { any |= weights_of(instr, loop) != nullptr; });
    return any;
  };
  if (ir::rewrite<Packer>(program, has_weights)) eliminate_dead_code(*program);
}

}  // namespace eddyflow::passes
