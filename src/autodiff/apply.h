#pragma once

#include "graph/building.h"

namespace eddyflow {

struct Applied {
  Tensors outputs;
  /// Null if the op has run.
  graph::Node* node = nullptr;
};

/// The way in for every op: runs it now or adds it to a graph, and shows it to the tapes.
Applied apply_op(const graph::OpDef& op, Tensors inputs, graph::Attrs attrs = {}, const std::string& name = "");

/// The same by name, with numbers converted to suit their neighbours.
Tensors call_op_all(std::string_view op, const std::vector<Operand>& operands, graph::Attrs attrs = {});
/// For an op with one output.
inline Tensor call_op(std::string_view op, const std::vector<Operand>& operands, graph::Attrs attrs = {}) {
  return std::move(call_op_all(op, operands, std::move(attrs))[0]);
}

/// The same, handing the tensors over so that an eager op may update them in place.
template <class... Inputs>
Tensor call_op_consuming(std::string_view op, Inputs... inputs) {
  Tensors list;
  (list.push_back(std::move(inputs)), ...);
  return std::move(apply_op(graph::find_op(op), std::move(list)).outputs[0]);
}

/// An eager tensor, or a Const of the current graph.
Tensor make_constant(Array value, const std::string& name = "");
/// A constant vector.
Tensor integers(std::span<const int64_t> values, DType dtype = int32);

}  // namespace eddyflow
