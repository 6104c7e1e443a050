// Sorting along the last axis.

#include "kernels/sort.h"
#include "ops/selection.h"

namespace eddyflow::ops {
namespace {

/// The greatest elements of each row, or the least, in order. Without an input for `k`, all of them.
void lower_top_k(Lowering& l) {
  const Expr x = l.in(0);
  const Expr length = x.dim(lower::normalize_axis(-1, x.rank()));
  const Expr k = l.input_count() > 1 ? l.index(1) : length;
  const DType index_type = l.attr<DType>("index_type");
  if (index_type != int32 && index_type != int64) fail(ErrorCode::kType, "`index_type` must be int32 or int64");
  require(k >= 0, "Need k >= 0, got {}", {k});
  require(k <= length, "input must have at least k columns. Had {}, needed {}", {length, k});
  require_at_run_time(length <= std::numeric_limits<int32_t>::max(), "an axis of {} elements is not implemented",
                      {length}, ErrorCode::kUnimplemented);
  ir::Type values = x.type();
  values.dims.back() = k.value();
  const Exprs found =
      l.builder.call("top_k", Effect::kNone, {x}, {values, {.dtype = int32, .dims = values.dims}},
                     [descending = l.attr<bool>("descending")](Call& call) {
                       kernels::select_first(call.view(0), descending, call.allocate(0), call.allocate(1));
                     });
  l.outputs = {found[0], cast(found[1], index_type)};
}

void lower_sort(Lowering& l) {
  const Expr x = l.in(0);
  lower::normalize_axis(-1, x.rank());
  l.outputs =
      l.builder.call("sort", Effect::kNone, {x}, {x.type()}, [descending = l.attr<bool>("descending")](Call& call) {
        kernels::sort_rows(call.view(0), descending, call.allocate(0));
      });
}

/// The elements of each row of `table` at that row's own positions.
Selection in_rows(Expr table, Expr positions) {
  return Selection::at(table, insert_axis(positions, positions.rank()), table.rank() - 1);
}

/// The gradient of elements that came from `positions` of input 0.
void put_back(Backprop& b, const Tensor& positions) {
  b.set(0, call_op("AddInRows", {zeros_like(b.input(0)), positions, b.upstream()}));
}

const Family kFamily([] {
  op("TopKV2")
      .input("input")
      .optional_input("k", Role::kIndex)
      .attr("descending", true)
      .attr("index_type", int32)
      .types(kNumeric)
      .outputs([](const Node& node) { return graph::DTypes{node.input(0).dtype, node.attrs.get<DType>("index_type")}; })
      .lower(lower_top_k)
      .gradient([](Backprop& b) { put_back(b, b.output(1)); });
  op("Sort").input("values").types(kNumeric).lower(lower_sort).gradient([](Backprop& b) {
    put_back(b, call_op_all("TopKV2", {b.input(0)}, b.node.attrs)[1]);
  });

  op("AddInRows")
      .input("base")
      .input("positions", Role::kIndex)
      .input("term")
      .lower([](Lowering& l) { l.out(in_rows(l.in(0), l.in(1)).scatter(l.in(2), Fn::kAdd)); })
      .gradient([](Backprop& b) {
        b.set(0, b.upstream());
        b.give(2, [&] { return call_op("GatherInRows", {b.upstream(), b.input(1)}); });
      });
  op("GatherInRows")
      .input("table")
      .input("positions", Role::kIndex)
      .lower([](Lowering& l) { l.out(in_rows(l.in(0), l.in(1)).gather()); })
      .gradient([](Backprop& b) { put_back(b, b.input(1)); });
});

}  // namespace
}  // namespace eddyflow::ops
