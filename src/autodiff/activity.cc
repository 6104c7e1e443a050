#include "autodiff/activity.h"

#include "graph/control.h"

namespace eddyflow::autodiff {
namespace {

using graph::Node;
using graph::Region;
using graph::TensorState;

bool is_finished(const Region* region) {
  return region != nullptr && region->owner != nullptr && region->owner->id != 0;
}

bool is_in_loop(const Region* region) {
  return is_finished(region) && (region->kind == Region::Kind::kBody || is_in_loop(region->parent));
}

/// Whether `inner` is, or lies inside, `outer` or a region that runs beside it.
bool runs_within(const Region* inner, const Region& outer) {
  return inner != nullptr && (inner->origin == outer.origin || runs_within(inner->parent, outer));
}

bool passes_gradient(const Node& node) {
  const auto* rule = node.gradient().target<void (*)(Backprop&)>();
  return rule != nullptr && *rule == pass_gradient;
}

void add_all_used(const Region& region, Tensors& used) {
  used.insert(used.end(), region.results.begin(), region.results.end());
  for (const Node* node : region.nodes) {
    used.insert(used.end(), node->inputs.begin(), node->inputs.end());
    for (const Region* inner : node->regions) add_all_used(*inner, used);
  }
}

/// What else TensorFlow gives a gradient, of zeros, if an output of `node` has one.
Tensors loose_predecessors(const Node& node, Paths paths) {
  if (node.op->name == "StopGradient" && (paths == Paths::kThroughStops || is_in_loop(node.region))) return node.inputs;
  if (!is_loop(node) || !(node.region->graph->is_function() || is_backward_loop(node))) return {};
  Tensors used = node.inputs;
  add_all_used(*node.regions[1], used);
  const Tensors& forward = node.regions[1]->origin->params;
  used.insert(used.end(), forward.begin(), forward.end());
  return used;
}

/// Whether it takes a value that a gradient in an imported graph has put aside. No edge leads back to that value.
bool takes_kept_value(const Node& node) {
  const std::string& op =
      node.is_imported && node.attrs.find("op") != nullptr ? node.attrs.get<std::string>("op") : node.op->name;
  return op == "StackPopV2" || op == "OptionalGetValue" || op == "VariantAs" ||
         (op == "TensorArrayGradV3" && node.is_imported);
}

/// The tensors that a gradient passes on to from `tensor`, an output of `node`.
Tensors predecessors(const TensorState& tensor, const Node& node) {
  if (const auto index = graph::param_index(tensor)) {
    if (!is_finished(node.region)) return {};
    return {node.region->owner->inputs[*index], node.region->results[*index]};
  }
  if (is_loop(node)) return {node.regions[1]->params[tensor.index]};
  if (is_branch(node)) return {node.regions[0]->results[tensor.index], node.regions[1]->results[tensor.index]};
  return node.gradient() ? node.inputs : Tensors();
}

}  // namespace

Activity::Activity(const Request& request, Producer producer, Paths paths) {
  Users users;
  std::vector<const TensorState*> pending;
  for (const Tensor& target : request.targets) {
    if (is_differentiable(*target.state()) && users.try_emplace(target.state()).second)
      pending.push_back(target.state());
  }
  while (!pending.empty()) {
    const TensorState* tensor = pending.back();
    pending.pop_back();
    const Node* node = producer(*tensor);
    if (node == nullptr) continue;
    if (takes_kept_value(*node))
      fail(ErrorCode::kUnimplemented,
           "differentiating a gradient that came with an imported graph is not implemented; build it anew from the "
           "graph's forward ops");
    Tensors inputs = predecessors(*tensor, *node);
    if (paths != Paths::kExact) std::ranges::copy(loose_predecessors(*node, paths), std::back_inserter(inputs));
    for (const Tensor& input : inputs) {
      if (!is_differentiable(*input.state())) continue;
      const auto [entry, is_new] = users.try_emplace(input.state());
      entry->second.push_back(tensor);
      if (is_new) pending.push_back(input.state());
    }
  }

  for (const Tensor& source : request.sources) {
    if (!users.contains(source.state()) || !tensors_.insert(source.state()).second) continue;
    pending.push_back(source.state());
    if (request.keeps_rows) note_if_only_gathered(*source.state(), users, producer);
  }
  while (!pending.empty()) {
    const TensorState* tensor = pending.back();
    pending.pop_back();
    for (const TensorState* user : users[tensor]) {
      add_node(producer(*user));
      if (tensors_.insert(user).second) pending.push_back(user);
    }
  }
  for (auto& [region, nodes] : nodes_) std::ranges::sort(nodes, std::greater(), &Node::id);
}

void Activity::note_if_only_gathered(const TensorState& source, const Users& users, Producer producer) {
  std::vector names{&source};
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile
  for (size_t next = 0; next < names.size(); ++next) {
    if (users.at(names[next]).empty()) return;
    for (const TensorState* user : users.at(names[next])) {
      const Node& node = *producer(*user);
      if (passes_gradient(node) && &node.input(0) == names[next]) {
        names.push_back(user);
      } else if (!gathers_rows(node)) {
        return;
      }
    }
  }
  gathered_.insert(names.begin(), names.end());
}

void Activity::add_node(const Node* node) {
  if (!added_.insert(node).second) return;
  const bool nested = is_finished(node->region);
  nodes_[nested ? node->region : nullptr].push_back(node);
  if (!node->regions.empty()) kin_[node->regions.back()->origin].push_back(node);
  if (nested) add_node(node->region->owner);
}

std::span<const Node* const> Activity::nodes(const Region* region) const {
  const auto found = nodes_.find(region);
  return found == nodes_.end() ? std::span<const Node* const>() : found->second;
}

std::vector<const Node*> Activity::mirrored_from(const Region& region) const {
  std::vector<const Node*> found;
  for (const Node* node : nodes(&region)) {
    if (node->regions.empty()) continue;
    for (const Node* other : kin_.at(node->regions.back()->origin)) {
      if (runs_within(region.parent, *other->region) && std::ranges::count(found, other) == 0) found.push_back(other);
    }
  }
  std::ranges::sort(found, std::greater(), &Node::id);
  return found;
}

Tensors Activity::captures(const Node& node) const {
  Tensors found;
  absl::flat_hash_set<const TensorState*> seen;
  for (const Region* region : node.regions) collect_captures(node, *region, found, seen);
  return found;
}

void Activity::collect_captures(const Node& owner, const Region& region, Tensors& found,
                                absl::flat_hash_set<const TensorState*>& seen) const {
  const auto consider = [&](const Tensor& tensor) {
    const Node* home = tensor.state()->node;
    const bool inside = home != nullptr && std::ranges::any_of(owner.regions, [&](const Region* own) {
                          return runs_within(home->region, *own);
                        });
    if (is_active(tensor) && !inside && seen.insert(tensor.state()).second) found.push_back(tensor);
  };
  std::ranges::for_each(region.results, consider);
  for (const Node* node : nodes(&region)) {
    // The gradient of a saved tensor goes back one iteration at a time, and not as a sum.
    if (!is_saved(*node)) std::ranges::for_each(node->inputs, consider);
    for (const Region* inner : node->regions) collect_captures(owner, *inner, found, seen);
  }
  for (const Node* outer : mirrored_from(region)) {
    std::ranges::for_each(outer->inputs, consider);
    std::ranges::for_each(captures(*outer), consider);
  }
}

}  // namespace eddyflow::autodiff
