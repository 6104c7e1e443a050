#pragma once

// Where this thread's next op goes, and which line of the user's it comes from.

#include "base/scoped.h"
#include "graph/graph.h"

namespace eddyflow::graph {

/// The graph of threads that have chosen none. Null means eager execution.
extern std::atomic<Graph*> process_graph;
/// This thread's choice, if it has made one. Null means eager execution.
std::optional<Graph*>& thread_graph();
Graph* current_graph();

/// The graph for an op with these inputs, or null to run it now. Raises if they cannot meet.
Graph* graph_for(const Tensors& inputs);

/// Set by a language binding, to find the user's line when no forced LocationScope gives one.
extern SourceLocation (*locate_user)();
SourceLocation current_location();

/// Says where the ops built meanwhile come from. The outermost wins, unless an inner is forced.
class LocationScope {
 public:
  explicit LocationScope(SourceLocation location, bool forced = false);

 private:
  Scoped<SourceLocation> location_;
};

/// Appends a unique name to a graph's name scope. Does nothing in eager mode.
class NameScope {
 public:
  NameScope(Graph* graph, const std::string& name) {
    if (graph != nullptr) scope_.emplace(graph->name_scope, graph->unique_name(name) + "/");
  }

 private:
  std::optional<Scoped<std::string>> scope_;
};

}  // namespace eddyflow::graph
