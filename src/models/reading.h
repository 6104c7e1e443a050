#pragma once

// An op of a file that Eddyflow has under the same name, inputs and attributes is built as it stands. Any other has a
// reader, which builds it from those that there are.

#include <eddyflow/ops.h>

#include "autodiff/apply.h"
#include "models/import.h"

namespace eddyflow::models {

/// What lasts through one import, with all its calls.
struct ImportState {
  Library& library;
  int call_depth = 0;
  int64_t nodes = 0;
  /// Whether an op has been left unimplemented, so that dtypes after it may be guesses.
  bool has_gaps = false;
  /// Variables and tables, by the name under which several nodes share one.
  absl::flat_hash_map<std::string, Tensor> shared;
  /// Something that was pushed on each stack.
  absl::flat_hash_map<const graph::TensorState*, Tensor> pushed;
};

/// What a reader sees: a node, and the tensors that its inputs have become.
struct Reading {
  const proto::NodeDef& def;
  Tensors inputs;
  /// Those that its signature hands on.
  graph::Attrs attrs;
  ImportState& state;

  const Tensor& operator[](size_t index) const { return inputs[index]; }
  std::vector<Operand> operands() const { return {inputs.begin(), inputs.end()}; }
  /// An empty value if the node lacks it.
  const proto::AttrValue& attr(const std::string& name) const;
  template <class T>
  T attr_or(const std::string& name, T fallback) const {
    const auto value = read_attr(attr(name));
    return value && std::holds_alternative<T>(*value) ? std::get<T>(*value) : fallback;
  }
  DType dtype(const std::string& name) const;
  /// Builds one of the file's functions here.
  Tensors call(const proto::NameAttrList& function, const Tensors& arguments) const;
};

using Reader = std::function<Tensors(Reading&)>;

/// Null if the op is built as it stands.
const Reader* find_reader(const std::string& op);
/// `ops` are separated by spaces. Adding happens only while the library loads.
void add_readers(const char* ops, const Reader& reader);
inline void add_reader(const char* ops, const std::function<Tensor(Reading&)>& reader) {
  add_readers(ops, [reader](Reading& r) { return Tensors{reader(r)}; });
}

/// Builds a node that is no part of a loop's or a branch's frame, under this name. It gives the node that stands for
/// it, whose outputs are its own, and which needs all its effects.
graph::Node& build_op(const Vertex& vertex, Tensors inputs, const std::string& name, ImportState& state);
/// A node that stands for one that cannot be built.
graph::Node& build_gap(const Vertex& vertex, Tensors inputs, const std::string& name, const std::string& reason,
                       ImportState& state);

/// Adds to what is known of a node's outputs the shapes that the file records for them.
void take_recorded_shapes(const proto::NodeDef& def, const graph::Node& node);

/// Builds all the nodes of an outline under these names, and gives its results.
Tensors build_outline(const Outline& outline, const Tensors& given, const std::vector<std::string>& names,
                      ImportState& state);
/// A name for each node that nothing in the current graph has.
std::vector<std::string> choose_names(const Outline& outline, const std::string& prefix);

/// The op that made a tensor, if it is one of this type. It looks through the nodes that only give a name.
const graph::Node* made_by(const Tensor& tensor, std::string_view op);

/// The element dtype of a variant of which the graph does not know what it holds.
constexpr DType kOpaque = boolean;
/// A variant, described as holding `dtype`. With `is_list`, a run checks that it is such a list.
Tensor variant_as(const Tensor& x, DType dtype, bool is_list);

}  // namespace eddyflow::models
