// Sorting the elements of a vector into groups: by their values, or by the part of a table that they name.

#include "ops/selection.h"

namespace eddyflow::ops {
namespace {

template <class T>
void find_distinct(Call& call, const ArrayView& all) {
  const std::span<const T> keys = all.elements<T>();
  const std::span<int64_t> groups = call.allocate(1).elements<int64_t>();
  const Array found = Array::uninitialized(all.dtype, all.dims);
  const std::span<T> distinct = found.elements<T>();
  absl::flat_hash_map<T, int64_t> seen(std::min<size_t>(keys.size(), size_t{1} << 20));
  int64_t count = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    // No NaN equals another, and all of them would share one hash.
    groups[i] = std::isnan(keys[i]) ? count : seen.try_emplace(keys[i], count).first->second;
    if (groups[i] == count) distinct[count++] = keys[i];
  }
  call.copy_to(0, {all.dtype, {count}, found.buffer().data()});
}

/// The distinct elements of a vector as they first appear, and where each element is among those.
Exprs distinct(Expr keys) {
  ir::Builder& builder = keys.builder();
  return builder.call("distinct", Effect::kNone, {keys},
                      {builder.type_of(keys.dtype(), {kUnknown}), {.dtype = int64, .dims = keys.type().dims}},
                      [](Call& call) {
                        const ArrayView all = call.view(0);
                        visit_dtype(all.dtype, [&]<class T>(T) { find_distinct<T>(call, all); });
                      });
}

void lower_sum_duplicates(Lowering& l) {
  const Expr values = l.in(0);
  const Exprs found = distinct(l.ranked(1, 1));
  Exprs dims = values.dims();
  dims[lower::normalize_axis(0, values.rank())] = found[0].dim(0);
  l.outputs = {Selection::along(zeros(l.builder, values.dtype(), dims), found[1], 0).scatter(values, Fn::kAdd),
               found[0]};
}

/// Ids are dealt out to the parts in turn, or in runs as even as can be, with the longer ones first.
void partition_ids(Call& call, int parts, bool in_runs) {
  const std::span<const int64_t> ids = call.view(0).elements<int64_t>();
  const int64_t total = call.integer(1);
  const int64_t run = total / parts;
  const int64_t longer = total % parts;
  const auto locate = [&](int64_t id) -> std::pair<int64_t, int64_t> {
    if (!in_runs) return {id % parts, id / parts};
    if (id < longer * (run + 1)) return {id / (run + 1), id % (run + 1)};
    return {(id - longer) / run, (id - longer) % run};
  };
  std::vector<std::vector<int64_t>> rows(parts);
  std::vector<int64_t> owners;
  for (const int64_t id : ids) {
    if (id < 0 || (in_runs && id >= total)) fail(ErrorCode::kInvalidArgument, "the id {} is not in [0, {})", id, total);
    const auto [part, row] = locate(id);
    rows[part].push_back(row);
    owners.push_back(part);
  }
  std::vector<int64_t> next{0};
  for (int part = 0; part < parts; ++part) {
    call.set(part + 1, Array::of_integers(int64, {std::ssize(rows[part])}, rows[part]));
    next.push_back(next.back() + std::ssize(rows[part]));
  }
  std::ranges::transform(owners, call.allocate(0).elements<int64_t>().begin(),
                         [&](int64_t part) { return next[part]++; });
}

void lower_partition_ids(Lowering& l) {
  const Expr ids = cast(l.in(0), int64);
  const int parts = l.input_count() - 1;
  Expr total = l.builder.index(0);
  for (const Expr part : l.in(1, parts + 1)) total = total + part.dim(lower::normalize_axis(0, part.rank()));
  std::vector<ir::Type> types(parts + 1, l.builder.type_of(int64, {kUnknown}));
  types[0] = ids.type();
  l.outputs =
      l.builder.call("partition_ids", Effect::kNone, {ids, total}, types,
                     [parts, in_runs = l.attr<bool>("in_runs")](Call& call) { partition_ids(call, parts, in_runs); });
}

const Family kFamily([] {
  op("Unique")
      .input("x")
      .attr("out_idx", int32)
      .outputs([](const Node& node) { return graph::DTypes{node.input(0).dtype, node.attrs.get<DType>("out_idx")}; })
      .lower([](Lowering& l) {
        const DType dtype = l.attr<DType>("out_idx");
        if (dtype != int32 && dtype != int64) fail(ErrorCode::kType, "`out_idx` cannot be {}", name_of(dtype));
        const Exprs found = distinct(l.ranked(0, 1));
        l.outputs = {found[0], cast(found[1], dtype)};
      });
  op("SumDuplicateRows")
      .input("values")
      .input("indices", Role::kIndex)
      .types(kNumeric)
      .outputs([](const Node& node) { return graph::DTypes{node.input(0).dtype, node.input(1).dtype}; })
      .lower(lower_sum_duplicates);
  // Gives the place of each id among all the rows that are asked for, and then those rows of each part.
  op("PartitionIds")
      .input("ids", Role::kIndex)
      .input_list("parts")
      .outputs([](const Node& node) { return graph::DTypes(node.inputs.size(), int64); })
      .lower(lower_partition_ids);
});

}  // namespace
}  // namespace eddyflow::ops
