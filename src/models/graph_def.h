#pragma once

#include "graph/graph.h"

namespace eddyflow::models {

/// The op's type as TensorFlow would name it.
std::string_view shown_type(const graph::Node& node);

/// A serialized GraphDef with every op and edge of the graph, for TensorBoard to draw. A loop or
/// a branch is one node that takes the results of the ops inside it.
std::string describe_graph(const graph::Graph& graph);

}  // namespace eddyflow::models
