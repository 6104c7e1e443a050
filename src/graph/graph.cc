#include "graph/graph.h"

#include <absl/strings/ascii.h>

#include <atomic>

#include "base/scoped.h"
#include "graph/building.h"

namespace eddyflow::graph {
namespace {

std::atomic<int64_t> node_ids{1};

// Deep enough for any real program, and shallow enough for the passes that recurse over regions.
constexpr int kMaxDepth = 64;

}  // namespace

void TensorState::describe_as(const TensorState& other) {
  shape = other.is_eager ? other.value.shape() : other.shape;
  if (!is_eager && !is_handle(dtype)) value = other.value;
  known = other.known;
  element_dtype = other.element_dtype;
  element_shape = other.element_shape;
}

Tensor eager_tensor(Array value) {
  auto state = std::make_shared<TensorState>();
  state->dtype = value.dtype();
  state->is_eager = true;
  state->value = std::move(value);
  return Tensor(std::move(state));
}

std::string Node::label() const {
  return name.empty() || name == op->name ? op->name : fmt::format("{} '{}'", op->name, name);
}

bool Region::encloses(const Region& inner) const {
  const Region* region = &inner;
  while (region->depth > depth) region = region->parent;
  return region == this;
}

int64_t next_node_id() { return node_ids.load(std::memory_order_relaxed); }

int64_t take_node_id() { return node_ids.fetch_add(1, std::memory_order_relaxed); }

Graph::Graph(bool is_function, const Graph* outer) : is_function_(is_function), outer_(outer) {
  region = &regions_.emplace_back();
  region->graph = this;
  region->ordered = is_function;
}

Graph::~Graph() {
  for (const Node& node : nodes_) {
    for (const Tensor& output : node.outputs) output.state()->node = nullptr;
  }
}

Node* Graph::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

std::string Graph::unique_name(const std::string& name, bool mark_as_used) {
  if (name.ends_with('/')) return name.substr(0, name.size() - 1);
  // Names that differ only in case count as the same, as they do in TensorFlow.
  const std::string base = name_scope + name;
  const std::string key = absl::AsciiStrToLower(base);
  const auto used = name_counts_.find(key);
  int count = used == name_counts_.end() ? 0 : used->second;
  std::string suffix;
  if (count > 0) {
    while (name_counts_.contains(key + (suffix = fmt::format("_{}", count)))) ++count;
  }
  if (mark_as_used) {
    name_counts_[key + suffix] = 1;
    name_counts_[key] = count + 1;
  }
  return base + suffix;
}

Tensor Graph::resolve(const Tensor& tensor) {
  const TensorState& state = *tensor.state();
  if (state.is_eager || state.node->region->graph != this) return tensor;
  for (const Region* home = state.node->region;; home = home->parent) {
    for (Region* open = region; open != nullptr; open = open->parent) {
      if (open == home) return tensor;
      if (open->origin != home->origin) continue;
      Tensor& saved = open->saved[&state];
      if (saved.defined()) return saved;
      Node& node = nodes_.emplace_back();
      node.op = &find_op("Saved");
      node.name = unique_name("Saved");
      node.inputs = {tensor};
      node.location = state.node->location;
      node.region = open;
      add_output(node, state.dtype).describe_as(state);
      finish_node(node);
      return saved = node.outputs[0];
    }
    check_may_leave(*state.node, *home);
  }
}

Node* Graph::resolve_control_input(Node* node) const {
  for (const Region* home = node->region; home->graph == this && !home->encloses(*region); home = home->parent) {
    check_may_leave(*node, *home);
  }
  return node;
}

void Graph::check_may_leave(const Node& node, const Region& home) const {
  const bool is_arm = home.kind == Region::Kind::kArm;
  // TensorFlow 1 lets an op use a tensor of a branch, if that branch is then taken.
  // So does the branch that holds a call whose effects follow another rule than its caller's.
  if (is_arm && !home.abandoned && (!is_function() || !home.ordered || !home.parent->ordered)) return;
  fail(is_function() ? ErrorCode::kEscaped : ErrorCode::kValue,
       "'{}' was made inside a {}, at {}:{}, and cannot be used outside it. {}", node.name, is_arm ? "branch" : "loop",
       node.location.file == nullptr ? "?" : node.location.file, node.location.line,
       is_arm ? "Return it from every branch, and use the result."
              : "Make it a loop variable, or write it to a TensorArray.");
}

Node& Graph::begin_node(const OpDef& op, Tensors inputs, const std::string& name) {
  if (finalized) fail(ErrorCode::kRuntime, "Graph is finalized and cannot be modified.");
  for (Tensor& input : inputs) input = resolve(input);
  Node& node = nodes_.emplace_back();
  node.op = &op;
  node.name = unique_name(name.empty() ? op.name : name);
  node.inputs = std::move(inputs);
  for (Node* input : control_inputs) node.control_inputs.push_back(resolve_control_input(input));
  node.location = current_location();
  node.region = region;
  node.has_effects = op.effects != Effects::kNone;
  node.device = device;
  return node;
}

void Graph::finish_node(Node& node) {
  if (!by_name_.emplace(node.name, &node).second)
    fail(ErrorCode::kValue, "the graph already has an op named '{}'", node.name);
  node.id = take_node_id();
  node.region->nodes.push_back(&node);
  finished_.push_back(&node);
  if (node.has_effects && node.region->owner != nullptr) node.region->owner->has_effects = true;
}

Node& Graph::add(const OpDef& op, Tensors inputs, Attrs attrs, const std::string& name) {
  const Scoped place(region, op.is_source ? &root() : region);
  const Scoped controls(control_inputs, op.is_source ? std::vector<Node*>() : control_inputs);
  Node& node = begin_node(op, std::move(inputs), name);
  node.attrs = std::move(attrs);
  if (const auto found = gradient_overrides.find(op.name); found != gradient_overrides.end()) node.rule = found->second;
  try {
    for (const DType dtype : op.output_dtypes(node)) add_output(node, dtype);
    op.infer(node);
  } catch (Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) error.set_code(ErrorCode::kValue);
    throw error.at(node.label(), node.location);
  }
  if (op.forwards_ref) node.output().ref = node.input(0).ref;
  finish_node(node);
  return node;
}

Region& Graph::add_region(Node& owner, Region::Kind kind, const Region* mirrored) {
  if (owner.region->depth == kMaxDepth)
    fail(ErrorCode::kValue, "loops and branches may be nested at most {} deep", kMaxDepth);
  Region& made = regions_.emplace_back();
  made.kind = kind;
  made.graph = this;
  made.parent = owner.region;
  made.owner = &owner;
  made.first_id = next_node_id();
  made.depth = made.parent->depth + 1;
  made.ordered = made.parent->ordered;
  if (mirrored != nullptr) made.origin = mirrored->origin;
  owner.regions.push_back(&made);
  return made;
}

void Graph::abandon(const Node& owner) {
  for (Region* home : owner.regions) {
    home->abandoned = true;
    const auto since = std::ranges::lower_bound(finished_, home->first_id, {}, &Node::id);
    const auto inside =
        std::stable_partition(since, finished_.end(), [&](const Node* node) { return !home->encloses(*node->region); });
    std::for_each(inside, finished_.end(), [&](const Node* node) { by_name_.erase(node->name); });
    finished_.erase(inside, finished_.end());
  }
}

void Graph::keep(std::shared_ptr<const Graph> other) {
  if (binding != nullptr) return host.keep(*this, *other);
  if (std::ranges::count(kept_, other) == 0) kept_.push_back(std::move(other));
}

TensorState& Graph::add_output(Node& node, DType dtype) {
  auto state = std::make_shared<TensorState>();
  state->dtype = dtype;
  state->node = &node;
  state->index = static_cast<int>(node.outputs.size());
  state->shape = is_handle(dtype) ? Shape{} : Shape::unknown_rank();
  return *node.outputs.emplace_back(std::move(state)).state();
}

}  // namespace eddyflow::graph
