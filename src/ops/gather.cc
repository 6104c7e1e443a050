// Reading slices by index.

#include "ops/selection.h"

namespace eddyflow {
namespace ops {
namespace {

Selection selection(const Lowering& l) { return Selection::along(l.in(0), l.in(1), l.axis(2, l.in(0).rank())); }

const Family kFamily([] {
  op("GatherV2")
      .input("params")
      .input("indices", Role::kIndex)
      .input("axis", Role::kIndex)
      .lower([](Lowering& l) { l.out(selection(l).gather()); })
      .gradient([](Backprop& b) {
        if (autodiff::gathers_rows(b.node)) return b.set(0, autodiff::Rows{b.upstream(), b.input(1)});
        b.set(0, call_op("GatherAdd", {zeros_like(b.input(0)), b.input(1), b.input(2), b.upstream()}));
      })
      .moves_strings();
  op("GatherAdd")
      .input("base")
      .input("indices", Role::kIndex)
      .input("axis", Role::kIndex)
      .input("term")
      .flag(&graph::OpDef::additive)
      .lower([](Lowering& l) { l.out(selection(l).scatter(l.in(3), Fn::kAdd)); })
      .gradient([](Backprop& b) {
        b.set(0, b.upstream());
        b.give(3, [&] { return call_op("GatherV2", {b.upstream(), b.input(1), b.input(2)}); });
      });

  // The rows of a gather, under indices of any shape, as one list.
  op("FlattenRows")
      .input("values")
      .input("indices", Role::kIndex)
      .outputs([](const Node& node) { return graph::DTypes{node.input(0).dtype, node.input(1).dtype}; })
      .lower([](Lowering& l) {
        const Expr indices = l.in(1);
        Exprs dims = l.in(0).dims();
        const auto shared = dims.begin() + std::min<int>(indices.rank(), std::ssize(dims));
        dims.insert(dims.erase(dims.begin(), shared), size_of(indices));
        require(eq(product(l.builder, dims), size_of(l.in(0))), "rows of shape {} do not fit indices of shape {}",
                {l.in(0).dims(), indices.dims()});
        l.outputs = {reshape(l.in(0), dims), l.flat(1)};
      })
      .gradient([](Backprop& b) { b.set(0, reshape(b.upstream(), shape(b.input(0), int64))); });
  // All the rows of a tensor, or none, and their indices.
  op("LeadingRows")
      .input("x")
      .outputs([](const Node& node) { return graph::DTypes{node.input(0).dtype, int64}; })
      .lower([](Lowering& l) {
        const Expr x = l.in(0);
        const int axis = lower::normalize_axis(0, x.rank());
        const Expr count = l.attr<bool>("all") ? x.dim(axis) : l.builder.index(0);
        l.outputs = {view(x, Window::whole(x).narrow(axis, l.builder.index(0), count)), iota(count, int64)};
      })
      .gradient([](Backprop& b) {
        if (b.attr<bool>("all")) b.set(0, b.upstream());
      });
});

}  // namespace
}  // namespace ops

Tensor gather(const Operand& params, const Operand& indices, int axis) {
  return call_op("GatherV2", {params, indices, axis});
}

}  // namespace eddyflow
