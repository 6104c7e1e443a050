#include "autodiff/recompute.h"

#include <absl/container/flat_hash_set.h>

#include "autodiff/tape.h"
#include "graph/control.h"

namespace eddyflow::autodiff {
namespace {

using graph::Node;

bool may_run_again(const Node& node) {
  const auto is_value = [](const Tensor& tensor) { return is_plain(tensor.dtype()); };
  return node.op->lower && node.op->effects == graph::Effects::kNone && !node.op->forwards_ref && !node.rule &&
         !is_saved(node) && !node.inputs.empty() && std::ranges::all_of(node.inputs, is_value) &&
         std::ranges::all_of(node.outputs, is_value);
}

Tensors mark_in_graph(const graph::Region& region, absl::FunctionRef<Tensors()> forward) {
  const size_t first = region.nodes.size();
  Tensors results = forward();
  for (Node* node : std::span(region.nodes).subspan(first)) {
    node->recomputed = may_run_again(*node);
    if (is_loop(*node)) node->attrs.add("swap_memory", true);
  }
  return results;
}

Tensors mark_on_tapes(absl::FunctionRef<Tensors()> forward) {
  const Tape::Stretch stretch;
  Tensors results = forward();
  absl::flat_hash_map<const graph::TensorState*, long> held;
  for (const auto& node : stretch.nodes) {
    node->recomputed = may_run_again(*node);
    if (!node->recomputed) continue;
    for (const Tensor& input : node->inputs) ++held[input.state()];
  }
  for (const auto& node : stretch.nodes) {
    for (const Tensor& output : node->outputs) {
      const bool only_on_tapes = output.handles() == held[output.state()] + 1;
      if (node->recomputed && only_on_tapes && is_differentiable(*output.state())) output.state()->value = {};
    }
  }
  return results;
}

}  // namespace

Tensors recomputing(absl::FunctionRef<Tensors()> forward) {
  const graph::Graph* graph = graph::current_graph();
  if (graph == nullptr) return mark_on_tapes(forward);
  Tensors results = mark_in_graph(*graph->region, forward);
  // Unmarked, so that what follows starts from these and does not run this stretch too.
  for (Tensor& result : results) result = call_op("Identity", {result});
  return results;
}

const Node* Recomputation::lost(const Tensor& tensor, const Node& user) const {
  const graph::TensorState& state = *tensor.state();
  if (state.is_eager) return state.value ? nullptr : producer_(state);
  return state.node->recomputed && state.node->region == user.region ? state.node : nullptr;
}

Tensors Recomputation::restored_inputs(const Node& node) {
  Tensors inputs = node.inputs;
  for (Tensor& input : inputs) {
    if (const Node* from = lost(input, node)) {
      const auto position = std::ranges::find(from->outputs, input.state(), &Tensor::state) - from->outputs.begin();
      input = outputs_.at(from)[position];
    } else if (node.region != nullptr && !input.state()->value) {
      Tensor& hidden = barriers_[{node.region, input.state()}];
      input = hidden = hidden.defined() ? hidden : call_op("Barrier", {input});
    }
  }
  return inputs;
}

void Recomputation::run(const Node& node) {
  std::vector<const Node*> missing;
  absl::flat_hash_set<const Node*> seen;
  const auto add = [&](const Node* from) {
    if (from != nullptr && !outputs_.contains(from) && seen.insert(from).second) missing.push_back(from);
  };
  add(&node);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile
  for (size_t next = 0; next < missing.size(); ++next) {
    for (const Tensor& input : missing[next]->inputs) add(lost(input, *missing[next]));
  }
  std::ranges::sort(missing, {}, &Node::id);
  for (const Node* from : missing) {
    Tensors outputs = apply_op(*from->op, restored_inputs(*from), from->attrs).outputs;
    outputs_[from] = std::move(outputs);
  }
}

Node Recomputation::again(const Node& node) {
  run(node);
  Node copy = node;
  copy.inputs = restored_inputs(node);
  copy.outputs = std::move(outputs_.extract(&node).mapped());
  return copy;
}

}  // namespace eddyflow::autodiff
