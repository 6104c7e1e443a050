#include "ops/record.h"

namespace eddyflow::ops {
namespace {

constexpr int64_t kMaxOutputs = 1 << 20;

}  // namespace

Record::Record(const std::string& name) : def_(graph::add_op(name)) {
  def_.output_dtypes = [](const Node& node) { return graph::DTypes{node.input(0).dtype}; };
  def_.infer = lower::infer_from_lowering;
}

Record& Record::add_input(const std::string& name, Role role, Count count) {
  def_.inputs.push_back({name, role, count});
  return *this;
}

Record& Record::attr(const std::string& name, graph::Attr default_value) {
  def_.defaults.add(name, std::move(default_value));
  return *this;
}

Record& Record::types(graph::DTypeSet types) {
  def_.types = types;
  return *this;
}

Record& Record::effects(Effects effects) {
  def_.effects = effects;
  return *this;
}

Record& Record::function_name(std::string name) {
  def_.function_name = std::move(name);
  return *this;
}

Record& Record::flag(bool graph::OpDef::* member) {
  def_.*member = true;
  return *this;
}

Record& Record::outputs(std::function<graph::DTypes(const Node&)> dtypes) {
  def_.output_dtypes = std::move(dtypes);
  return *this;
}

Record& Record::no_output() {
  return outputs([](const Node& /*node*/) { return graph::DTypes(); });
}

Record& Record::output(DType dtype) {
  return outputs([dtype](const Node& /*node*/) { return graph::DTypes{dtype}; });
}

Record& Record::output_from(const std::string& attr) {
  return outputs([attr](const Node& node) { return graph::DTypes{node.attrs.get<DType>(attr)}; });
}

Record& Record::outputs(const std::vector<std::pair<DType, Shape>>& types) {
  graph::DTypes dtypes;
  for (const auto& type : types) dtypes.push_back(type.first);
  return outputs([dtypes](const Node& /*node*/) { return dtypes; }).infer([types](Node& node) {
    for (int i = 0; i < std::ssize(types); ++i) {
      node.output(i).shape = types[i].second;
      node.output(i).element_dtype = opaque_type().element_dtype;
    }
  });
}

Record& Record::outputs_counted_by(const std::string& attr, int like_input) {
  return outputs([attr, like_input](const Node& node) {
    const int64_t count = node.attrs.get<int64_t>(attr);
    if (count < 0 || count > kMaxOutputs)
      fail(ErrorCode::kInvalidArgument, "`{}` must be from 0 to {}, but is {}", attr, kMaxOutputs, count);
    return graph::DTypes(count, node.input(like_input).dtype);
  });
}

Record& Record::infer(std::function<void(Node&)> rule) {
  def_.infer = std::move(rule);
  return *this;
}

Record& Record::lower(std::function<void(Lowering&)> rule) {
  def_.lower = std::move(rule);
  return *this;
}

Record& Record::computes(std::function<Arrays(const Arrays&, const Attrs&)> rule) {
  return lower([rule = std::move(rule)](Lowering& l) { lower_as_call(l, rule); });
}

Record& Record::gradient(std::function<void(Backprop&)> rule) {
  def_.gradient = std::move(rule);
  return *this;
}

void lower_as_call(Lowering& l, const std::function<Arrays(const Arrays&, const Attrs&)>& rule) {
  std::vector<ir::Type> types;
  for (const DType dtype : l.node.op->output_dtypes(l.node))
    types.push_back(is_handle(dtype) ? opaque_type() : ir::Type::box(dtype));
  const Effect effect = l.node.op->effects == Effects::kNone ? Effect::kNone : Effect::kOrdered;
  l.outputs = l.builder.call(l.node.op->name, effect, l.raw_from(0), types,
                             [rule, attrs = l.node.attrs, count = l.input_count()](Call& call) {
                               Arrays inputs;
                               for (int i = 0; i < count; ++i) inputs.push_back(call.array(i));
                               Arrays results = rule(inputs, attrs);
                               for (int i = 0; i < std::ssize(results); ++i) call.set(i, std::move(results[i]));
                             });
}

graph::DTypes dtypes_in(const Attrs& attrs, std::string_view name) {
  graph::DTypes dtypes;
  for (const int64_t number : attrs.get<std::vector<int64_t>>(name)) dtypes.push_back(static_cast<DType>(number));
  return dtypes;
}

const std::string& only_string(const Array& array, std::string_view name) {
  if (array.dtype() != DType::kString || array.size() != 1) {
    fail(ErrorCode::kInvalidArgument, "`{}` must be one string, but is a {} tensor of shape {}", name,
         name_of(array.dtype()), array.shape().to_string());
  }
  return array.strings()[0];
}

void forward_input(Lowering& lowering) { lowering.out(lowering.raw(0)); }

void describe_as_input(Node& node) { node.output().describe_as(node.input(0)); }

Tensor unbroadcast(const Tensor& gradient, const Tensor& like, const Tensor& result) {
  const Shape shape = like.shape();
  return shape.is_fully_defined() && shape == result.shape() ? gradient : call_op("SumTo", {gradient, like});
}

}  // namespace eddyflow::ops
