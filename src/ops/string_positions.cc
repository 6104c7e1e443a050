// How ops that were written for numbers take strings. Each string stands for its position in a table
// of all the op's strings; the op runs on those integers, and its results are looked up again.

#include <numeric>

#include "ops/record.h"
#include "runtime/context.h"

namespace eddyflow::ops {
namespace {

using graph::OpDef;
using graph::TensorState;
using Rule = std::function<Arrays(const OpDef&, const Arrays& inputs, const Attrs&)>;

bool is_string(const Tensor& tensor) { return tensor.dtype() == DType::kString; }

/// `first`, `first + 1` and so on. Those from 1 are kept, so that taking one row costs only that row.
Array count_from(int64_t first, const Dims& dims) {
  const auto make = [](int64_t from, Dims shape) {
    Array numbers = Array::uninitialized(int64, std::move(shape));
    const std::span elements = numbers.elements<int64_t>();
    std::iota(elements.begin(), elements.end(), from);
    return numbers;
  };
  if (first != 1) return make(first, dims);
  thread_local Array from_one;
  const int64_t size = byte_size(uint8, dims);
  if (!from_one || from_one.size() < size) from_one = make(1, {size});
  return {int64, dims, from_one.storage()};
}

/// Position 0 is the empty string, so that zeros and padding mean what they should.
class Table {
 public:
  Tensor add(const Array& strings) {
    const int64_t first = starts_.back();
    parts_.emplace_back(strings.strings());
    starts_.push_back(first + strings.size());
    return graph::eager_tensor(count_from(first, strings.dims()));
  }

  Array look_up(const Array& positions) const {
    std::vector<std::string> strings;
    strings.reserve(positions.size());
    size_t part = 0;
    for (const int64_t position : positions.elements<int64_t>()) {
      if (position < starts_[part] || position >= starts_[part + 1])
        part = std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
      strings.push_back(parts_[part][position - starts_[part]]);
    }
    return Array::of_strings(positions.dims(), std::move(strings));
  }

 private:
  static inline const std::array<std::string, 1> kEmpty;
  std::vector<std::span<const std::string>> parts_{kEmpty};
  /// Where each part starts, and then where the last ends.
  std::vector<int64_t> starts_{0, 1};
};

Arrays run_on(const OpDef& op, Tensors inputs, const Attrs& attrs = {}) {
  Arrays results;
  for (const Tensor& result : graph::evaluate(op, inputs, attrs)) results.push_back(result.state()->value);
  return results;
}

Arrays move_strings(const OpDef& op, const Arrays& inputs, const Attrs& attrs) {
  Table table;
  graph::Node node{.op = &op, .attrs = attrs};
  Tensors positions;
  for (const Array& input : inputs) {
    const Tensor& tensor = node.inputs.emplace_back(graph::eager_tensor(input));
    positions.push_back(is_string(tensor) ? table.add(input) : tensor);
  }
  Arrays results = run_on(op, std::move(positions), attrs);
  const graph::DTypes dtypes = op.output_dtypes(node);
  for (size_t i = 0; i < dtypes.size(); ++i) {
    if (dtypes[i] == DType::kString) results[i] = table.look_up(results[i]);
  }
  return results;
}

/// `x` in the shape that it has beside `other`. A scalar stays as it is.
Array broadcast_beside(const Array& x, const Array& other) {
  if (x.rank() == 0 || other.rank() == 0 || x.dims() == other.dims()) return x;
  static const OpDef& add = graph::find_op("AddV2");
  Table table;
  return table.look_up(run_on(add, {table.add(x), graph::eager_tensor(Array::zeros(int64, other.dims()))})[0]);
}

template <class Result>
Array combine_pairs(const Array& first, const Array& second,
                    Result (*combine)(const std::string&, const std::string&)) {
  const Array x = broadcast_beside(first, second);
  const Array y = broadcast_beside(second, first);
  const Array& whole = x.rank() == 0 ? y : x;
  const auto fill = [&](auto out) {
    const std::span<const std::string> xs = x.strings();
    const std::span<const std::string> ys = y.strings();
    for (int64_t i = 0, size = whole.size(); i < size; ++i)
      *out++ = combine(xs[xs.size() == 1 ? 0 : i], ys[ys.size() == 1 ? 0 : i]);
  };
  if constexpr (std::is_same_v<Result, bool>) {
    Array truths = Array::uninitialized(boolean, whole.dims());
    fill(truths.elements<bool>().begin());
    return truths;
  } else {
    std::vector<std::string> strings;
    strings.reserve(whole.size());
    fill(std::back_inserter(strings));
    return Array::of_strings(whole.dims(), std::move(strings));
  }
}

/// Static shapes are those that integers would get.
void infer_on_positions(Node& node, const std::function<void(Node&)>& infer) {
  const auto as_positions = [](const Tensor& tensor) {
    return is_string(tensor)
               ? Tensor(std::make_shared<TensorState>(TensorState{.dtype = int64, .shape = tensor.shape()}))
               : tensor;
  };
  Node numeric{.op = node.op, .attrs = node.attrs};
  std::ranges::transform(node.inputs, std::back_inserter(numeric.inputs), as_positions);
  std::ranges::transform(node.outputs, std::back_inserter(numeric.outputs), as_positions);
  infer(numeric);
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    node.output(i).shape = numeric.output(i).shape;
    if (!is_string(node.outputs[i])) node.output(i).describe_as(numeric.output(i));
  }
}

void take_strings(OpDef& def, Rule rule) {
  def.types |= graph::bit(DType::kString);
  def.infer = [infer = std::move(def.infer)](Node& node) {
    std::ranges::any_of(node.inputs, is_string) ? infer_on_positions(node, infer) : infer(node);
  };
  def.lower = [lower = std::move(def.lower), rule = std::move(rule)](Lowering& l) {
    if (std::ranges::none_of(l.node.inputs, is_string)) return lower(l);
    lower_as_call(
        l, [rule, op = l.node.op](const Arrays& inputs, const Attrs& attrs) { return rule(*op, inputs, attrs); });
  };
}

template <class Combine>
Rule pairwise(Combine combine) {
  return [combine](const OpDef& /*op*/, const Arrays& inputs, const Attrs& /*attrs*/) {
    return Arrays{combine_pairs(inputs[0], inputs[1], combine)};
  };
}

}  // namespace

Record& Record::moves_strings() {
  take_strings(def_, move_strings);
  return *this;
}

Record& Record::on_strings(bool (*compare)(const std::string&, const std::string&)) {
  take_strings(def_, pairwise(compare));
  return *this;
}

Record& Record::on_strings(std::string (*combine)(const std::string&, const std::string&)) {
  take_strings(def_, pairwise(combine));
  return *this;
}

}  // namespace eddyflow::ops
