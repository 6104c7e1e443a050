// A gradient never changes a forward loop or branch. It builds a backward one beside it, whose ops
// simply name the forward tensors; Graph::resolve turns those names into Saved ops.

#include "autodiff/backprop.h"

#include "autodiff/activity.h"
#include "autodiff/recompute.h"
#include "graph/control.h"

namespace eddyflow::autodiff {
namespace {

using graph::Node;
using graph::Region;
using graph::TensorState;

Shape gradient_shape(const Tensor& tensor) {
  return tensor.dtype() == DType::kResource ? tensor.state()->element_shape : tensor.shape();
}

/// What is known of the shape of any number of rows.
Shape any_rows(const Shape& shape) {
  std::vector<int64_t> dims = shape.dims();
  if (dims.empty()) return Shape::unknown_rank();
  dims[0] = kUnknown;
  return Shape(std::move(dims));
}

class Sweep {
 public:
  Sweep(const Request& request, Producer producer) : activity_(request, producer), recomputation_(producer) {
    for (const Tensor& source : request.sources) sources_.insert(source.state());
  }

  bool is_active(const Tensor& tensor) const { return activity_.is_active(tensor); }

  std::span<const Node* const> outermost_nodes() const { return activity_.nodes(nullptr); }

  void accumulate(const Tensor& tensor, Gradient gradient) {
    if (gradient.defined() && is_active(tensor)) sums_[tensor.state()].add(std::move(gradient));
  }

  /// The sum so far. It is dropped to free its memory, unless the caller asked for it.
  Gradient consume(const Tensor& tensor) {
    return sources_.contains(tensor.state()) ? sums_[tensor.state()] : take(tensor);
  }

  void run(const Region* region) {
    for (const Node* node : activity_.nodes(region)) {
      const graph::LocationScope location(node->location, /*forced=*/node->region != nullptr);
      const graph::NameScope scope(graph::current_graph(),
                                   (node->name.empty() ? node->op->name : node->name) + "_grad");
      if (!node->regions.empty()) {
        control(*node, consume_outputs(*node));
      } else if (node->gradient()) {
        op(*node);
      }
    }
  }

 private:
  using Sums = absl::flat_hash_map<const TensorState*, Gradient>;

  Gradient take(const Tensor& tensor) {
    auto entry = sums_.extract(tensor.state());
    return entry.empty() ? Gradient() : std::move(entry.mapped());
  }

  /// Takes the sums of the tensors that a region uses from outside, to pass into or out of it.
  Tensors take_all(const Tensors& captures) {
    Tensors sums;
    for (const Tensor& capture : captures) {
      if (activity_.keeps_rows(capture)) {
        const Rows rows = take(capture).rows(capture);
        sums.insert(sums.end(), {rows.values, call_op("Cast", {rows.indices}, {{"DstT", int64}})});
      } else {
        sums.push_back(take(capture).dense(capture));
      }
    }
    return sums;
  }

  /// The reverse of take_all.
  void accumulate_all(const Tensors& captures, std::span<const Tensor> sums) {
    for (auto next = sums.begin(); const Tensor& capture : captures) {
      const bool as_rows = activity_.keeps_rows(capture);
      accumulate(capture, as_rows ? Gradient(Rows{next[0], next[1]}) : Gradient::running(next[0]));
      next += as_rows ? 2 : 1;
    }
  }

  Gradients consume_outputs(const Node& node) {
    Gradients upstream;
    for (const Tensor& output : node.outputs) upstream.push_back(consume(output));
    return upstream;
  }

  void control(const Node& node, Gradients upstream) {
    is_loop(node) ? loop(node, std::move(upstream)) : branch(node, upstream);
  }

  /// What a region owes to the insides of a loop or branch around it cannot leave the region, since
  /// that runs another number of times. So it goes back through that loop or branch right here.
  void run_inside(const Region& region) {
    const std::vector<const Node*> outer = activity_.mirrored_from(region);
    Sums owed_by_others;
    for (auto sum = outer.empty() ? sums_.end() : sums_.begin(); sum != sums_.end();) {
      const Node* home = sum->first->node;
      const auto holds_it = [&](const Node* node) {
        return std::ranges::any_of(node->regions, [&](const Region* own) { return own->encloses(*home->region); });
      };
      const auto current = sum++;
      if (home != nullptr && std::ranges::any_of(outer, holds_it)) owed_by_others.insert(sums_.extract(current));
    }
    run(&region);
    for (const Node* node : outer) control(*node, Gradients(node->outputs.size()));
    sums_.merge(owed_by_others);
  }

  void op(const Node& node) {
    Gradients upstream = consume_outputs(node);
    if (std::ranges::none_of(upstream, &Gradient::defined)) return;
    std::vector<bool> wanted;
    for (const Tensor& input : node.inputs) wanted.push_back(is_active(input));
    const std::optional<Node> again = node.recomputed ? std::optional(recomputation_.again(node)) : std::nullopt;
    Backprop backprop(again ? *again : node, std::move(upstream), std::move(wanted));
    node.gradient()(backprop);
    Gradients results = backprop.take_results();
    for (size_t i = 0; i < results.size(); ++i) accumulate(node.inputs[i], std::move(results[i]));
  }

  void loop(const Node& forward, Gradients upstream) {
    const Region& body = *forward.regions[1];
    const Tensors captures = activity_.captures(forward);
    graph::LoopSpec spec{
        .trusted = true, .mirrored = &body, .iterations = forward.outputs.back(), .reversed = !body.reversed};
    std::vector<size_t> carried;
    for (size_t i = 0; i < body.params.size(); ++i) {
      if (!is_active(body.params[i])) continue;
      carried.push_back(i);
      spec.initial.push_back(std::move(upstream[i]).dense(forward.outputs[i]));
      spec.invariants.push_back(body.params[i].shape());
    }
    std::ranges::copy(take_all(captures), std::back_inserter(spec.initial));
    for (const Tensor& capture : captures) {
      const bool as_rows = activity_.keeps_rows(capture);
      spec.invariants.push_back(as_rows ? any_rows(gradient_shape(capture)) : gradient_shape(capture));
      if (as_rows) spec.invariants.push_back({kUnknown});
    }

    const auto backward_body = [&](const Tensors& params) {
      accumulate_all(captures, std::span(params).subspan(carried.size()));
      for (size_t j = 0; j < carried.size(); ++j) accumulate(body.results[carried[j]], params[j]);
      run_inside(body);
      Tensors next;
      for (const size_t i : carried) next.push_back(take(body.params[i]).dense(body.params[i]));
      std::ranges::copy(take_all(captures), std::back_inserter(next));
      return next;
    };
    const Node& backward =
        build_loop(*graph::current_graph(), spec, [](const Tensors& none) { return none; }, backward_body);
    accumulate_all(captures, std::span(backward.outputs).subspan(carried.size()));
    for (size_t j = 0; j < carried.size(); ++j) accumulate(forward.inputs[carried[j]], backward.outputs[j]);
  }

  void branch(const Node& forward, const Gradients& upstream) {
    const Tensors captures = activity_.captures(forward);
    // Each arm adds to the sums so far, so that an arm with nothing to add costs nothing.
    Gradients before;
    for (const Tensor& capture : captures) before.push_back(take(capture));

    const auto backward_arm = [&](int index) {
      const Region& arm = *forward.regions[index];
      for (size_t j = 0; j < captures.size(); ++j) accumulate(captures[j], before[j]);
      for (size_t i = 0; i < upstream.size(); ++i) accumulate(arm.results[i], upstream[i]);
      run_inside(arm);
      return take_all(captures);
    };
    accumulate_all(captures, build_branch(*graph::current_graph(), forward.inputs[0], backward_arm, &forward).outputs);
  }

  Activity activity_;
  Recomputation recomputation_;
  absl::flat_hash_set<const TensorState*> sources_;
  Sums sums_;
};

void check_reachable(const Tensor& source) {
  const Node* node = source.is_eager() ? nullptr : source.state()->node;
  for (const Region* home = node == nullptr ? nullptr : node->region; home != nullptr && home->owner != nullptr;
       home = home->parent) {
    if (home->owner->id != 0) {
      fail(ErrorCode::kValue,
           "cannot take a gradient with respect to '{}' from outside the loop or branch that it is in", source.name());
    }
  }
}

/// Gives a gradient all that is known of its source's shape.
Gradient with_shape_of(const Tensor& source, Gradient gradient) {
  if (!gradient.defined() || gradient.is_sparse()) return gradient;
  Tensor dense = std::move(gradient).dense(source);
  TensorState& state = *dense.state();
  if (!state.is_eager && !is_handle(state.dtype) && state.shape.is_compatible_with(gradient_shape(source)))
    state.shape = state.shape.merge_with(gradient_shape(source));
  return dense;
}

}  // namespace

Tensor Backprop::upstream(int index) const {
  const bool defined = has_upstream(index);
  Tensor dense = std::move(upstream_[index]).dense(output(index));
  upstream_[index] = defined ? dense : Tensor();
  return dense;
}

std::vector<Operand> Backprop::all_upstream() const {
  std::vector<Operand> all;
  all.reserve(upstream_.size());
  for (int i = 0; i < std::ssize(upstream_); ++i) all.emplace_back(upstream(i));
  return all;
}

void pass_gradient(Backprop& backprop) { backprop.set(0, backprop.take_gradient(0)); }

bool gathers_rows(const Node& node) {
  if (node.rule) return false;
  if (node.op->name == "ResourceGather") return true;
  if (node.op->name == "GatherNd") {
    const Shape indices = node.inputs[1].shape();
    return indices.has_rank() && indices.rank() == 2 && indices[1] == 1 && node.attrs.get<int64_t>("batch_dims") == 0;
  }
  if (node.op->name != "GatherV2") return false;
  const Array& axis = node.input(2).value;
  return axis && axis.size() == 1 && axis.integer(0) == 0;
}

Gradients backpropagate(const Request& request, Producer producer) {
  const auto& [targets, seeds, sources, keeps_rows] = request;
  const Scoped building(graph::thread_graph(), graph::graph_for(targets));
  std::ranges::for_each(sources, check_reachable);

  Sweep sweep(request, producer);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!sweep.is_active(targets[i])) continue;
    const bool seeded = i < seeds.size() && seeds[i].defined();
    sweep.accumulate(targets[i], seeded ? seeds[i] : call_op("OnesLike", {targets[i]}));
  }
  sweep.run(nullptr);

  Gradients gradients;
  for (const Tensor& source : sources) gradients.push_back(with_shape_of(source, sweep.consume(source)));
  if (graph::current_graph() == nullptr || std::ranges::all_of(gradients, &Gradient::defined)) return gradients;

  // A loop that is differentiated at all also starts from zeros for each result that is only stopped.
  const Activity stopped({targets, {}, sources}, producer, Paths::kThroughStops);
  Tensors starts = targets;
  for (const Node* node : sweep.outermost_nodes()) {
    if (is_loop(*node))
      std::ranges::copy_if(node->outputs, std::back_inserter(starts), std::bind_front(&Activity::is_active, &stopped));
  }
  const Activity loose({starts, {}, sources}, producer, Paths::kLoose);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (loose.is_active(sources[i]) && !sweep.is_active(sources[i])) gradients[i] = Gradient().dense(sources[i]);
  }
  return gradients;
}

Gradients graph_gradients(const Request& request, const Tensors& stops) {
  const graph::Graph* graph = graph::graph_for(request.targets);
  if (graph == nullptr)
    fail(ErrorCode::kRuntime, "gradients is not supported when eager execution is enabled. Use GradientTape instead.");
  absl::flat_hash_set<const TensorState*> stopped;
  for (const Tensor& stop : stops) stopped.insert(stop.state());
  const auto producer = [&](const TensorState& tensor) { return stopped.contains(&tensor) ? nullptr : tensor.node; };
  return backpropagate(request, producer);
}

}  // namespace eddyflow::autodiff
