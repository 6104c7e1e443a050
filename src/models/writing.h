#pragma once

// An op that TensorFlow has under the same name, inputs and attributes is written as it stands. Any other has a writer,
// which spells it in TensorFlow's ops.

#include "graph/graph.h"
#include "models/sheet.h"

namespace eddyflow::models {

/// What a writer sees: a node, and its inputs in the file. It raises kUnimplemented if it cannot write this one.
struct Writing {
  const graph::Node& node;
  Values inputs;
  Sheet& sheet;

  const Value& operator[](size_t index) const { return inputs[index]; }
  Terms terms() const { return {inputs.begin(), inputs.end()}; }
  Value operator()(const std::string& op, const Terms& terms, const graph::Attrs& attrs = {}) const {
    return sheet(op, terms, attrs);
  }
  template <class T>
  const T& attr(std::string_view name) const {
    return node.attrs.get<T>(name);
  }
  /// Writes an op with those of the node's attributes that it has, and with the dtypes of the node's outputs.
  Values like_node(const std::string& op, const Terms& terms, graph::Attrs attrs = {}) const;

  Value shape(const Value& x) const { return sheet("Shape", {x}); }
  /// The sizes of `x` from one axis up to another. Either may count from the end.
  Value sizes(const Value& x, const Term& begin, const Term& end = int64_t{kMaxRank}) const;
  Value vector(const Terms& scalars) const { return sheet("Pack", scalars); }
  Value join(Terms vectors) const;
  Value range(const Term& limit) const { return sheet("Range", {0, limit, 1}); }
};

using Writer = std::function<Values(Writing&)>;

/// Writes any op but a loop or a branch.
Values write_op(Writing& writing);
/// `ops` are separated by spaces. Adding happens only while the library loads.
void add_writers(const char* ops, const Writer& writer);
inline void add_writer(const char* ops, const std::function<Value(Writing&)>& writer) {
  add_writers(ops, [writer](Writing& w) { return Values{writer(w)}; });
}

/// Whether a node is written without any of its inputs.
inline bool ignores_inputs(const graph::Node& node) {
  return node.op->name == "ZerosLike" && node.input(0).dtype == DType::kVariant;
}
Value empty_list_gradient(Writing& writing);

}  // namespace eddyflow::models
