#include "models/survey.h"

#include "graph/control.h"
#include "models/writing.h"

namespace eddyflow::models {
namespace {

using graph::Node;
using graph::Region;

bool is_always_taken(const Region& region) {
  if (region.kind != Region::Kind::kArm || &region != region.owner->regions[0]) return false;
  const graph::TensorState& predicate = region.owner->input(0);
  return predicate.node != nullptr && predicate.node->op->name == "Const" && predicate.value.integer(0) != 0;
}

/// The regions from one up to another, without those that are always taken.
std::vector<const Region*> path(const Region* from, const Region* to) {
  std::vector<const Region*> regions;
  for (; from != to; from = from->parent) {
    if (!is_always_taken(*from)) regions.push_back(from);
  }
  return regions;
}

}  // namespace

bool is_inlined(const Node& node) {
  return is_branch(node) && node.outputs.empty() && is_always_taken(*node.regions[0]) && node.regions[1]->nodes.empty();
}

Survey::Survey(const graph::Graph& graph, const Tensors& given, const std::optional<Tensors>& results) : graph_(graph) {
  for (const Tensor& tensor : given) given_.insert(tensor.state());
  for (const graph::Graph::Import& import : graph.imports) {
    Kept& each = kept.emplace_back(&import);
    each.graph.ParseFromString(import.graph_def);
    for (const proto::NodeDef& node : each.graph.node()) each.names.insert(node.name());
  }
  do {
    find_needed(results.value_or(Tensors()), !results);
    spread_resources();
  } while (drop_imports_used_inside());
}

const Survey::Kept* Survey::keeps(const Node& node) const {
  const auto found = std::ranges::find_if(
      kept, [&](const Kept& each) { return node.id >= each.import->begin && node.id < each.import->end; });
  return found == kept.end() ? nullptr : &*found;
}

void Survey::need(const Node* node) {
  if (node != nullptr && node->region->graph == &graph_ && needed_.insert(node).second) pending_.push_back(node);
}

void Survey::use(const Tensor& tensor, const Region& where, bool is_saved) {
  const graph::TensorState& state = *tensor.state();
  if (given_.contains(&state) || state.node == nullptr || state.node->region->graph != &graph_) return;
  need(state.node);
  if (state.ref != nullptr && where.owner != nullptr) resources_.insert(state.ref);
  for (const Region* home = state.node->region; !is_saved && !home->encloses(where); home = home->parent) {
    Tensors& leaks = leaks_[home];
    if (std::ranges::count(leaks, &state, &Tensor::state) == 0) leaks.push_back(tensor);
  }
}

void Survey::find_needed(const Tensors& results, bool all) {
  needed_.clear();
  leaks_.clear();
  stacks_.clear();
  for (const Tensor& result : results) use(result, graph_.root());
  for (const Node* node : graph_.root().nodes) {
    if (all ? keeps(*node) == nullptr : graph_.root().ordered && node->has_effects) need(node);
  }
  while (!pending_.empty()) {
    const Node& node = *pending_.back();
    pending_.pop_back();
    if (keeps(node) != nullptr) continue;
    need(node.region->owner);
    std::ranges::for_each(node.control_inputs, std::bind_front(&Survey::need, this));
    const Stack stack = is_saved(node) ? stack_for(node) : Stack();
    if (stack.home != nullptr && stack.first != nullptr) {
      use(node.inputs[0], *stack.home);
      stacks_[stack.home].push_back(&node);
      stacks_[stack.first].push_back(&node);
    } else if (!ignores_inputs(node)) {
      for (const Tensor& input : node.inputs) use(input, *node.region, is_saved(node));
    }
    for (const Region* region : node.regions) {
      for (const Tensor& result : region->results) use(result, *region);
      for (const Node* inner : region->nodes) {
        if (region->ordered && inner->has_effects) need(inner);
      }
    }
  }
}

/// An optimizer's op takes a variable and its slots in one form.
void Survey::spread_resources() {
  for (size_t known = 0; std::exchange(known, resources_.size()) != resources_.size();) {
    for (const Node* node : needed_) {
      std::vector<const graph::TensorState*> refs;
      for (int i = 0, count = static_cast<int>(node->inputs.size()); i < count && node->regions.empty(); ++i) {
        if (node->input(i).ref != nullptr && node->op->input(i, count).role == graph::Role::kVariable)
          refs.push_back(node->input(i).ref);
      }
      if (std::ranges::any_of(refs, [&](const auto* ref) { return resources_.contains(ref); }))
        resources_.insert(refs.begin(), refs.end());
    }
  }
}

bool Survey::drop_imports_used_inside() {
  for (const Node* node : needed_) {
    const Kept* owner = keeps(*node);
    if (owner == nullptr) continue;
    const auto differs = [&](const Tensor& output) {
      const graph::TensorState& state = *output.state();
      return (state.ref != nullptr && is_resource(*state.ref)) ||
             (state.dtype == DType::kVariant && !node->op->name.ends_with("HashTableV2"));
    };
    if (node->region->owner == nullptr && owner->names.contains(node->name) &&
        std::ranges::none_of(node->outputs, differs))
      continue;
    kept.erase(kept.begin() + (owner - kept.data()));
    return true;
  }
  return false;
}

Survey::Stack Survey::stack_for(const Node& saved) {
  const Region* home = saved.input(0).node->region;
  while (home->origin != saved.region->origin) home = home->parent;
  const Region* around = home;
  while (!around->encloses(*saved.region)) around = around->parent;
  const std::vector<const Region*> pushes = path(home, around);
  // Each push must meet one pop, and the last the first.
  const auto undoes = [](const Region* push, const Region* pop) {
    return push->origin == pop->origin && (push->kind == Region::Kind::kArm || push->reversed != pop->reversed);
  };
  if (pushes.empty()) return {home};
  return std::ranges::equal(pushes, path(saved.region, around), undoes) ? Stack{home, pushes.back()->owner} : Stack();
}

}  // namespace eddyflow::models
