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

/// What a language binding does in its own way.
struct Host {
  /// Finds the user's line, when no forced LocationScope gives one.
  SourceLocation (*locate_user)() = nullptr;
  /// Makes the graph of a function that the user's own gradients may add to.
  std::shared_ptr<Graph> (*make_function)(const Graph* outer) = [](const Graph* outer) {
    return std::make_shared<Graph>(/*is_function=*/true, outer);
  };
  /// Does Graph::keep where the binding's garbage collector can see it.
  void (*keep)(const Graph& holder, const Graph& held) = nullptr;
};
extern Host host;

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
