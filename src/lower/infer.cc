#include "lower/lowering.h"

namespace eddyflow::lower {
namespace {

// Integer tensors up to this size may be shapes, so what is known of their elements is kept.
constexpr int64_t kMaxKnownElements = 16;

Expr unknown(ir::Builder& builder, const ir::Type& type) {
  return builder.call("unknown", ir::Effect::kNone, {}, {type}, nullptr)[0];
}

Expr stand_in(ir::Builder& builder, const graph::TensorState& tensor, graph::Role role) {
  if (role == graph::Role::kVariable && tensor.is_ref) {
    return unknown(builder, ir::Type::handle(DType::kResource, tensor.dtype, tensor.ref->shape));
  }
  if (tensor.value && is_plain(tensor.dtype)) return builder.constant(tensor.value);
  const ir::Type type = type_of(builder, tensor, tensor.is_eager ? tensor.value.shape() : tensor.shape);
  if (tensor.known.empty()) return unknown(builder, type);
  Exprs parts;
  for (const auto& value : tensor.known) {
    parts.push_back(
        insert_axis(value ? cast(builder.index(*value), tensor.dtype) : unknown(builder, {.dtype = tensor.dtype}), 0));
  }
  Exprs dims;
  for (ir::Value* dim : type.dims) dims.emplace_back(builder, dim);
  return reshape(concat(parts, 0), dims);
}

void describe(graph::TensorState& tensor, Expr value) {
  const ir::Type& type = value.type();
  if (is_handle(type.dtype)) {
    tensor.element_dtype = type.element_dtype;
    (is_handle(tensor.dtype) ? tensor.element_shape : tensor.shape) = type.element.value_or(Shape::unknown_rank());
    return;
  }
  tensor.shape = type.shape();
  const int64_t size = type.static_size().value_or(kMaxKnownElements + 1);
  if (is_floating(type.dtype) || size > kMaxKnownElements) return;
  std::vector<std::optional<int64_t>> known;
  std::vector<int64_t> values;
  for (int64_t i = 0; i < size; ++i) {
    if (const auto& found = known.emplace_back(element(value, i).known())) values.push_back(*found);
  }
  if (values.size() == known.size()) {
    tensor.value = Array::of_integers(type.dtype, to_dims(tensor.shape), values);
  } else if (!values.empty()) {
    tensor.known = std::move(known);
  }
}

}  // namespace

void infer_from_lowering(graph::Node& node) {
  ir::Builder builder;
  Exprs inputs;
  const int count = static_cast<int>(node.inputs.size());
  for (int i = 0; i < count; ++i) inputs.push_back(stand_in(builder, node.input(i), node.op->input(i, count).role));
  Environment environment;
  Lowering lowering(builder, node, std::move(inputs), environment);
  try {
    node.op->lower(lowering);
  } catch (const Needs&) {
    return;
  }
  for (int i = 0; i < std::ssize(node.outputs); ++i) describe(node.output(i), lowering.outputs[i]);
}

}  // namespace eddyflow::lower
