#pragma once

// The nodes of a GraphDef or of a function, as they are written. Their type attributes come from their inputs.

#include <variant>

#include "models/signatures.h"

namespace eddyflow::models {

/// A tensor in a file: an output of a node, or without one, the argument that `suffix` names.
struct Value {
  proto::NodeDef* node = nullptr;
  std::string suffix;
  DType dtype = float32;

  std::string edge() const { return node == nullptr ? suffix : node->name() + suffix; }
};
using Values = std::vector<Value>;

/// A number takes the dtype that the op asks for.
using Term = std::variant<Value, int64_t>;
using Terms = std::vector<Term>;

class Sheet {
 public:
  using Nodes = google::protobuf::RepeatedPtrField<proto::NodeDef>;
  /// `is_taken` says which names are kept for other nodes.
  Sheet(Nodes& nodes, bool is_function, std::function<bool(const std::string&)> is_taken)
      : nodes_(nodes), is_function_(is_function), is_taken_(std::move(is_taken)) {}

  /// Integers are cast to the dtype that the op asks for.
  Values add(const std::string& op, const Terms& inputs, const graph::Attrs& attrs = {});
  Value operator()(const std::string& op, const Terms& inputs, const graph::Attrs& attrs = {}) {
    return add(op, inputs, attrs).at(0);
  }
  Value constant(const Array& value);
  Value integers(const std::vector<int64_t>& values, DType dtype = int32);
  Value cast(const Value& x, DType dtype);

  proto::NodeDef& last() { return *nodes_.rbegin(); }
  int size() const { return nodes_.size(); }

  /// The nodes that are added are named inside this, and get these control inputs.
  std::string stem;
  std::vector<std::string> controls;

 private:
  Nodes& nodes_;
  bool is_function_;
  std::function<bool(const std::string&)> is_taken_;
  absl::flat_hash_map<std::string, int> uses_;
};

}  // namespace eddyflow::models
