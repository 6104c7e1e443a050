#include "lower/schedule.h"

#include <map>
#include <queue>

#include "graph/control.h"

namespace eddyflow::lower {
namespace {

using graph::Node;
using graph::Region;
using graph::TensorState;

template <class Map>
const typename Map::mapped_type& lookup(const Map& map, const typename Map::key_type& key) {
  static const typename Map::mapped_type none;
  const auto found = map.find(key);
  return found == map.end() ? none : found->second;
}

void add_once(Schedule::Variables& variables, const TensorState* variable) {
  if (std::ranges::count(variables, variable) == 0) variables.push_back(variable);
}

/// Raises if `node` lies in a loop, where it has no one value to fetch.
void check_fetchable(const Node& node) {
  for (const Region* region = node.region; region->owner != nullptr; region = region->parent) {
    if (region->kind == Region::Kind::kArm && region->owner->id != 0) continue;
    throw Error(
        ErrorCode::kValue,
        "it was made inside a loop, and cannot be fetched. Make it a loop variable, or write it to a TensorArray.")
        .at(node.label(), node.location);
  }
}

}  // namespace

Schedule::Schedule(const Signature& signature) : graph_(*signature.graph) {
  const auto own_node = [&](const Node* node) -> const Node& {
    if (node == nullptr || node->region->graph != &graph_) {
      fail(ErrorCode::kValue, "{} is not an element of this graph", node == nullptr ? "a tensor" : node->label());
    }
    return *node;
  };
  for (const Tensor& feed : signature.feeds) {
    const Node& node = own_node(feed.state()->node);
    if (node.region->owner != nullptr)
      fail(ErrorCode::kValue, "'{}' is inside a loop or branch, and may not be fed", feed.name());
    fed_.insert(feed.state());
  }
  for (const Tensor& fetch : signature.fetches) {
    if (!fetch.is_eager()) check_fetchable(own_node(fetch.state()->node));
    need(fetch, nullptr, graph_.root());
  }
  for (const Node* target : signature.targets) {
    check_fetchable(own_node(target));
    need(*target);
  }
  if (signature.all_effects) need_effects(graph_.root());

  while (!pending_.empty() || !pending_slots_.empty()) {
    if (pending_.empty()) {
      const auto [node, index] = pending_slots_.back();
      pending_slots_.pop_back();
      if (is_loop(*node)) need(node->inputs[index], node, *node->region);
      for (const Region* region : std::span(node->regions).subspan(is_loop(*node) ? 1 : 0))
        need(region->results[index], node, *region);
      continue;
    }
    const Node* node = pending_.back();
    pending_.pop_back();
    visit(*node);
  }
  refuse_unimplemented();
  refuse_unasked_saves(signature);
  order_initializers();
  for (auto& [region, nodes] : orders_) sort(nodes, region->ordered);
}

void Schedule::need(const Tensor& tensor, const Node* user, const Region& where) {
  const TensorState& state = *tensor.state();
  if (user != nullptr) note_variable(*user, where, state, /*writes=*/false);
  if (state.is_eager || fed_.contains(&state)) return;
  if (state.node == nullptr || state.node->region->graph != &graph_) {
    fail(ErrorCode::kType, "the function uses a tensor of another graph, and can only be called inside that graph");
  }
  const Node& producer = *state.node;
  if (const auto index = param_index(state)) {
    need_slot(*producer.region->owner, *index);
  } else {
    need(producer);
    const bool counts_iterations = is_loop(producer) && state.index + 1 == std::ssize(producer.outputs);
    if (!producer.regions.empty() && !counts_iterations) need_slot(producer, state.index);
  }
  if (user != nullptr) add_edge(user, &producer);

  const Region* common = producer.region;
  while (!common->encloses(where)) common = common->parent;
  if (common == producer.region) return;
  std::vector<Export>& exports = exports_[producer.region];
  const auto known = std::ranges::find(exports, &state, &Export::tensor);
  if (known == exports.end()) {
    exports.push_back({&state, common->depth});
  } else {
    known->depth = std::min(known->depth, common->depth);
  }
}

void Schedule::need(const Node& node) {
  const auto is_fed = [&](const Tensor& output) { return fed_.contains(output.state()); };
  if (!node.outputs.empty() && (param_index(node.output()) || std::ranges::all_of(node.outputs, is_fed))) return;
  if (needed_.insert(&node).second) pending_.push_back(&node);
}

void Schedule::need_slot(const Node& node, size_t index) {
  need(node);
  if (slots_.insert({&node, index}).second) pending_slots_.emplace_back(&node, index);
}

void Schedule::need_effects(const Region& region) {
  for (const Node* node : region.nodes) {
    if (node->has_effects) need(*node);
  }
}

void Schedule::visit(const Node& node) {
  orders_[node.region].push_back(&node);
  if (node.region->owner != nullptr) need(*node.region->owner);
  for (const Node* input : node.control_inputs) {
    if (input->region->graph != &graph_) continue;
    need(*input);
    add_edge(&node, input);
  }
  if (!is_loop(node)) {
    for (const Tensor& input : node.inputs) need(input, &node, *node.region);
  } else if (is_backward_loop(node)) {
    need(node.inputs.back(), &node, *node.region);
  } else {
    need(node.regions[0]->results[0], &node, *node.regions[0]);
  }
  for (const Region* region : node.regions) {
    if (region->ordered) need_effects(*region);
  }
  const int count = node.op->effects == graph::Effects::kWrites ? static_cast<int>(node.inputs.size()) : 0;
  for (int i = 0; i < count; ++i) {
    if (node.op->input(i, count).role == graph::Role::kVariable)
      note_variable(node, *node.region, node.input(i), /*writes=*/true);
  }
  if (node.op->effects == graph::Effects::kCallsHost) {
    for (const Region* region = node.region; region->owner != nullptr; region = region->parent)
      footprints_[region->owner].calls_host = true;
  }
}

void Schedule::note_variable(const Node& user, const Region& where, const TensorState& tensor, bool writes) {
  const TensorState* variable = tensor.variable();
  if (variable == nullptr) return;
  variable_users_[variable].push_back(&user);
  // A snapshot that is made inside a loop or branch does not exist around it.
  const Region* home = variable->node == nullptr ? nullptr : variable->node->region;
  for (const Region* region = &where; region->owner != nullptr && region != home; region = region->parent) {
    Footprint& footprint = footprints_[region->owner];
    add_once(writes ? footprint.written : footprint.touched, variable);
  }
}

void Schedule::add_edge(const Node* user, const Node* producer) {
  while (user != producer && user->region != producer->region) {
    const Node*& deeper = user->region->depth >= producer->region->depth ? user : producer;
    deeper = deeper->region->owner;
  }
  if (user != producer) users_[producer].push_back(user);
}

void Schedule::refuse_unimplemented() const {
  std::map<std::string, const Node*> first_by_reason;
  for (const Node* node : needed_) {
    if (!is_unimplemented(*node)) continue;
    const Node*& first = first_by_reason[node->attrs.get<std::string>("reason")];
    if (first == nullptr || node->id < first->id) first = node;
  }
  std::string list;
  for (const auto& [reason, node] : first_by_reason) list += fmt::format("\n  {}, at '{}'", reason, node->name);
  if (!list.empty()) fail(ErrorCode::kUnimplemented, "the model needs what Eddyflow lacks:{}", list);
}

/// A model from a file writes files only in a run that asks for its save op. That is the op itself, or as
/// savers have it, a tensor that passes on the file name that is fed.
void Schedule::refuse_unasked_saves(const Signature& signature) const {
  const auto passes_name_on = [&](const Tensor& fetch) {
    const TensorState* state = fetch.state();
    while (state->node != nullptr && !fed_.contains(state) && state->node->op->name.starts_with("Identity"))
      state = &state->node->input(state->index);
    return state->dtype == DType::kString && fed_.contains(state);
  };
  for (const Node* node : needed_) {
    if (node->op->effects != graph::Effects::kSaves || !node->is_imported) continue;
    if (signature.may_save &&
        (std::ranges::count(signature.targets, node) > 0 || std::ranges::any_of(signature.fetches, passes_name_on)))
      continue;
    fail(ErrorCode::kPermissionDenied, "the model's {} would write a file, though this run did not ask to save",
         node->label());
  }
}

void Schedule::order_initializers() {
  for (const Node* node : needed_) {
    if (!node->is_initializer) continue;
    for (const Node* user : variable_users_[node->input(0).variable()]) add_edge(user, node);
  }
}

void Schedule::sort(std::vector<const Node*>& nodes, bool ordered) const {
  std::ranges::sort(nodes, {}, &Node::id);
  if (ordered) return;
  absl::flat_hash_map<const Node*, int> waiting;
  for (const Node* node : nodes) {
    for (const Node* user : lookup(users_, node)) ++waiting[user];
  }
  using Entry = std::tuple<bool, int64_t, const Node*>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  const auto release = [&](const Node* node) {
    waiting[node] = -1;
    ready.emplace(node->op->effects == graph::Effects::kWrites || !footprint(*node).written.empty(), node->id, node);
  };
  for (const Node* node : nodes) {
    if (waiting[node] == 0) release(node);
  }
  std::vector<const Node*> order;
  while (order.size() < nodes.size()) {
    // Only an initializer that reads its own variable makes a cycle. The earliest op breaks it.
    if (ready.empty()) release(*std::ranges::find_if(nodes, [&](const Node* node) { return waiting[node] > 0; }));
    order.push_back(std::get<2>(ready.top()));
    ready.pop();
    for (const Node* user : lookup(users_, order.back())) {
      if (--waiting[user] == 0) release(user);
    }
  }
  nodes = std::move(order);
}

std::span<const Node* const> Schedule::order(const Region& region) const { return lookup(orders_, &region); }

const Schedule::Footprint& Schedule::footprint(const Node& node) const { return lookup(footprints_, &node); }

std::span<const Schedule::Export> Schedule::exports(const Region& region) const { return lookup(exports_, &region); }

}  // namespace eddyflow::lower
