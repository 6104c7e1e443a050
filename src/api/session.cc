#include <eddyflow/session.h>

#include <map>

#include "api/runner.h"
#include "graph/building.h"

namespace eddyflow {

class api::SessionState {
 public:
  explicit SessionState(std::shared_ptr<graph::Graph> graph) : graph_(std::move(graph)) {}

  Runner& runner(const Tensors& fetches, const Feeds& feeds) {
    Key key;
    for (const Tensor& fetch : fetches) key.push_back(fetch.state());
    key.push_back(nullptr);
    for (const auto& feed : feeds) key.push_back(feed.first.state());
    if (std::ranges::count(key, nullptr) > 1) fail(ErrorCode::kValue, "a fetch or a feed is an undefined tensor");

    const std::lock_guard lock(mutex_);
    if (const auto found = runners_.find(key); found != runners_.end()) return found->second;
    lower::Signature signature{.graph = graph_.get(), .fetches = fetches};
    for (const auto& feed : feeds) signature.feeds.push_back(feed.first);
    return runners_.try_emplace(std::move(key), std::move(signature), resources_).first->second;
  }

 private:
  /// The fetches, a null, and the feeds. Each runner keeps its own alive.
  using Key = std::vector<const graph::TensorState*>;

  std::shared_ptr<graph::Graph> graph_;
  std::shared_ptr<Resources> resources_ = std::make_shared<Resources>();
  std::mutex mutex_;
  std::map<Key, Runner> runners_;
};

Graph::Graph() : graph_(std::make_shared<graph::Graph>()) {}

Graph::Scope::Scope(const Graph& graph)
    : graph_(graph.graph_), outer_(std::exchange(graph::thread_graph(), graph_.get())) {}

Graph::Scope::~Scope() { graph::thread_graph() = outer_; }

Session::Session(const Graph& graph) : state_(std::make_shared<api::SessionState>(graph.graph_)) {}

Tensors Session::run(const Tensors& fetches, const Feeds& feeds) const {
  Arrays arguments;
  for (const auto& [tensor, value] : feeds) {
    // A constant built under the graph's scope is as good as an eager one.
    arguments.push_back(value.defined() && value.state()->value ? value.state()->value : api::value_of(value));
  }
  Tensors results;
  for (Array& result : state_->runner(fetches, feeds).run(std::move(arguments)))
    results.push_back(graph::eager_tensor(std::move(result)));
  return results;
}

}  // namespace eddyflow
