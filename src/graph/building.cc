#include "graph/building.h"

namespace eddyflow::graph {
namespace {
thread_local constinit SourceLocation scoped_location;
}

constinit std::atomic<Graph*> process_graph{nullptr};
constinit Host host;

std::optional<Graph*>& thread_graph() {
  thread_local constinit std::optional<Graph*> graph;
  return graph;
}

Graph* current_graph() { return thread_graph().value_or(process_graph.load(std::memory_order_relaxed)); }

Graph* graph_for(const Tensors& inputs) {
  Graph* graph = current_graph();
  const Node* witness = nullptr;
  for (const Tensor& input : inputs) {
    if (!input.defined()) fail(ErrorCode::kValue, "an input is an undefined tensor");
    if (input.state()->is_eager) continue;
    const Node* node = input.state()->node;
    Graph* home = node == nullptr ? nullptr : node->region->graph;
    if (home == nullptr || (home->is_function() && (graph == nullptr || !graph->sees(*home)))) {
      fail(ErrorCode::kType,
           "an input is a tensor of a function or graph that has been left. Return it from the function, and use the "
           "result.");
    }
    if (graph == nullptr || !graph->sees(*home)) {
      if (witness != nullptr || (graph != nullptr && graph->is_function())) {
        fail(ErrorCode::kValue, "'{}' must be from the same graph as {}", node->name,
             witness == nullptr ? "the function being traced" : "'" + witness->name + "'");
      }
      graph = home;
    }
    witness = node;
  }
  return graph;
}

SourceLocation current_location() {
  return scoped_location.file == nullptr && host.locate_user != nullptr ? host.locate_user() : scoped_location;
}

LocationScope::LocationScope(SourceLocation location, bool forced)
    : location_(scoped_location, forced || (scoped_location.file == nullptr && host.locate_user == nullptr)
                                     ? location
                                     : scoped_location) {}

}  // namespace eddyflow::graph
