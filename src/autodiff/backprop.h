#pragma once

#include <absl/functional/function_ref.h>

#include "autodiff/apply.h"

namespace eddyflow::autodiff {

/// Whether a gradient can reach it: it is floating, or holds floats.
inline bool is_differentiable(const graph::TensorState& tensor) { return is_floating(tensor.value_dtype()); }

/// What a gradient rule sees: a forward op, and the gradients of its outputs.
class Backprop {
 public:
  Backprop(const graph::Node& node, Tensors upstream, std::vector<bool> wanted)
      : node(node), upstream_(std::move(upstream)), wanted_(std::move(wanted)), results_(node.inputs.size()) {}

  const graph::Node& node;

  const Tensor& input(int index) const { return node.inputs[index]; }
  const Tensor& output(int index = 0) const { return node.outputs[index]; }
  int input_count() const { return static_cast<int>(node.inputs.size()); }
  template <class T>
  const T& attr(std::string_view name) const {
    return node.attrs.get<T>(name);
  }

  bool has_upstream(int index) const { return upstream_[index].defined(); }
  /// The gradient of an output; zeros if nothing depends on it.
  Tensor upstream(int index = 0) const;
  /// The same, given up, so that an eager op may update it in place.
  Tensor take_upstream() { return std::move(upstream_[0]); }
  std::vector<Operand> all_upstream() const;

  bool wants(int index) const { return wanted_[index]; }
  void set(int index, Tensor gradient) { results_[index] = std::move(gradient); }
  /// Builds the gradient of an input only if it is wanted.
  void give(int index, absl::FunctionRef<Tensor()> gradient) {
    if (wants(index)) set(index, gradient());
  }
  Tensors take_results() { return std::move(results_); }

 private:
  Tensors upstream_;
  std::vector<bool> wanted_;
  Tensors results_;
};

/// The op that made a tensor, or null if the gradient stops there.
using Producer = absl::FunctionRef<const graph::Node*(const graph::TensorState&)>;

/// The reverse sweep. `seeds` are the gradients of the targets, with ones for any left undefined.
/// The result is undefined for a source that no target depends on.
Tensors backpropagate(const Tensors& targets, const Tensors& seeds, const Tensors& sources, Producer producer);

/// The same through a graph, not passing the tensors in `stops`.
Tensors graph_gradients(const Tensors& targets, const Tensors& seeds, const Tensors& sources,
                        const Tensors& stops = {});

}  // namespace eddyflow::autodiff
