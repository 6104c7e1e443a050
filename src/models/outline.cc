#include "models/outline.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <queue>

namespace eddyflow::models {
namespace {

using Role = Vertex::Role;
using Kind = Scope::Kind;

constexpr int kMaxOutputs = 1 << 20;
constexpr int kMaxDepth = 128;

Role role_of(const proto::NodeDef& node) {
  const absl::string_view op = absl::StripPrefix(node.op(), "Ref");
  if (op == "Switch") return Role::kSwitch;
  if (op == "Merge") return Role::kJoin;
  if (op == "Enter") return Role::kEnter;
  if (op == "LoopCond") return Role::kCondition;
  if (op == "NextIteration") return Role::kNext;
  return op == "Exit" ? Role::kExit : Role::kOp;
}

[[noreturn]] void fail_structure(const Vertex& vertex) {
  fail(ErrorCode::kValue, "the {} '{}' is not part of a well-formed loop or branch", vertex.def->op(),
       vertex.def->name());
}

const Scope* outside_arms(const Scope* scope) {
  while (scope->kind == Kind::kArm) scope = scope->parent;
  return scope;
}

void check_depth(const Scope* scope) {
  for (int depth = 0; scope != nullptr; scope = scope->parent) {
    if (++depth > kMaxDepth) fail(ErrorCode::kValue, "loops and branches are nested too deeply");
  }
}

}  // namespace

std::pair<std::string, int> split_tensor_name(std::string_view name) {
  if (name.starts_with('^')) return {std::string(name.substr(1)), 0};
  const size_t colon = name.rfind(':');
  int index = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(std::string(name.substr(colon + 1)), &index) || index < 0)
    return {std::string(name), 0};
  return {std::string(name.substr(0, colon)), index};
}

const Scope* Scope::toward(const Scope* inner) const {
  while (inner != nullptr && inner->parent != this) inner = inner->parent;
  return inner;
}

Outline::Outline(const proto::GraphDef& graph, const std::vector<std::string>& given) {
  for (const proto::NodeDef& node : graph.node()) add(node);
  std::map<Edge, Edge> replaced;
  for (int i = 0; const std::string& name : given) replaced[find_in_graph(name, "input_map")] = {-1, i++};
  connect([&](const std::string& input, const std::string& user) {
    const Edge edge = find_in_graph(input, user);
    return replaced.contains(edge) ? replaced[edge] : edge;
  });
}

Outline::Outline(const proto::FunctionDef& function, const Functions& functions, const proto::NodeDef& call) {
  for (const proto::NodeDef& node : function.node_def()) {
    if (std::ranges::none_of(node.attr(), [](const auto& attr) { return attr.second.has_placeholder(); })) {
      add(node);
      continue;
    }
    for (auto& [name, value] : *instantiated_.emplace_back(node).mutable_attr()) {
      if (const proto::AttrValue* given = find_attr(call, value.placeholder())) value = *given;
    }
    add(instantiated_.back());
  }
  absl::flat_hash_map<std::string, int> arguments;
  for (const auto& argument : function.signature().input_arg()) arguments.emplace(argument.name(), arguments.size());
  // The outputs of an op that is not known are numbered as they are met.
  std::map<int, std::map<std::string, int>> met;
  const auto resolve = [&](const std::string& input, const std::string& user) -> Edge {
    const std::vector<std::string> parts = absl::StrSplit(input, ':');
    if (const auto found = arguments.find(parts[0]); found != arguments.end() && parts.size() < 3)
      return {-1, found->second};
    Edge edge{find(parts[0], user), split_tensor_name(input).second};
    const proto::NodeDef& node = *vertices_[edge.node].def;
    const std::string& output = parts[parts.size() > 1 ? 1 : 0];
    if (edge.index > kMaxOutputs) return edge;
    if (const OpSignature* signature = find_signature(node.op())) {
      for (auto next = signature->outputs.begin(); next != signature->outputs.end() && next->name != output; ++next)
        edge.index += static_cast<int>(count_of(*next, node));
    } else if (const auto called = functions.find(node.op()); called != functions.end()) {
      const auto& outputs = called->second->signature().output_arg();
      edge.index += static_cast<int>(std::ranges::find(outputs, output, &proto::OpDef::ArgDef::name) - outputs.begin());
    } else {
      edge.index = met[edge.node].emplace(input, met[edge.node].size()).first->second;
    }
    return edge;
  };
  for (const auto& argument : function.signature().output_arg()) {
    const auto found = function.ret().find(argument.name());
    if (found == function.ret().end())
      fail(ErrorCode::kValue, "the function {} lacks its result {}", function.signature().name(), argument.name());
    note_use(results.emplace_back(resolve(found->second, argument.name())), argument.type());
  }
  for (const auto& [name, node] : function.control_ret()) effects.push_back(find(node, name));
  // An argument is there before anything runs, so waiting for one means nothing.
  for (const auto& [name, index] : arguments) by_name_.try_emplace(name, -1);
  connect(resolve);
}

void Outline::add(const proto::NodeDef& node) {
  if (node.name().empty() || !by_name_.emplace(node.name(), size()).second)
    fail(ErrorCode::kValue, "the node name '{}' is empty or not unique", node.name());
  vertices_.push_back({&node, role_of(node)});
}

int Outline::find(const std::string& name, const std::string& user) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end())
    fail(ErrorCode::kValue, "'{}' names the node '{}', which is not in the graph", user, name);
  return found->second;
}

Edge Outline::find_in_graph(const std::string& name, const std::string& user) const {
  const auto [node, index] = split_tensor_name(name);
  return {find(node, user), index};
}

void Outline::note_use(Edge edge, proto::DataType type) {
  if (edge.is_given()) return;
  if (edge.index >= kMaxOutputs)
    fail(ErrorCode::kValue, "'{}' has no output {}", vertices_[edge.node].def->name(), edge.index);
  std::vector<proto::DataType>& types = vertices_[edge.node].used_as;
  types.resize(std::max<size_t>(types.size(), edge.index + 1));
  if (type != proto::DT_INVALID) types[edge.index] = type;
}

void Outline::connect(absl::FunctionRef<Edge(const std::string&, const std::string&)> resolve) {
  for (Vertex& vertex : vertices_) {
    const OpSignature* signature = find_signature(vertex.def->op());
    const auto types = signature == nullptr ? std::vector<proto::DataType>() : types_of(signature->inputs, *vertex.def);
    for (const std::string& input : vertex.def->input()) {
      if (input.starts_with('^')) {
        if (const int node = find(input.substr(1), vertex.def->name()); node >= 0) vertex.controls.push_back(node);
        continue;
      }
      const proto::DataType type =
          vertex.inputs.size() < types.size() ? types[vertex.inputs.size()] : proto::DT_INVALID;
      note_use(vertex.inputs.emplace_back(resolve(input, vertex.def->name())), type);
    }
    if (signature != nullptr &&
        (types.size() != vertex.inputs.size() || (vertex.role == Role::kJoin && types.empty()))) {
      fail(ErrorCode::kValue, "the {} '{}' has {} inputs, but takes {}", vertex.def->op(), vertex.def->name(),
           vertex.inputs.size(), types.size());
    }
  }
  for (Vertex& vertex : vertices_) {
    const auto comes_back = [&](Edge edge) { return !edge.is_given() && vertices_[edge.node].role == Role::kNext; };
    if (std::ranges::none_of(vertex.inputs, comes_back)) continue;
    std::ranges::stable_partition(vertex.inputs, std::not_fn(comes_back));
    if (vertex.role != Role::kJoin || vertex.inputs.size() != 2 || comes_back(vertex.inputs[0])) fail_structure(vertex);
    vertex.role = Role::kCarry;
  }
  sort();
  for (const int node : order_) place(vertices_[node]);
}

/// As near to the order of the file as can be.
void Outline::sort() {
  std::vector<std::vector<int>> users(size());
  std::vector<int> waiting(size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int node = 0; node < size(); ++node) {
    const Vertex& vertex = vertices_[node];
    std::vector<int> before = vertex.controls;
    for (const Edge edge : std::span(vertex.inputs).first(vertex.role == Role::kCarry ? 1 : vertex.inputs.size())) {
      if (!edge.is_given()) before.push_back(edge.node);
    }
    for (const int producer : before) users[producer].push_back(node);
    waiting[node] = static_cast<int>(before.size());
    if (before.empty()) ready.push(node);
  }
  while (!ready.empty()) {
    const int node = order_.emplace_back(ready.top());
    ready.pop();
    vertices_[node].rank = static_cast<int>(order_.size());
    for (const int user : users[node]) {
      if (--waiting[user] == 0) ready.push(user);
    }
  }
  if (const auto stuck = std::ranges::find(vertices_, -1, &Vertex::rank); stuck != vertices_.end())
    fail(ErrorCode::kValue, "'{}' is on or after a cycle that is no loop", stuck->def->name());
}

Edge Outline::source_of(Edge edge) const {
  while (!edge.is_given()) {
    const Vertex& vertex = vertices_[edge.node];
    if (vertex.role != Role::kSwitch && vertex.role != Role::kEnter && vertex.def->op() != "Identity") break;
    // What an identity gives of a ref variable depends on when it runs.
    const Edge before = vertex.inputs[0];
    if (!before.is_given() && vertex.role == Role::kOp &&
        (!vertex.controls.empty() || vertices_[before.node].def->op().starts_with("Variable")))
      break;
    edge = before;
  }
  return edge;
}

const Scope* Outline::arm(const Scope* parent, Edge predicate, bool when) const {
  for (const Scope* outer = parent; outer != nullptr; outer = outer->parent) {
    if (outer->kind == Kind::kArm && outer->predicate == predicate && outer->when == when) return parent;
  }
  check_depth(parent);
  const Scope*& found = arms_[{parent, predicate, when}];
  if (found == nullptr) found = &scopes_.emplace_back(Scope{Kind::kArm, parent, predicate, when});
  return found;
}

const Scope* Outline::scope_of(Edge edge) const {
  if (edge.is_given()) return &root();
  const Vertex& vertex = vertices_[edge.node];
  if (vertex.role == Role::kJoin || vertex.role == Role::kExit) return vertex.scope->parent;
  if (vertex.role != Role::kSwitch || edge.index < 0) return vertex.scope;
  const Edge predicate = source_of(vertex.inputs[1]);
  if (predicate.is_given() || vertices_[predicate.node].role != Role::kCondition)
    return arm(vertex.scope, predicate, edge.index == 1);
  const Scope* test = vertices_[predicate.node].scope;
  return edge.index == 1 ? within_both(test->body, vertex.scope, vertex) : test;
}

const Scope* Outline::within_both(const Scope* a, const Scope* b, const Vertex& vertex) const {
  if (a->encloses(b)) return b;
  if (b->encloses(a)) return a;
  if (b->kind != Kind::kArm) std::swap(a, b);
  if (b->kind != Kind::kArm) fail_structure(vertex);
  return arm(within_both(a, b->parent, vertex), b->predicate, b->when);
}

void Outline::place_join(Vertex& join) {
  const Scope* around = scope_of(join.inputs[0]);
  for (const Edge edge : join.inputs) {
    while (!around->encloses(scope_of(edge))) around = around->parent;
  }
  for (const Edge edge : join.inputs) {
    if (join.scope == nullptr) join.scope = around->toward(scope_of(edge));
  }
  if (join.scope != nullptr && join.scope->kind != Kind::kArm) fail_structure(join);
  if (join.scope != nullptr) return;
  // Every input is there whenever one is.
  join.role = Role::kOp;
  join.scope = around;
}

void Outline::place(Vertex& vertex) {
  if (vertex.role == Role::kJoin) return place_join(vertex);
  const Scope* scope = &root();
  const bool ignores_arms = vertex.def->op() == "ControlTrigger";
  for (const Edge edge : std::span(vertex.inputs).first(vertex.role == Role::kCarry ? 1 : vertex.inputs.size()))
    scope = within_both(scope, scope_of(edge), vertex);
  for (const int node : vertex.controls)
    scope = within_both(scope, ignores_arms ? outside_arms(scope_of({node, -1})) : scope_of({node, -1}), vertex);
  vertex.scope = scope;
  if (vertex.role == Role::kEnter) {
    const proto::AttrValue* name = find_attr(*vertex.def, "frame_name");
    Scope*& test = loops_[name == nullptr ? "" : name->s()];
    if (test == nullptr) {
      test = &scopes_.emplace_back(Scope{Kind::kTest, scope});
      test->body = &scopes_.emplace_back(Scope{Kind::kBody, test});
    }
    if (test->encloses(scope)) fail_structure(vertex);
    check_depth(test->parent = within_both(test->parent, scope, vertex));
    vertex.scope = test;
  } else if (vertex.role == Role::kNext) {
    if (scope->kind == Kind::kTest) vertex.scope = scope->body;
    if (vertex.scope->kind != Kind::kBody) fail_structure(vertex);
  } else if (vertex.role != Role::kOp && vertex.role != Role::kSwitch && scope->kind != Kind::kTest) {
    fail_structure(vertex);
  }
}

}  // namespace eddyflow::models
