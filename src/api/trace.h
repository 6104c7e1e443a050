#pragma once

#include <map>

#include "api/runner.h"
#include "autodiff/gradient.h"

namespace eddyflow::api {

/// One traced graph of a function.
class Trace final : public Object {
 public:
  Trace(std::shared_ptr<const graph::Graph> graph, Tensors params, Tensors results);

  /// In eager mode this runs the function, and in a graph it builds the function's ops there.
  Tensors call(const Tensors& arguments);

  /// Builds the function's ops in the current graph, with these in place of tensors that it captures.
  Tensors build(const Tensors& arguments, const std::vector<std::pair<Tensor, Tensor>>& captures) const;

  struct Backward {
    /// Takes the inputs of a recorded call, and then the gradients of its results.
    Ref<Trace> trace;
    /// What it returns, for the inputs that need a gradient.
    autodiff::FlatGradients gradients;
  };
  /// `wanted` says which inputs need a gradient, and then which results have one.
  const Backward& backward(const std::vector<bool>& wanted);

  /// For a garbage collector: the graphs that go when the one reference to this trace does.
  void for_each_own_graph(absl::FunctionRef<void(const graph::Graph&)> visit) const;

 private:
  Runner& runner();

  std::shared_ptr<const graph::Graph> graph_;
  Tensors params_;
  Tensors results_;
  /// The eager tensors that it uses and that a gradient may reach, and its random streams.
  Tensors captures_;
  /// If so, the last input of a recorded call is its journal.
  bool calls_host_;
  std::mutex mutex_;
  std::optional<Runner> runner_;
  std::map<std::vector<bool>, Backward> backward_;
};

/// A placeholder in the current graph for a tensor like this one, of this shape.
Tensor placeholder_like(const Tensor& tensor, const Shape& shape);

}  // namespace eddyflow::api
