#pragma once

// Builds the ops of TensorFlow's graphs and functions in the current graph. An op that cannot be built for want of
// something becomes an `Unimplemented`, which is an error only in a run that needs it.

#include "graph/graph.h"
#include "models/outline.h"

namespace eddyflow::models {

/// The functions of a GraphDef, which must outlive this.
class Library {
 public:
  explicit Library(const proto::GraphDef& graph);

  const proto::FunctionDef* find(const std::string& name) const;
  const Outline& outline(const std::string& name, const proto::NodeDef& call);
  /// The version of TensorFlow's format that the graph was written in.
  const int producer;

 private:
  Outline::Functions functions_;
  std::map<std::string, Outline> outlines_;
  /// Of functions that take attributes, one for each call.
  std::deque<Outline> instances_;
};

struct ImportOptions {
  /// Empty, or ends in a slash.
  std::string prefix;
  /// Tensors of the file, and what replaces each. A variable's replacement may be a handle.
  std::vector<std::pair<std::string, Tensor>> input_map;
};

/// Gives the name that each node now has.
std::map<std::string, std::string> import_graph(const proto::GraphDef& graph, const ImportOptions& options = {});

Tensors import_call(Library& library, const std::string& function, const Tensors& arguments);

/// The op's type as TensorFlow would name it.
std::string_view shown_type(const graph::Node& node);

}  // namespace eddyflow::models
