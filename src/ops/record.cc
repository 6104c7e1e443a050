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

Record& Record::gradient(std::function<void(Backprop&)> rule) {
  def_.gradient = std::move(rule);
  return *this;
}

void forward_input(Lowering& lowering) { lowering.out(lowering.raw(0)); }

void describe_as_input(Node& node) { node.output().describe_as(node.input(0)); }

Tensor unbroadcast(const Tensor& gradient, const Tensor& like, const Tensor& result) {
  const Shape shape = like.shape();
  return shape.is_fully_defined() && shape == result.shape() ? gradient : call_op("SumTo", {gradient, like});
}

}  // namespace eddyflow::ops
