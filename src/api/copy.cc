#include "api/copy.h"

#include "api/trace.h"
#include "autodiff/backprop.h"
#include "graph/control.h"

namespace eddyflow::api {
namespace {

using graph::Node;
using graph::Region;

/// The copies of a graph's tensors. Any other tensor is looked up in `outer`.
struct Copies {
  Substitution tensors;
  std::shared_ptr<const Copies> outer;

  Tensor find(const Tensor& tensor) const {
    const auto found = tensors.find(tensor.state());
    return found != tensors.end() ? found->second : outer ? outer->find(tensor) : tensor;
  }
};

struct Rerun {
  Tensor reader;
};

Tensors copy_graph(const std::shared_ptr<const graph::Graph>& function, Copies inputs, const Tensors& results,
                   const std::optional<Rerun>& rerun);

/// The user's gradient for the copy of an op. It may name any tensor of the original's graph, so it
/// is traced there, and copied in turn.
void copied_gradient(const Node& original, const std::shared_ptr<const Copies>& copies, autodiff::Backprop& b) {
  const auto function = graph::host.make_function(original.region->graph);
  Copies inputs{{}, copies};
  autodiff::Gradients upstream(original.outputs.size());
  for (int i = 0; i < std::ssize(upstream); ++i) {
    if (!b.has_upstream(i)) continue;
    const Tensor given = b.upstream(i);
    const Scoped current(graph::thread_graph(), function.get());
    const Tensor param = placeholder_like(given, original.outputs[i].shape());
    inputs.tensors[param.state()] = given;
    upstream[i] = param;
  }
  const autodiff::FlatGradients flat = [&] {
    const Scoped current(graph::thread_graph(), function.get());
    autodiff::Backprop traced(original, std::move(upstream), b.wanted());
    original.gradient()(traced);
    return autodiff::FlatGradients(traced.take_results(), original.inputs);
  }();
  const Tensors results = copy_graph(function, std::move(inputs), flat.tensors(), std::nullopt);
  for (int i = 0; autodiff::Gradient & gradient : flat.rebuild(results)) b.set(i++, std::move(gradient));
}

class Copier {
 public:
  /// Without a `source`, the copies do not take over the user's gradients.
  Copier(graph::Graph& graph, std::shared_ptr<const graph::Graph> source, Copies inputs,
         const std::optional<Rerun>& rerun)
      : graph_(graph),
        source_(std::move(source)),
        copies_(std::make_shared<Copies>(std::move(inputs))),
        rerun_(rerun) {}

  Tensor find(const Tensor& tensor) const { return copies_->find(tensor); }

  Tensors find(const Tensors& tensors) const {
    Tensors copies;
    for (const Tensor& tensor : tensors) copies.push_back(find(tensor));
    return copies;
  }

  void copy_nodes(const Region& region) {
    for (const Node* node : region.nodes) {
      if (node->outputs.empty() || !tensors_.contains(&node->output())) copy(*node);
    }
  }

  void copy(const Node& node) {
    const graph::LocationScope location(node.location, /*forced=*/true);
    // The copy of a backward region asks for what it needs by itself.
    const bool is_seen = node.op->effects == graph::Effects::kPrints || node.op->effects == graph::Effects::kSaves;
    if (is_saved(node) || (is_seen && rerun_)) {
      if (!node.outputs.empty()) tensors_[&node.output()] = find(node.inputs[0]);
      return;
    }
    std::vector<Node*> controls = graph_.control_inputs;
    for (const Node* input : node.control_inputs) {
      if (const auto found = nodes_.find(input); found != nodes_.end()) controls.push_back(found->second);
    }
    const Scoped after(graph_.control_inputs, controls);
    Node& made = is_loop(node) ? copy_loop(node) : is_branch(node) ? copy_branch(node) : copy_op(node);
    nodes_[&node] = &made;
    made.recomputed = node.recomputed;
    made.is_imported = node.is_imported;
    made.has_effects |= node.has_effects;
    if (node.rule && source_) {
      graph_.keep(source_);
      made.rule = std::make_shared<graph::GradientRule>(std::bind_front(copied_gradient, std::cref(node), copies_));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Shape& shape = made.outputs[i].state()->shape;
      if (shape.is_compatible_with(node.outputs[i].shape())) shape = shape.merge_with(node.outputs[i].shape());
      tensors_[node.outputs[i].state()] = made.outputs[i];
    }
  }

 private:
  Node& copy_op(const Node& node) {
    Tensors inputs = find(node.inputs);
    graph::Attrs attrs = node.attrs;
    if (node.op->effects == graph::Effects::kCallsHost && attrs.find("replayed") == nullptr) {
      // The host's function lives as long as the graph that it was given to.
      if (source_) graph_.keep(source_);
      if (rerun_) {
        inputs.push_back(rerun_->reader);
        attrs.add("replayed", true);
      }
    }
    return *apply_op(*node.op, std::move(inputs), std::move(attrs)).node;
  }

  Tensors copy_region(const Region& region, const Tensors& params) {
    regions_[&region] = graph_.region;
    graph_.region->ordered = region.ordered;
    for (size_t i = 0; i < params.size(); ++i) tensors_[region.params[i].state()] = params[i];
    copy_nodes(region);
    return find(region.results);
  }

  /// The copy of the forward region that a backward one runs beside, or null.
  const Region* mirrored(const Region& region) const {
    if (region.origin == &region) return nullptr;
    const auto found = regions_.find(region.origin);
    return found == regions_.end() ? region.origin : found->second;
  }

  Node& copy_loop(const Node& node) {
    const Region& body = *node.regions[1];
    graph::LoopSpec spec{.initial = find(node.inputs),
                         .trusted = true,
                         .swap_memory = swaps_memory(node),
                         .mirrored = mirrored(body),
                         .reversed = body.reversed};
    if (is_backward_loop(node)) {
      spec.iterations = spec.initial.back();
      spec.initial.pop_back();
    }
    for (const Tensor& param : body.params) spec.invariants.push_back(param.shape());
    return build_loop(
        graph_, spec, [&](const Tensors& params) { return copy_region(*node.regions[0], params); },
        [&](const Tensors& params) { return copy_region(body, params); });
  }

  Node& copy_branch(const Node& node) {
    const Region* forward = mirrored(*node.regions[0]);
    return build_branch(
        graph_, find(node.inputs[0]), [&](int arm) { return copy_region(*node.regions[arm], {}); },
        forward == nullptr ? nullptr : forward->owner);
  }

  graph::Graph& graph_;
  std::shared_ptr<const graph::Graph> source_;
  std::shared_ptr<Copies> copies_;
  Substitution& tensors_ = copies_->tensors;
  std::optional<Rerun> rerun_;
  absl::flat_hash_map<const Node*, Node*> nodes_;
  absl::flat_hash_map<const Region*, const Region*> regions_;
};

Tensors copy_graph(const std::shared_ptr<const graph::Graph>& function, Copies inputs, const Tensors& results,
                   const std::optional<Rerun>& rerun) {
  graph::Graph& graph = *graph::current_graph();
  Copier copier(graph, function, std::move(inputs), rerun);
  const auto copy_all = [&] {
    copier.copy_nodes(function->root());
    return copier.find(results);
  };
  const bool ordered = function->root().ordered;
  if (graph.region->ordered == ordered) return copy_all();

  // A branch that is always taken gives the copy its own rule for effects.
  Tensors copies;
  const auto arm = [&](int index) {
    graph.region->ordered = ordered;
    if (index == 0) copies = copy_all();
    return Tensors();
  };
  build_branch(graph, make_constant(Array::scalar(boolean, true)), arm);
  for (Tensor& copy : copies) copy = call_op("Identity", {copy});
  return copies;
}

}  // namespace

Tensors copy_function(const std::shared_ptr<const graph::Graph>& function, Substitution inputs,
                      const Tensors& results) {
  return copy_graph(function, {std::move(inputs)}, results, std::nullopt);
}

Tensors copy_as_rerun(const std::shared_ptr<const graph::Graph>& function, Substitution inputs, const Tensors& results,
                      const Tensor& reader) {
  return copy_graph(function, {std::move(inputs)}, results, Rerun{reader});
}

Tensor lift_to_root(const Tensor& tensor) {
  std::vector<const Node*> nodes;
  const auto visit = [&](const Tensor& used) {
    const Node* node = used.state()->node;
    if (node == nullptr || node->region->owner == nullptr || std::ranges::count(nodes, node) > 0) return;
    if (param_index(*used.state()) || !node->regions.empty()) {
      fail(ErrorCode::kValue,
           "a variable's initial value cannot depend on the loop or branch that it is made in, but it uses '{}'",
           used.name());
    }
    nodes.push_back(node);
  };
  visit(tensor);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile
  for (size_t next = 0; next < nodes.size(); ++next) std::ranges::for_each(nodes[next]->inputs, visit);
  if (nodes.empty()) return tensor;

  graph::Graph& graph = *nodes[0]->region->graph;
  const Scoped current(graph::thread_graph(), &graph);
  const Scoped at_root(graph.region, &graph.root());
  const Scoped no_controls(graph.control_inputs, {});
  std::ranges::sort(nodes, {}, &Node::id);
  Copier copier(graph, nullptr, {}, std::nullopt);
  for (const Node* node : nodes) copier.copy(*node);
  return copier.find(tensor);
}

}  // namespace eddyflow::api
