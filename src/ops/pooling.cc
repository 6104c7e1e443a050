// Pooling of NHWC images.

#include "kernels/pooling.h"

#include "ops/sweep.h"

namespace eddyflow::ops {
namespace {

using Kind = kernels::Pooling::Kind;

/// `images` says where the greatest elements lie, for the kinds that ask.
Expr pool(const Lowering& l, Kind kind, const Exprs& dims, Expr from, Expr images = {}) {
  require(l.builder.truth(dims.size() == 4), "expected a shape of rank 4, but got {}", {dims});
  require_shape(dims);
  Sweeps sweeps;
  for (int axis = 0; axis < 2; ++axis)
    sweeps[axis] = sweep_of(l, dims, axis, l.builder.index(spatial_attr(l, "ksize", axis)), 1);
  const Exprs pooled{dims[0], sweeps[0].output, sweeps[1].output, dims[3]};
  const bool backward = kernels::Pooling::is_backward(kind);
  from = with_shape(from, backward ? pooled : dims);
  return call_on_windows(
      "pool", dims, sweeps, {from, images ? images : from}, backward ? dims : pooled,
      [kind](const kernels::Windows& windows, const ArrayView& first, const ArrayView& second, const ArrayView& out) {
        kernels::pool({windows, kind, second.bytes, first.bytes, out.bytes});
      });
}

void lower_max_pool(Lowering& l) {
  const Expr x = l.ranked(0, 4);
  l.out(cast(pool(l, Kind::kMax, x.dims(), is_floating(x.dtype()) ? x : cast(x, float64)), x.dtype()));
}

/// The two gradients of MaxPool are linear in `grad`, and each is the other's gradient.
void add_max_pool_gradient(const char* name, Kind kind, const char* other) {
  op(name)
      .input("orig_input")
      .input("grad")
      .types(kFloating)
      .lower([kind](Lowering& l) {
        const Expr x = l.ranked(0, 4);
        l.out(pool(l, kind, x.dims(), l.ranked(1, 4), x));
      })
      .gradient([other](Backprop& b) {
        b.give(0, [&] { return zeros_like(b.input(0)); });
        b.give(1, [&] { return call_op(other, {b.input(0), b.upstream()}, b.node.attrs); });
      });
}

const Family kFamily([] {
  op("MaxPool").input("input").types(kNumeric & ~graph::bit(int64)).lower(lower_max_pool).gradient([](Backprop& b) {
    b.set(0, call_op("MaxPoolGrad", {b.input(0), b.upstream()}, b.node.attrs));
  });
  add_max_pool_gradient("MaxPoolGrad", Kind::kUnpick, "MaxPoolGradGrad");
  add_max_pool_gradient("MaxPoolGradGrad", Kind::kPick, "MaxPoolGrad");

  op("AvgPool")
      .input("value")
      .types(kFloating)
      .lower([](Lowering& l) {
        const Expr x = l.ranked(0, 4);
        l.out(pool(l, Kind::kAverage, x.dims(), x));
      })
      .gradient([](Backprop& b) { b.set(0, call_op("AvgPoolGrad", {shape(b.input(0)), b.upstream()}, b.node.attrs)); });
  op("AvgPoolGrad")
      .input("orig_input_shape", Role::kIndex)
      .input("grad")
      .types(kFloating)
      .outputs([](const Node& node) { return graph::DTypes{node.input(1).dtype}; })
      .lower([](Lowering& l) {
        const Exprs dims = l.indices(0);
        l.out(pool(l, Kind::kSpread, dims, l.ranked(1, 4)));
      })
      .gradient([](Backprop& b) { b.give(1, [&] { return call_op("AvgPool", {b.upstream()}, b.node.attrs); }); });
});

}  // namespace
}  // namespace eddyflow::ops
