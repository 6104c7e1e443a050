// Writing slices by index, into variables and into values, and reading them by coordinates.

#include "ops/selection.h"
#include "ops/state.h"

namespace eddyflow::ops {
namespace {

struct Combiner {
  const char* name;
  /// None if the slices replace what is there.
  std::optional<Fn> fn;
};
constexpr std::array<Combiner, 7> kCombiners{{{"Update", std::nullopt},
                                              {"Add", Fn::kAdd},
                                              {"Sub", Fn::kSub},
                                              {"Min", Fn::kMin},
                                              {"Max", Fn::kMax},
                                              {"Mul", Fn::kMul},
                                              {"Div", Fn::kDiv}}};

/// The slices of `table` at the coordinates that input `index` holds.
Selection at_coordinates(const Lowering& l, Expr table, int index) {
  const Expr indices = l.in(index);
  if (indices.rank() > 0 && !indices.dims().back().known()) throw lower::Needs{index, lower::Needs::kSizes};
  return Selection::at(table, indices, l.attr<int64_t>("batch_dims"));
}

Record with_slices(Record record, std::optional<Fn> fn) {
  return record.input("indices", Role::kIndex).input("updates").types(fn ? kNumeric : kPlain);
}

Expr scatter_rows(const Lowering& l, Expr old, std::optional<Fn> fn) {
  const Selection rows = Selection::along(old, l.in(1), lower::normalize_axis(0, old.rank()));
  const Expr updates = l.in(2);
  if (fn == Fn::kDiv && is_integer(old.dtype()))
    require_at_run_time(reduce_all(Fn::kAnd, ne(updates, 0)), "integer division by zero");
  return rows.scatter(updates.rank() == 0 ? broadcast_unchecked(updates, rows.dims()) : updates, fn);
}

/// Another op at the coordinates of the one being differentiated, which are its input 1.
Tensor at_same(const Backprop& b, const char* name, const Tensor& table, const Tensor& updates = {}) {
  std::vector<Operand> operands{table, b.input(1)};
  if (updates.defined()) operands.emplace_back(updates);
  return call_op(name, operands, {{"batch_dims", b.attr<int64_t>("batch_dims")}});
}

void replace_gradient(Backprop& b) {
  b.give(0, [&] { return at_same(b, "TensorScatterUpdate", b.upstream(), zeros_like(b.input(2))); });
  b.give(2, [&] { return at_same(b, "GatherNdLast", b.upstream()); });
}

/// The values that tie for an element share its gradient evenly.
void extreme_gradient(Backprop& b) {
  const DType dtype = b.output().dtype();
  const Tensor kept = cast(b.input(0) == b.output(), dtype);
  const Tensor taken = cast(b.input(2) == at_same(b, "GatherNd", b.output()), dtype);
  const Tensor share = b.upstream() / at_same(b, "TensorScatterAdd", kept, taken);
  b.give(0, [&] { return share * kept; });
  b.give(2, [&] { return at_same(b, "GatherNd", share) * taken; });
}

void add_tensor_scatter(const std::string& name, std::optional<Fn> fn) {
  Record record = with_slices(op(name).input("tensor"), fn).attr("batch_dims", int64_t{0});
  record.lower([fn](Lowering& l) { l.out(at_coordinates(l, l.in(0), 1).scatter(l.in(2), fn)); });
  record.infer([](Node& node) {
    node.output().shape = node.inputs[0].shape();
    lower::infer_from_lowering(node);
  });
  if (!fn) record.moves_strings();
  if (fn == Fn::kAdd) record.flag(&graph::OpDef::additive);
  record.gradient([fn](Backprop& b) {
    if (!fn) return replace_gradient(b);
    if (fn == Fn::kMin || fn == Fn::kMax) return extreme_gradient(b);
    b.set(0, b.upstream());
    b.give(2, [&] {
      const Tensor slices = at_same(b, "GatherNd", b.upstream());
      return fn == Fn::kAdd ? slices : -slices;
    });
  });
}

/// A gather, whose gradient is the scatter `transpose` into zeros.
void add_gather(const char* name, bool last_only, const char* transpose) {
  op(name)
      .input("params")
      .input("indices", Role::kIndex)
      .attr("batch_dims", int64_t{0})
      .lower([last_only](Lowering& l) { l.out(at_coordinates(l, l.in(0), 1).gather(last_only)); })
      .gradient([transpose](Backprop& b) {
        if (autodiff::gathers_rows(b.node)) return b.set(0, autodiff::Rows{b.upstream(), reshape(b.input(1), {-1})});
        b.set(0, at_same(b, transpose, zeros_like(b.input(0)), b.upstream()));
      })
      .moves_strings();
}

const Family kFamily([] {
  for (const Combiner& combiner : kCombiners) {
    const std::string name = combiner.name;
    const std::optional<Fn> fn = combiner.fn;
    add_variable_updates(
        "Scatter" + name, "ResourceScatter" + name, [fn](Record record) { return with_slices(record, fn); },
        [fn](const Lowering& l, Expr old) { return scatter_rows(l, old, fn); });
    if (fn == Fn::kMul || fn == Fn::kDiv) continue;
    add_variable_updates(
        "ScatterNd" + name, "ResourceScatterNd" + name,
        [fn](Record record) { return with_slices(record, fn).attr("batch_dims", int64_t{0}); },
        [fn](const Lowering& l, Expr old) { return at_coordinates(l, old, 1).scatter(l.in(2), fn); });
    add_tensor_scatter("TensorScatter" + name, fn);
  }

  // A tape keeps an op's inputs. If one were the variable's value, the next update would have to copy it.
  op("ResourceGather")
      .input("resource", Role::kVariable)
      .input("indices", Role::kIndex)
      .outputs([](const Node& node) { return graph::DTypes{node.input(0).value_dtype()}; })
      .lower([](Lowering& l) {
        const Expr table = read_ranked_variable(l, 0);
        l.out(Selection::along(table, l.in(1), lower::normalize_axis(0, table.rank())).gather());
      })
      .gradient([](Backprop& b) { b.set(0, autodiff::Rows{b.upstream(), b.input(1)}); });
  add_gather("GatherNd", /*last_only=*/false, "TensorScatterAdd");
  // Of the slices that an update writes to one place, only the last has a part in the result.
  add_gather("GatherNdLast", /*last_only=*/true, "TensorScatterUpdate");

  op("ScatterNd")
      .input("indices", Role::kIndex)
      .input("updates")
      .input("shape", Role::kIndex)
      .attr("batch_dims", int64_t{0})
      .outputs([](const Node& node) { return graph::DTypes{node.input(1).dtype}; })
      .infer([](Node& node) {
        // The shape is known even if the indices' is not.
        if (const Array& dims = node.input(2).value; dims && dims.rank() == 1) {
          std::vector<int64_t> sizes(dims.size());
          for (int64_t i = 0; i < dims.size(); ++i) sizes[i] = std::max(dims.integer(i), kUnknown);
          node.output().shape = Shape(std::move(sizes));
        }
        lower::infer_from_lowering(node);
      })
      .lower([](Lowering& l) {
        const Exprs dims = l.indices(2);
        require_shape(dims);
        const DType dtype = l.raw(1).dtype();
        l.out(at_coordinates(l, zeros(l.builder, dtype, dims), 0)
                  .scatter(l.in(1), dtype == boolean ? Fn::kOr : Fn::kAdd));
      })
      .gradient([](Backprop& b) { b.set(1, call_op("GatherNd", {b.upstream(), b.input(0)})); });
});

}  // namespace
}  // namespace eddyflow::ops
