#include <eddyflow/function.h>

#include "api/trace.h"
#include "graph/building.h"

namespace eddyflow {

struct Function::State {
  std::function<Tensors(const Tensors&)> body;
  std::recursive_mutex mutex;
  std::map<std::vector<int64_t>, Ref<api::Trace>> traces;

  api::Trace& trace_for(const Tensors& arguments) {
    std::vector<int64_t> key;
    for (const Tensor& argument : arguments) {
      const Shape shape = argument.shape();
      key.insert(key.end(), {static_cast<int64_t>(argument.dtype()), shape.has_rank() ? shape.rank() : kUnknown});
      key.insert(key.end(), shape.dims().begin(), shape.dims().end());
    }
    const std::lock_guard lock(mutex);
    Ref<api::Trace>& trace = traces[key];
    if (trace) return *trace;

    const auto graph = std::make_shared<graph::Graph>(/*is_function=*/true, graph::current_graph());
    const Scoped current(graph::thread_graph(), graph.get());
    Tensors params;
    for (const Tensor& argument : arguments) params.push_back(api::placeholder_like(argument, argument.shape()));
    Tensors results = body(params);
    graph::graph_for(results);
    trace = make<api::Trace>(graph, std::move(params), std::move(results));
    return *trace;
  }
};

Function::Function(std::function<Tensors(const Tensors&)> body) : state_(std::make_shared<State>()) {
  state_->body = std::move(body);
}

Tensors Function::operator()(const Tensors& arguments) const { return state_->trace_for(arguments).call(arguments); }

}  // namespace eddyflow
