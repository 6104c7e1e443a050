// Joining, splitting and matching strings.

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <numeric>

#include "ops/record.h"

namespace eddyflow::ops {
namespace {

constexpr graph::DTypeSet kText = graph::bit(DType::kString);

Arrays join(const Arrays& inputs, const Attrs& attrs) {
  const Array& whole = *std::ranges::max_element(inputs, {}, &Array::rank);
  std::vector<std::string> joined(whole.size());
  for (const Array& input : inputs) {
    if (input.rank() > 0 && input.dims() != whole.dims())
      fail(ErrorCode::kInvalidArgument, "cannot join strings of shapes {} and {}", input.shape().to_string(),
           whole.shape().to_string());
    const std::string separator = &input == inputs.data() ? "" : attrs.get<std::string>("separator");
    for (size_t i = 0; i < joined.size(); ++i)
      joined[i].append(separator).append(input.strings()[input.rank() == 0 ? 0 : i]);
  }
  return {Array::of_strings(whole.dims(), std::move(joined))};
}

/// The first axis that is named varies fastest.
Arrays join_along(const Arrays& inputs, const Attrs& attrs) {
  const Array& x = inputs[0];
  std::vector<int64_t> reduced;
  for (int64_t i = inputs[1].size(); i-- > 0;) reduced.push_back(lower::normalize_axis(inputs[1].integer(i), x.rank()));
  std::vector<int64_t> order;
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool stays = std::ranges::count(reduced, axis) == 0;
    if (stays) order.push_back(axis);
    if (stays || attrs.get<bool>("keep_dims")) dims.push_back(stays ? x.dims()[axis] : 1);
  }
  order.insert(order.end(), reduced.begin(), reduced.end());
  Tensors operands{graph::eager_tensor(x), graph::eager_tensor(Array::of_integers(int64, {std::ssize(order)}, order))};
  const Array rows = graph::evaluate(graph::find_op("Transpose"), operands, {{"inverse", false}})[0].state()->value;
  std::vector<std::string> joined(byte_size(uint8, dims));
  for (auto next = rows.strings().begin(); std::string & string : joined) {
    const auto first = std::exchange(next, next + rows.size() / std::ssize(joined));
    string = absl::StrJoin(first, next, attrs.get<std::string>("separator"));
  }
  return {Array::of_strings(dims, std::move(joined))};
}

/// Any byte of the delimiter splits. Without one, each byte is a piece.
Arrays split_into_sparse(const Arrays& inputs, const Attrs& attrs) {
  if (inputs[0].rank() != 1)
    fail(ErrorCode::kInvalidArgument, "`input` must be a vector, but has shape {}", inputs[0].shape().to_string());
  const std::string& delimiter = only_string(inputs[1], "delimiter");
  std::vector<std::string> pieces;
  std::vector<int64_t> indices;
  std::array<int64_t, 2> extent{};
  for (const std::string& string : inputs[0].strings()) {
    int64_t column = 0;
    for (const absl::string_view piece : absl::StrSplit(string, absl::ByAnyChar(delimiter))) {
      if (piece.empty() && (string.empty() || attrs.get<bool>("skip_empty"))) continue;
      pieces.emplace_back(piece);
      indices.insert(indices.end(), {extent[0], column++});
    }
    extent = {extent[0] + 1, std::max(extent[1], column)};
  }
  const int64_t count = std::ssize(pieces);
  return {Array::of_integers(int64, {count, 2}, indices), Array::of_strings({count}, std::move(pieces)),
          Array::of_integers(int64, {2}, extent)};
}

Arrays match(const Arrays& inputs, const Attrs& attrs) {
  const RE2 pattern(attrs.get<std::string>("pattern"), RE2::Quiet);
  if (!pattern.ok())
    fail(ErrorCode::kInvalidArgument, "'{}' is no regular expression: {}", pattern.pattern(), pattern.error());
  Array matches = Array::uninitialized(boolean, inputs[0].dims());
  std::ranges::transform(inputs[0].strings(), matches.elements<bool>().begin(),
                         [&](const std::string& string) { return RE2::FullMatch(string, pattern); });
  return {matches};
}

const Family kFamily([] {
  op("StringJoin")
      .input_list("inputs")
      .types(kText)
      .attr("separator", std::string())
      .computes(join)
      .infer([](Node& node) {
        const auto shaped = std::ranges::find_if(node.inputs, [](const Tensor& x) { return x.shape() != Shape{}; });
        node.output().shape = shaped == node.inputs.end() ? Shape{} : shaped->shape();
      });
  op("ReduceJoin")
      .input("inputs")
      .input("reduction_indices", Role::kIndex)
      .types(kText)
      .attr("keep_dims", false)
      .attr("separator", std::string())
      .computes(join_along);
  op("StringSplit")
      .input("input")
      .input("delimiter")
      .types(kText)
      .attr("skip_empty", true)
      .outputs({{int64, {kUnknown, 2}}, {DType::kString, {kUnknown}}, {int64, {2}}})
      .computes(split_into_sparse);
  op("StaticRegexFullMatch").input("input").types(kText).output(boolean).computes(match).infer([](Node& node) {
    node.output().shape = node.inputs[0].shape();
  });
});

}  // namespace
}  // namespace eddyflow::ops
