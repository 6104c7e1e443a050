#pragma once

#include <eddyflow/tensor.h>

namespace eddyflow {

namespace graph {
class Graph;
}
namespace api {
class SessionState;
}

/// Ops to run later. They are added to the graph whose Scope is the innermost on this thread;
/// outside any, ops run at once.
class Graph {
 public:
  Graph();

  class Scope {
   public:
    explicit Scope(const Graph& graph);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    std::shared_ptr<graph::Graph> graph_;
    std::optional<graph::Graph*> outer_;
  };

 private:
  friend class Session;
  std::shared_ptr<graph::Graph> graph_;
};

Tensor placeholder(DType dtype, const Shape& shape = Shape::unknown_rank(),
                   SourceLocation where = SourceLocation::current());

/// Tensors of a graph, each with the value to use for it.
using Feeds = std::vector<std::pair<Tensor, Tensor>>;

/// Runs a graph, and holds the values of its variables. Many threads may run one session.
class Session {
 public:
  explicit Session(const Graph& graph);

  /// Runs what the fetches need, and nothing else.
  Tensors run(const Tensors& fetches, const Feeds& feeds = {}) const;
  Tensors run(std::initializer_list<Tensor> fetches, const Feeds& feeds = {}) const {
    return run(Tensors(fetches), feeds);
  }
  Tensor run(const Tensor& fetch, const Feeds& feeds = {}) const { return run(Tensors{fetch}, feeds)[0]; }

 private:
  std::shared_ptr<api::SessionState> state_;
};

}  // namespace eddyflow
