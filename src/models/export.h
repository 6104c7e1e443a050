#pragma once

// Writes graphs and functions as TensorFlow runs them. A loop becomes a While and a branch an If, with functions for
// their regions. What was imported is written as it was read.

#include "codecs/graph.pb.h"
#include "graph/graph.h"

namespace eddyflow::models {

class Export {
 public:
  Export();

  void add_graph(const graph::Graph& graph, bool with_shapes);
  /// `params` include the handles that the function captures.
  void add_function(const std::string& name, const graph::Graph& graph, const Tensors& params, const Tensors& results);

  proto::GraphDef file;
  /// What TensorFlow has no form for. Placeholders stand in for it, so that the rest of the file is of use.
  std::vector<std::string> unwritten;
};

}  // namespace eddyflow::models
