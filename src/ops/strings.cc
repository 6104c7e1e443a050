// How ops that were written for numbers take strings. Each string stands for its position in a table
// of all the op's strings; the op runs on those integers, and its results are looked up again.

#include <map>
#include <numeric>

#include "ops/record.h"
#include "runtime/context.h"

namespace eddyflow::ops {
namespace {

using graph::Attrs;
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
    parts_.emplace(end_, &strings.strings());
    const int64_t first = std::exchange(end_, end_ + std::max<int64_t>(strings.size(), 1));
    return graph::eager_tensor(count_from(first, strings.dims()));
  }

  const std::string& at(int64_t position) const {
    static const std::string empty;
    if (position == 0) return empty;
    const auto& [first, strings] = *std::prev(parts_.upper_bound(position));
    return (*strings)[position - first];
  }

 private:
  std::map<int64_t, const std::vector<std::string>*> parts_;
  int64_t end_ = 1;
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
    Array& result = results[i];
    if (dtypes[i] != DType::kString) continue;
    std::vector<std::string> strings;
    strings.reserve(result.size());
    for (const int64_t position : result.elements<int64_t>()) strings.push_back(table.at(position));
    result = Array::of_strings(result.dims(), std::move(strings));
  }
  return results;
}

/// What `combine` gives for each pair of two tensors that are broadcast together.
template <class Result>
Array combine_pairs(const Array& x, const Array& y, Result (*combine)(const std::string&, const std::string&)) {
  const auto spread = [](const Array& own, const Array& other) {
    static const OpDef& add = graph::find_op("AddV2");
    Array positions = count_from(1, own.dims());
    if (own.dims() == other.dims()) return positions;
    return run_on(add, {graph::eager_tensor(positions), graph::eager_tensor(Array::zeros(int64, other.dims()))})[0];
  };
  const Array in_x = spread(x, y);
  const Array in_y = spread(y, x);
  const auto fill = [&](auto&& out) {
    std::ranges::transform(in_x.elements<int64_t>(), in_y.elements<int64_t>(), out.begin(),
                           [&](int64_t i, int64_t j) { return combine(x.strings()[i - 1], y.strings()[j - 1]); });
  };
  if constexpr (std::is_same_v<Result, bool>) {
    Array truths = Array::uninitialized(boolean, in_x.dims());
    fill(truths.elements<bool>());
    return truths;
  } else {
    std::vector<std::string> strings(in_x.size());
    fill(strings);
    return Array::of_strings(in_x.dims(), std::move(strings));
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

void lower_on_strings(Lowering& l, const Rule& rule) {
  std::vector<ir::Type> types;
  for (const DType dtype : l.node.op->output_dtypes(l.node)) types.push_back(ir::Type::box(dtype));
  l.outputs = l.builder.call(l.node.op->name, Effect::kNone, l.raw_from(0), types,
                             [rule, op = l.node.op, attrs = l.node.attrs, count = l.input_count()](Call& call) {
                               Arrays inputs;
                               for (int i = 0; i < count; ++i) inputs.push_back(call.array(i));
                               Arrays results = rule(*op, inputs, attrs);
                               for (int i = 0; i < std::ssize(results); ++i) call.set(i, std::move(results[i]));
                             });
}

void take_strings(OpDef& def, Rule rule) {
  def.types |= graph::bit(DType::kString);
  def.infer = [infer = std::move(def.infer)](Node& node) {
    std::ranges::any_of(node.inputs, is_string) ? infer_on_positions(node, infer) : infer(node);
  };
  def.lower = [lower = std::move(def.lower), rule = std::move(rule)](Lowering& l) {
    std::ranges::any_of(l.node.inputs, is_string) ? lower_on_strings(l, rule) : lower(l);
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
