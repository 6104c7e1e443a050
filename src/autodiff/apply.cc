#include "autodiff/apply.h"

#include "autodiff/tape.h"
#include "base/overloaded.h"

namespace eddyflow {
namespace {

void require_filled(const Shape& shape, size_t count, SourceLocation where) {
  if (shape.is_fully_defined() && std::cmp_equal(byte_size(uint8, to_dims(shape)), count)) return;
  throw Error(ErrorCode::kValue, fmt::format("{} elements do not fill the shape {}", count, shape.to_string()))
      .at("Const", where);
}

}  // namespace

Applied apply_op(const graph::OpDef& op, Tensors inputs, graph::Attrs attrs, const std::string& name) {
  for (const auto& [key, value] : op.defaults) attrs.add(key, value);
  try {
    graph::Graph* graph = graph::graph_for(inputs);
    const bool recorded = autodiff::Tape::notice(op, inputs);
    if (graph != nullptr) {
      graph::check_inputs(op, inputs);
      graph::Node& node = graph->add(op, std::move(inputs), std::move(attrs), name);
      return {node.outputs, &node};
    }
    if (!recorded) return {graph::evaluate(op, inputs, attrs)};
    Tensors kept = inputs;
    Tensors outputs = graph::evaluate(op, inputs, attrs);
    autodiff::Tape::record(op, std::move(kept), std::move(attrs), outputs);
    return {std::move(outputs)};
  } catch (Error& error) {
    throw error.at(op.name, graph::current_location());
  }
}

Tensors call_op_all(std::string_view name, const std::vector<Operand>& operands, graph::Attrs attrs) {
  const graph::OpDef& op = graph::find_op(name);
  const graph::LocationScope location(operands.empty() ? SourceLocation{} : operands[0].where());
  const int count = static_cast<int>(operands.size());
  const auto shares_dtype = [&](int i) { return op.input(i, count).role == graph::Role::kSame; };
  std::optional<DType> shared;
  for (int i = count - 1; i >= 0; --i) {
    const Tensor* tensor = operands[i].tensor();
    if (tensor != nullptr && tensor->defined() && (shares_dtype(i) || is_handle(tensor->dtype())))
      shared = tensor->state()->value_dtype();
  }
  Tensors inputs;
  for (int i = 0; i < count; ++i) inputs.push_back(operands[i].to_tensor(shares_dtype(i) ? shared : std::nullopt));
  return apply_op(op, std::move(inputs), std::move(attrs)).outputs;
}

Tensor make_constant(Array value, const std::string& name) {
  graph::Graph* graph = graph::current_graph();
  if (graph == nullptr) return graph::eager_tensor(std::move(value));
  static const graph::OpDef& op = graph::find_op("Const");
  const DType dtype = value.dtype();
  return graph->add(op, {}, {{"value", std::move(value)}, {"dtype", dtype}}, name).outputs[0];
}

Tensor integers(std::span<const int64_t> values, DType dtype) {
  return make_constant(Array::of_integers(dtype, {std::ssize(values)}, values));
}

Tensor Operand::to_tensor(std::optional<DType> dtype) const {
  const graph::LocationScope location(where_);
  const auto number = [&](auto value, DType natural, bool fits) {
    if (!fits)
      throw Error(ErrorCode::kType, fmt::format("cannot use {} as a value of dtype {}", value, name_of(*dtype)))
          .at("", graph::current_location());
    return make_constant(Array::scalar(dtype.value_or(natural), value));
  };
  return std::visit(
      Overloaded{[](const Tensor& tensor) { return tensor; },
                 [&](bool value) { return number(value, boolean, dtype.value_or(boolean) == boolean); },
                 [&](double value) { return number(value, float32, is_floating(dtype.value_or(float32))); },
                 [&](int64_t value) {
                   const bool small = std::in_range<int32_t>(value);
                   const bool fits =
                       dtype == uint8 ? std::in_range<uint8_t>(value) : dtype != boolean && (small || dtype != int32);
                   return number(value, small ? int32 : int64, fits);
                 }},
      value_);
}

Tensor constant(std::vector<std::string> strings, const Shape& shape, SourceLocation where) {
  const graph::LocationScope location(where);
  require_filled(shape, strings.size(), where);
  return make_constant(Array::of_strings(to_dims(shape), std::move(strings)));
}

Tensor constant(DType dtype, const Shape& shape, const void* elements, size_t count, SourceLocation where) {
  const graph::LocationScope location(where);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the view is only read.
  const ArrayView view{dtype, to_dims(shape), static_cast<std::byte*>(const_cast<void*>(elements))};
  require_filled(shape, count, where);
  return make_constant(Array::copy_of(view));
}

}  // namespace eddyflow
