// Reading and writing slices by index.

#include "kernels/vector_kernels.h"
#include "ops/record.h"
#include "ops/state.h"

namespace eddyflow {
namespace ops {
namespace {

constexpr std::string_view kOutOfRange = "index {} is not in [0, {})";

/// Calls `visit(slice of table, slice of other, elements)` for each index along `axis`, after
/// checking them all, so that a bad index leaves the table as it was.
template <class Visit>
void for_each_slice(const ArrayView& table, int axis, const ArrayView& indices, const ArrayView& other, Visit visit) {
  const int64_t length = table.dims[axis];
  for (const int64_t index : indices.elements<int64_t>()) {
    if (index < 0 || index >= length) fail(ErrorCode::kInvalidArgument, kOutOfRange, index, length);
  }
  if (other.size() == 0) return;
  const int64_t inner = ArrayView{table.dtype, {table.dims.begin() + axis + 1, table.dims.end()}, nullptr}.size();
  const int64_t bytes = inner * size_of(table.dtype);
  std::byte* const table_end = table.bytes + table.byte_size();
  std::byte* slice = other.bytes;
  for (std::byte* block = table.bytes; block < table_end; block += length * bytes) {
    for (const int64_t index : indices.elements<int64_t>()) {
      visit(block + index * bytes, slice, inner);
      slice += bytes;
    }
  }
}

Exprs gathered_dims(Expr table, Expr indices, int axis) {
  Exprs dims = table.dims();
  const Exprs middle = indices.dims();
  dims.insert(dims.erase(dims.begin() + axis), middle.begin(), middle.end());
  return dims;
}

Window checked_slice(Expr table, Expr index, int axis) {
  const Expr valid = (index >= 0) & (index < table.dim(axis));
  require_at_run_time(valid, kOutOfRange, {index, table.dim(axis)});
  // A constant slice may be read early, before the check, so a bad one must not stay constant.
  if (valid.known() == 0)
    index = index.builder().call("unreachable", Effect::kNone, {}, {{.dtype = int64}}, nullptr)[0];
  return Window::whole(table).pick(axis, index);
}

Expr gather(Expr table, Expr indices, int axis) {
  indices = cast(indices, int64);
  if (indices.rank() == 0) return view(table, checked_slice(table, indices, axis));
  const ir::Type type{.dtype = table.dtype(), .dims = values_of(gathered_dims(table, indices, axis))};
  return table.builder().call("gather", Effect::kNone, {table, indices}, {type}, [axis](Call& call) {
    const ArrayView out = call.allocate(0);
    const int size = size_of(out.dtype);
    for_each_slice(call.view(0), axis, call.view(1), out, [size](const std::byte* from, std::byte* to, int64_t count) {
      std::memcpy(to, from, count * size);
    });
  })[0];
}

/// Combines the slices into the table with `fn`, in order. Without `fn`, they replace it.
Expr scatter(Expr table, Expr indices, int axis, Expr slices, std::optional<Fn> fn) {
  indices = cast(indices, int64);
  const Exprs dims = gathered_dims(table, indices, axis);
  slices = slices.rank() == 0 ? broadcast_unchecked(slices, dims) : with_shape(slices, dims);
  if (indices.rank() == 0) {
    const Window window = checked_slice(table, indices, axis);
    return update(table, window, fn ? map(*fn, view(table, window), slices) : slices);
  }
  return table.builder().call(
      "scatter", Effect::kNone, {table, indices, slices}, {table.type()}, [axis, fn](Call& call) {
        const ArrayView out = call.inherit(0, 0);
        const kernels::MapFunction combine = fn ? kernels::vector_kernels().map({*fn, out.dtype, out.dtype}) : nullptr;
        for_each_slice(out, axis, call.view(1), call.view(2), [&](std::byte* to, const std::byte* from, int64_t count) {
          combine == nullptr ? void(std::memcpy(to, from, count * size_of(out.dtype)))
                             : combine(to, from, nullptr, to, count);
        });
      })[0];
}

void add_scatter(const std::string& name, graph::DTypeSet types, std::optional<Fn> fn) {
  add_variable_updates(
      name, "Resource" + name,
      [types](Record record) { return record.input("indices", Role::kIndex).input("updates").types(types); },
      [fn](const Lowering& l, Expr old) {
        return scatter(old, l.in(1), lower::normalize_axis(0, old.rank()), l.in(2), fn);
      });
}

const Family kFamily([] {
  op("GatherV2")
      .input("params")
      .input("indices", Role::kIndex)
      .input("axis", Role::kIndex)
      .lower([](Lowering& l) { l.out(gather(l.in(0), l.in(1), l.axis(2, l.in(0).rank()))); })
      .gradient([](Backprop& b) {
        b.set(0, call_op("GatherAdd", {zeros_like(b.input(0)), b.input(1), b.input(2), b.upstream()}));
      });
  op("GatherAdd")
      .input("base")
      .input("indices", Role::kIndex)
      .input("axis", Role::kIndex)
      .input("term")
      .flag(&graph::OpDef::additive)
      .lower([](Lowering& l) { l.out(scatter(l.in(0), l.in(1), l.axis(2, l.in(0).rank()), l.in(3), Fn::kAdd)); })
      .gradient([](Backprop& b) {
        b.set(0, b.upstream());
        b.give(3, [&] { return call_op("GatherV2", {b.upstream(), b.input(1), b.input(2)}); });
      });
  add_scatter("ScatterUpdate", kPlain, std::nullopt);
  add_scatter("ScatterAdd", kNumeric, Fn::kAdd);
  add_scatter("ScatterSub", kNumeric, Fn::kSub);
});

}  // namespace
}  // namespace ops

Tensor gather(const Operand& params, const Operand& indices, int axis) {
  return call_op("GatherV2", {params, indices, axis});
}

}  // namespace eddyflow
