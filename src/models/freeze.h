#pragma once

#include <map>

#include "codecs/graph.pb.h"
#include "tensor/array.h"

namespace eddyflow::models {

/// The nodes that these need, in their order, with the whole library.
proto::GraphDef extract_sub_graph(const proto::GraphDef& graph, const std::vector<std::string>& nodes);

/// Turns variables, by the names of their nodes, into constants. Raises if the graph would change one.
void freeze(proto::GraphDef& graph, const std::map<std::string, Array>& values);

}  // namespace eddyflow::models
