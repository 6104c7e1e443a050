#pragma once

#include <absl/functional/function_ref.h>

#include "autodiff/gradient.h"

namespace eddyflow::autodiff {

/// Whether a gradient can reach it: it is floating, or holds floats.
inline bool is_differentiable(const graph::TensorState& tensor) {
  const DType dtype = tensor.value_dtype();
  // A gradient that meets one of the last three raises, rather than stop short.
  return is_floating(dtype) || dtype == DType::kFloat16 || dtype == DType::kComplex64 || dtype == DType::kComplex128;
}

/// What a gradient rule sees: a forward op, and the gradients of its outputs.
class Backprop {
 public:
  Backprop(const graph::Node& node, Gradients upstream, std::vector<bool> wanted)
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
  Tensor take_upstream() { return take_gradient(0).dense(output()); }
  /// The same in the form that it came in, to pass on.
  Gradient take_gradient(int index) { return std::exchange(upstream_[index], {}); }
  std::vector<Operand> all_upstream() const;

  bool wants(int index) const { return wanted_[index]; }
  const std::vector<bool>& wanted() const { return wanted_; }
  void set(int index, Gradient gradient) { results_[index] = std::move(gradient); }
  /// Builds the gradient of an input only if it is wanted.
  void give(int index, absl::FunctionRef<Tensor()> gradient) {
    if (wants(index)) set(index, gradient());
  }
  Gradients take_results() { return std::move(results_); }

 private:
  /// Rows are made dense once, when first asked for.
  mutable Gradients upstream_;
  std::vector<bool> wanted_;
  Gradients results_;
};

/// The rule of an op whose output is its first input.
void pass_gradient(Backprop& backprop);

/// Whether the op gathers along the first axis, and so has Rows as its gradient.
bool gathers_rows(const graph::Node& node);

/// The op that made a tensor, or null if the gradient stops there.
using Producer = absl::FunctionRef<const graph::Node*(const graph::TensorState&)>;

/// What to differentiate.
struct Request {
  Tensors targets;
  /// The gradients of the targets, with ones for any left out or undefined.
  Tensors seeds;
  Tensors sources;
  /// Whether a loop or branch that only gathers from a source lists the rows, and does not add them up.
  bool keeps_rows = false;
};

/// The reverse sweep. There is no gradient for a source that no target depends on.
Gradients backpropagate(const Request& request, Producer producer);

/// The same through a graph, not passing the tensors in `stops`.
Gradients graph_gradients(const Request& request, const Tensors& stops = {});

}  // namespace eddyflow::autodiff
