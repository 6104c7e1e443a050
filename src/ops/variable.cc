// The C++ API's Variable.

#include <eddyflow/variable.h>

#include "ops/state.h"

namespace eddyflow {

Operand::Operand(const Variable& variable, SourceLocation where) : Operand(variable.value(where), where) {}

Variable::Variable(const Operand& initial_value, const std::string& name, bool trainable) {
  const graph::LocationScope location(initial_value.where());
  const Tensor value = initial_value.to_tensor();
  graph::Graph* graph = graph::current_graph();
  if (graph == nullptr) {
    handle_ = ops::make_variable(name, value, value.shape(), trainable);
    return;
  }
  if (graph->is_function() || graph->region != &graph->root()) {
    throw Error(ErrorCode::kValue, "make it outside the function, loop or branch, and capture it")
        .at("Variable", initial_value.where());
  }
  handle_ = apply_op(graph::find_op("VarHandleOp"), {},
                     {{"dtype", value.dtype()}, {"shape", value.shape()}, {"trainable", trainable}}, name)
                .outputs[0];
  apply_op(graph::find_op("AssignVariableOp"), {handle_, value}, {}, handle_.state()->node->name + "/Assign")
      .node->is_initializer = true;
}

Tensor Variable::value(SourceLocation where) const { return call_op("ReadVariableOp", {{handle_, where}}); }
Tensor Variable::sparse_read(const Operand& indices) const {
  return call_op("ResourceGather", {{handle_, indices.where()}, indices});
}
Tensor Variable::gather_nd(const Operand& indices) const {
  return call_op("GatherNd", {value(indices.where()), indices});
}
Tensor Variable::assign(const Operand& value) const { return update("AssignVariableOp", value); }
Tensor Variable::assign_add(const Operand& delta) const { return update("AssignAddVariableOp", delta); }
Tensor Variable::assign_sub(const Operand& delta) const { return update("AssignSubVariableOp", delta); }
Tensor Variable::scatter_update(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterUpdate", updates, indices);
}
Tensor Variable::scatter_add(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterAdd", updates, indices);
}
Tensor Variable::scatter_sub(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterSub", updates, indices);
}
Tensor Variable::scatter_mul(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterMul", updates, indices);
}
Tensor Variable::scatter_div(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterDiv", updates, indices);
}
Tensor Variable::scatter_min(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterMin", updates, indices);
}
Tensor Variable::scatter_max(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterMax", updates, indices);
}
Tensor Variable::scatter_nd_update(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterNdUpdate", updates, indices);
}
Tensor Variable::scatter_nd_add(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterNdAdd", updates, indices);
}
Tensor Variable::scatter_nd_sub(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterNdSub", updates, indices);
}
Tensor Variable::scatter_nd_min(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterNdMin", updates, indices);
}
Tensor Variable::scatter_nd_max(const Operand& indices, const Operand& updates) const {
  return update("ResourceScatterNdMax", updates, indices);
}
Tensor Variable::count_up_to(int64_t limit, SourceLocation where) const {
  return call_op("ResourceCountUpTo", {{handle_, where}}, {{"limit", limit}});
}
DType Variable::dtype() const { return handle_.state()->element_dtype; }
Shape Variable::shape() const { return handle_.state()->element_shape; }

Tensor Variable::update(const char* op, const Operand& value, const std::optional<Operand>& indices) const {
  const graph::LocationScope location(value.where());
  Tensors inputs{handle_};
  if (indices) inputs.push_back(indices->to_tensor());
  inputs.push_back(value.to_tensor(dtype()));
  graph::Node* write = apply_op(graph::find_op(op), std::move(inputs)).node;
  if (write == nullptr) return this->value();
  const Scoped after(write->region->graph->control_inputs, {write});
  return this->value();
}

Tensor global_variables_initializer() {
  graph::Graph* graph = graph::current_graph();
  if (graph == nullptr) return constant(true);
  std::vector<graph::Node*> initializers;
  std::ranges::copy_if(graph->nodes(), std::back_inserter(initializers), &graph::Node::is_initializer);
  const Scoped after(graph->control_inputs, initializers);
  return make_constant(Array::scalar(boolean, true), "init");
}

}  // namespace eddyflow
