// A gradient never changes a forward loop or branch. It builds a backward one beside it, whose ops
// simply name the forward tensors; Graph::resolve turns those names into Saved ops.

#include "autodiff/backprop.h"

#include "autodiff/activity.h"
#include "graph/control.h"

namespace eddyflow::autodiff {
namespace {

using graph::Node;
using graph::Region;
using graph::TensorState;

Tensor zero_gradient(const Tensor& like) { return call_op("ZerosLike", {like}); }

Shape gradient_shape(const Tensor& tensor) {
  return tensor.dtype() == DType::kResource ? tensor.state()->element_shape : tensor.shape();
}

Tensor add_gradients(Tensor sum, Tensor term) {
  if (sum.dtype() == DType::kVariant) return call_op_consuming("TensorArrayGradAdd", std::move(sum), std::move(term));
  // A slice's gradient goes straight into the sum, so that it costs the slice and not the whole.
  const Node* node = term.state()->node;
  if (node != nullptr && node->op->additive && node->input(0).node != nullptr &&
      node->input(0).node->op->name == "ZerosLike") {
    Tensors inputs = node->inputs;
    inputs[0] = std::move(sum);
    return apply_op(*node->op, std::move(inputs), node->attrs).outputs[0];
  }
  return call_op_consuming("AddV2", std::move(sum), std::move(term));
}

class Sweep {
 public:
  Sweep(const Tensors& targets, const Tensors& sources, Producer producer) : activity_(targets, sources, producer) {
    for (const Tensor& source : sources) sources_.insert(source.state());
  }

  bool is_active(const Tensor& tensor) const { return activity_.is_active(tensor); }

  void accumulate(const Tensor& tensor, Tensor gradient) {
    if (!gradient.defined() || !is_active(tensor)) return;
    Tensor& sum = sums_[tensor.state()];
    sum = sum.defined() ? add_gradients(std::move(sum), std::move(gradient)) : std::move(gradient);
  }

  /// The sum so far. It is dropped to free its memory, unless the caller asked for it.
  Tensor consume(const Tensor& tensor) {
    return sources_.contains(tensor.state()) ? sums_[tensor.state()] : take(tensor);
  }

  void run(const Region* region) {
    for (const Node* node : activity_.nodes(region)) {
      const graph::LocationScope location(node->location, /*forced=*/node->region != nullptr);
      const graph::NameScope scope(graph::current_graph(),
                                   (node->name.empty() ? node->op->name : node->name) + "_grad");
      if (is_loop(*node)) {
        loop(*node);
      } else if (is_branch(*node)) {
        branch(*node);
      } else if (node->op->gradient) {
        op(*node);
      }
    }
  }

 private:
  Tensor take(const Tensor& tensor) {
    auto entry = sums_.extract(tensor.state());
    return entry.empty() ? Tensor() : std::move(entry.mapped());
  }

  Tensor take_or_zeros(const Tensor& tensor) {
    Tensor sum = take(tensor);
    return sum.defined() ? sum : zero_gradient(tensor);
  }

  void op(const Node& node) {
    Tensors upstream;
    for (const Tensor& output : node.outputs) upstream.push_back(consume(output));
    if (std::ranges::none_of(upstream, &Tensor::defined)) return;
    std::vector<bool> wanted;
    for (const Tensor& input : node.inputs) wanted.push_back(is_active(input));
    Backprop backprop(node, std::move(upstream), std::move(wanted));
    node.op->gradient(backprop);
    Tensors results = backprop.take_results();
    for (size_t i = 0; i < results.size(); ++i) accumulate(node.inputs[i], std::move(results[i]));
  }

  void loop(const Node& forward) {
    const Region& body = *forward.regions[1];
    const Tensors captures = activity_.captures(forward);
    graph::LoopSpec spec{
        .trusted = true, .mirrored = &body, .iterations = forward.outputs.back(), .reversed = !body.reversed};
    std::vector<size_t> carried;
    for (size_t i = 0; i < body.params.size(); ++i) {
      if (!is_active(body.params[i])) continue;
      carried.push_back(i);
      const Tensor upstream = consume(forward.outputs[i]);
      spec.initial.push_back(upstream.defined() ? upstream : zero_gradient(forward.outputs[i]));
      spec.invariants.push_back(body.params[i].shape());
    }
    for (const Tensor& capture : captures) {
      spec.initial.push_back(take_or_zeros(capture));
      spec.invariants.push_back(gradient_shape(capture));
    }

    const auto backward_body = [&](const Tensors& params) {
      for (size_t j = 0; j < captures.size(); ++j) accumulate(captures[j], params[carried.size() + j]);
      for (size_t j = 0; j < carried.size(); ++j) accumulate(body.results[carried[j]], params[j]);
      run(&body);
      Tensors next;
      for (const size_t i : carried) next.push_back(take_or_zeros(body.params[i]));
      for (const Tensor& capture : captures) next.push_back(take(capture));
      return next;
    };
    const Node& backward =
        build_loop(*graph::current_graph(), spec, [](const Tensors& none) { return none; }, backward_body);
    for (size_t j = 0; j < captures.size(); ++j) accumulate(captures[j], backward.outputs[carried.size() + j]);
    for (size_t j = 0; j < carried.size(); ++j) accumulate(forward.inputs[carried[j]], backward.outputs[j]);
  }

  void branch(const Node& forward) {
    const Tensors captures = activity_.captures(forward);
    Tensors upstream;
    for (const Tensor& output : forward.outputs) upstream.push_back(consume(output));
    // Each arm adds to the sums so far, so that an arm with nothing to add costs nothing.
    Tensors before;
    for (const Tensor& capture : captures) before.push_back(take(capture));

    const auto backward_arm = [&](int index) {
      const Region& arm = *forward.regions[index];
      for (size_t j = 0; j < captures.size(); ++j) accumulate(captures[j], before[j]);
      for (size_t i = 0; i < upstream.size(); ++i) accumulate(arm.results[i], upstream[i]);
      run(&arm);
      Tensors sums;
      for (const Tensor& capture : captures) sums.push_back(take_or_zeros(capture));
      return sums;
    };
    const Node& backward = build_branch(*graph::current_graph(), forward.inputs[0], backward_arm, &forward);
    for (size_t j = 0; j < captures.size(); ++j) accumulate(captures[j], backward.outputs[j]);
  }

  Activity activity_;
  absl::flat_hash_set<const TensorState*> sources_;
  absl::flat_hash_map<const TensorState*, Tensor> sums_;
};

}  // namespace

Tensor Backprop::upstream(int index) const {
  return has_upstream(index) ? upstream_[index] : zero_gradient(output(index));
}

std::vector<Operand> Backprop::all_upstream() const {
  std::vector<Operand> all;
  all.reserve(upstream_.size());
  for (int i = 0; i < std::ssize(upstream_); ++i) all.emplace_back(upstream(i));
  return all;
}

Tensors backpropagate(const Tensors& targets, const Tensors& seeds, const Tensors& sources, Producer producer) {
  graph::Graph* graph = graph::graph_for(targets);
  const Scoped building(graph::thread_graph(), graph);
  for (const Tensor& source : sources) {
    const Node* node = source.is_eager() ? nullptr : source.state()->node;
    for (const Region* home = node == nullptr ? nullptr : node->region; home != nullptr && home->owner != nullptr;
         home = home->parent) {
      if (home->owner->id != 0)
        fail(ErrorCode::kValue,
             "cannot take a gradient with respect to '{}' from outside the loop or branch that it is in",
             source.name());
    }
  }

  Sweep sweep(targets, sources, producer);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!sweep.is_active(targets[i])) continue;
    const bool seeded = i < seeds.size() && seeds[i].defined();
    sweep.accumulate(targets[i], seeded ? seeds[i] : call_op("OnesLike", {targets[i]}));
  }
  sweep.run(nullptr);

  Tensors gradients;
  for (const Tensor& source : sources) {
    TensorState* gradient = gradients.emplace_back(sweep.consume(source)).state();
    if (gradient != nullptr && !gradient->is_eager && !is_handle(gradient->dtype) &&
        gradient->shape.is_compatible_with(gradient_shape(source))) {
      gradient->shape = gradient->shape.merge_with(gradient_shape(source));
    }
  }
  return gradients;
}

Tensors graph_gradients(const Tensors& targets, const Tensors& seeds, const Tensors& sources, const Tensors& stops) {
  graph::Graph* graph = graph::graph_for(targets);
  if (graph == nullptr)
    fail(ErrorCode::kRuntime, "gradients is not supported when eager execution is enabled. Use GradientTape instead.");
  absl::flat_hash_set<const TensorState*> stopped;
  for (const Tensor& stop : stops) stopped.insert(stop.state());
  return backpropagate(targets, seeds, sources,
                       [&](const TensorState& tensor) { return stopped.contains(&tensor) ? nullptr : tensor.node; });
}

}  // namespace eddyflow::autodiff
