#include "api/copy.h"

#include "autodiff/apply.h"
#include "graph/control.h"

namespace eddyflow::api {
namespace {

using graph::Node;
using graph::Region;

class Copier {
 public:
  Copier(graph::Graph& graph, Substitution inputs, Printing printing)
      : graph_(graph), tensors_(std::move(inputs)), printing_(printing) {}

  Tensor find(const Tensor& tensor) const {
    const auto found = tensors_.find(tensor.state());
    return found == tensors_.end() ? tensor : found->second;
  }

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
    if (is_saved(node) || (node.op->effects == graph::Effects::kPrints && printing_ == Printing::kDropped)) {
      if (!node.outputs.empty()) tensors_[&node.output()] = find(node.inputs[0]);
      return;
    }
    std::vector<Node*> controls = graph_.control_inputs;
    for (const Node* input : node.control_inputs) {
      if (const auto found = nodes_.find(input); found != nodes_.end()) controls.push_back(found->second);
    }
    const Scoped after(graph_.control_inputs, controls);
    Node& made = is_loop(node)     ? copy_loop(node)
                 : is_branch(node) ? copy_branch(node)
                                   : *apply_op(*node.op, find(node.inputs), node.attrs).node;
    nodes_[&node] = &made;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Shape& shape = made.outputs[i].state()->shape;
      if (shape.is_compatible_with(node.outputs[i].shape())) shape = shape.merge_with(node.outputs[i].shape());
      tensors_[node.outputs[i].state()] = made.outputs[i];
    }
  }

 private:
  Tensors copy_region(const Region& region, const Tensors& params) {
    regions_[&region] = graph_.region;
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
    graph::LoopSpec spec{
        .initial = find(node.inputs), .trusted = true, .mirrored = mirrored(body), .reversed = body.reversed};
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
  Substitution tensors_;
  Printing printing_;
  absl::flat_hash_map<const Node*, Node*> nodes_;
  absl::flat_hash_map<const Region*, const Region*> regions_;
};

}  // namespace

Tensors copy_function(const graph::Graph& function, Substitution inputs, const Tensors& results, Printing printing) {
  graph::Graph& graph = *graph::current_graph();
  Copier copier(graph, std::move(inputs), printing);
  const auto copy_all = [&] {
    copier.copy_nodes(function.root());
    return copier.find(results);
  };
  if (graph.region->ordered) return copy_all();

  // In a session's graph only what is needed runs. A branch that is always taken keeps the order.
  Tensors copies;
  const auto arm = [&](int index) {
    graph.region->ordered = true;
    if (index == 0) copies = copy_all();
    return Tensors();
  };
  build_branch(graph, make_constant(Array::scalar(boolean, true)), arm);
  for (Tensor& copy : copies) copy = call_op("Identity", {copy});
  return copies;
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
  Copier copier(graph, {}, Printing::kKept);
  for (const Node* node : nodes) copier.copy(*node);
  return copier.find(tensor);
}

}  // namespace eddyflow::api
