// A loop variable that grows along an inner axis, as the keys and values of attention do, is kept as
// [outer, capacity, inner], and read through views. If a product reads it transposed, it is kept transposed.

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

// Odd, so that the rows of a transposed store do not all meet in a few sets of the cache.
constexpr int64_t kSpareLength = 17;

/// The concat that appends to this parameter, if that is its only use. Else null.
const Value* appended_to(const Instr& loop, const Value* param, const std::vector<int>& uses) {
  const Value* next = loop.regions[1].yields[param->index];
  const ir::Values parts = ir::parts_of_concat(next);
  if (parts.size() < 2 || parts[0] != param || uses[param->id] != 1 || next->depth != param->depth) return nullptr;
  for (int axis = 0; axis < param->type.rank(); ++axis) {
    if (is_invariant(param->type.dims[axis], loop) == (axis == next->def->axis)) return nullptr;
  }
  return next;
}

/// The sizes before an axis, along it, and after it.
Exprs around(const Exprs& dims, int axis) {
  ir::Builder& builder = dims[0].builder();
  return {product(builder, std::span(dims).first(axis)), dims[axis],
          product(builder, std::span(dims).subspan(axis + 1))};
}

class Store {
 public:
  Store() = default;
  Store(Expr elements, int axis, bool transposed) : elements(elements), axis_(axis), transposed_(transposed) {}

  /// Holds `x`, with room to grow.
  static Store of(Expr x, int axis, bool transposed) {
    const Exprs dims = around(x.dims(), axis);
    Store store({}, axis, transposed);
    store.refill(reshape(x, dims), dims[1]);
    return store;
  }

  Expr elements;

  /// The type of a store of any capacity.
  ir::Type type() const {
    ir::Type type = elements.type();
    type.dims[along()] = nullptr;
    return type;
  }

  /// As [outer, length, inner].
  Expr batch(Expr length) const { return view(elements, window(elements.builder().index(0), length)); }

  Expr tensor(const Exprs& dims) const {
    ir::Builder& builder = elements.builder();
    ir::Window whole{Exprs(3, builder.index(0)), {}};
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      const int end = axis < axis_ ? axis_ : axis == axis_ ? axis + 1 : static_cast<int>(dims.size());
      whole.axes.push_back({dims[axis],
                            axis < axis_    ? 0
                            : axis == axis_ ? along()
                                            : 3 - along(),
                            product(builder, std::span(dims).subspan(axis + 1, end - axis - 1))});
    }
    return view(elements, whole);
  }

  void append(Expr length, const Exprs& parts, Expr total) {
    const auto grown = [&] {
      Store larger = *this;
      larger.refill(batch(length), total);
      return larger.elements;
    };
    elements = ir::choose(total <= elements.dim(along()), [&] { return elements; }, grown, /*rare_else=*/true);
    for (const Expr& part : parts) {
      const ir::Window place = window(length, part.dim(axis_));
      elements = update(elements, place, reshape(part, place.dims()));
      length = length + part.dim(axis_);
    }
  }

 private:
  int along() const { return transposed_ ? 2 : 1; }

  ir::Window window(Expr start, Expr length) const {
    ir::Window part = ir::Window::whole(elements).narrow(along(), start, length);
    if (transposed_) std::swap(part.axes[1], part.axes[2]);
    return part;
  }

  void refill(Expr contents, Expr length) {
    Exprs dims{contents.dim(0), length * 2 + kSpareLength, contents.dim(2)};
    if (transposed_) std::swap(dims[1], dims[2]);
    elements = empty(contents.builder(), contents.dtype(), dims);
    elements = update(elements, window(contents.builder().index(0), contents.dim(1)), contents);
  }

  int axis_ = 0;
  bool transposed_ = false;
};

/// The tensor that a product's operand is a transposed view of, or null.
const Value* transposed_source(const Value* operand) {
  const Instr* view = operand->def;
  if (view == nullptr || view->op != Op::kView || view->narrows || view->operands[1]->known() != 0) return nullptr;
  return view->operands[3]->known() == 1 && view->operands[4] == operand->type.dims[1] ? view->operands[0] : nullptr;
}

class Grower final : public ir::Copier {
 public:
  explicit Grower(const ir::Program& source) : Copier(source), uses_(count_uses(source)) {}

  void copy(const Instr& instr) override {
    if (instr.op == Op::kLoop) return copy_growing(instr);
    if (instr.op == Op::kProduct) {
      const Expr sums = instr.operands.size() > 2 ? find(instr.operands[2]) : Expr();
      return bind(instr.result(), chained_product(operand(instr.operands[0]), operand(instr.operands[1]), sums));
    }
    const auto found = instr.joins ? stores_.find(instr.result()) : stores_.end();
    if (found == stores_.end()) return Copier::copy(instr);
    const Exprs parts = find(ir::parts_of_concat(instr.result()));
    const Exprs dims = find(instr.result()->type.dims);
    found->second.append(parts[0].dim(instr.axis), {parts.begin() + 1, parts.end()}, dims[instr.axis]);
    bind(instr.result(), found->second.tensor(dims));
  }

 private:
  /// Reads a store where it lies, if the operand is all of it as a batch of matrices.
  Expr operand(const Value* value) {
    const Value* transposed = transposed_source(value);
    const auto found = stores_.find(transposed != nullptr ? transposed : unshaped(value));
    if (found == stores_.end()) return find(value);
    const Exprs dims = around(find(found->first->type.dims), found->first->def->axis);
    const Expr batch = found->second.batch(dims[1]);
    const Expr read = transposed != nullptr ? swap_last_axes(batch) : batch;
    const bool steps_by_matrices =
        transposed == nullptr || dims[0].known() == 1 || find(value->def->operands[2]).is(dims[2] * dims[1]);
    return read.type() == find(value).type() && steps_by_matrices ? read : find(value);
  }

  void copy_growing(const Instr& original) {
    ir::Loop loop(builder, original.spares_memory);
    Exprs params = carry(loop, original, find(original.operands));
    std::vector<std::pair<const Value*, const Value*>> growing;
    for (const Value* param : original.params) {
      const Value* next = appended_to(original, param, uses_);
      if (next == nullptr) continue;
      const bool transposed = std::ranges::any_of(original.regions[1].instrs, [&](const Instr* instr) {
        return instr->op == Op::kProduct && transposed_source(instr->operands[1]) == next;
      });
      Store store = Store::of(find(original.operands[param->index]), next->def->axis, transposed);
      params.push_back(store.elements = loop.carry(store.elements, store.type()));
      stores_[next] = store;
      growing.emplace_back(original.results[param->index], next);
    }
    const Exprs results = finish(loop, original, params, [&] {
      Exprs all = copy_region(original.regions[1]);
      for (const auto& [result, next] : growing) all.push_back(stores_[next].elements);
      return all;
    });
    for (size_t i = original.results.size(); const auto& [result, next] : growing) {
      Store store = stores_.extract(next).mapped();
      store.elements = results[i++];
      bind(result, store.tensor(find(result->type.dims)));
    }
  }

  std::vector<int> uses_;
  /// By the concat that appends to each.
  absl::flat_hash_map<const Value*, Store> stores_;
};

}  // namespace

void grow_in_place(std::unique_ptr<ir::Program>& program) {
  const std::vector<int> uses = count_uses(*program);
  const auto grows = [&](const Instr& instr) {
    return std::ranges::any_of(instr.params,
                               [&](const Value* param) { return appended_to(instr, param, uses) != nullptr; });
  };
  if (ir::rewrite<Grower>(program, grows)) eliminate_dead_code(*program);
}

}  // namespace eddyflow::passes
