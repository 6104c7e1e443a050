#include "autodiff/custom.h"

#include "autodiff/tape.h"

namespace eddyflow::autodiff {

Tensors with_gradient(const Tensors& outputs, const Tensors& inputs, graph::GradientRule rule) {
  static const graph::OpDef& op = graph::find_op("IdentityN");
  const auto shared = std::make_shared<const graph::GradientRule>(std::move(rule));
  Tensors all;
  for (const Tensor& output : outputs) all.push_back(call_op("StopGradient", {output}));
  all.insert(all.end(), inputs.begin(), inputs.end());
  if (graph::graph_for(all) != nullptr) {
    const Applied applied = apply_op(op, all, {{"N", std::ssize(outputs)}});
    applied.node->rule = shared;
    return applied.outputs;
  }
  Tensors results;
  for (const Tensor& output : outputs) results.push_back(call_op("StopGradient", {output}));
  if (Tape::notice(op, all)) Tape::record(op, std::move(all), {}, results, shared);
  return results;
}

void set_checked(Backprop& backprop, int index, const Tensor& values, const Tensor& indices) {
  if (!backprop.wants(index) || !values.defined()) return;
  const Tensor& input = backprop.input(index);
  const graph::TensorState& state = *input.state();
  if (values.state()->value_dtype() != state.value_dtype()) {
    fail(ErrorCode::kValue, "the gradient function gave a {} for an input of dtype {}; cast it",
         name_of(values.dtype()), name_of(state.value_dtype()));
  }
  // As in TensorFlow, only a session's graph refuses a gradient that would merely broadcast.
  const Shape shape = state.dtype == DType::kResource ? state.element_shape : input.shape();
  const graph::Graph* graph = graph::current_graph();
  if (graph != nullptr && !graph->is_function() && !indices.defined() && !shape.is_compatible_with(values.shape())) {
    fail(ErrorCode::kValue, "the gradient function gave shape {} for the input '{}' of shape {}",
         values.shape().to_string(), input.name(), shape.to_string());
  }
  backprop.set(index, indices.defined() ? Gradient(Rows{values, indices}) : Gradient(values));
}

}  // namespace eddyflow::autodiff
