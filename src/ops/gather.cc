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
        b.set(0, call_op("GatherAdd", {zeros_like(b.input(0)), b.input(1), b.input(2), b.upstream()}));
      });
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
});

}  // namespace
}  // namespace ops

Tensor gather(const Operand& params, const Operand& indices, int axis) {
  return call_op("GatherV2", {params, indices, axis});
}

}  // namespace eddyflow
