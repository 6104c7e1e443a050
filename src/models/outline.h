#pragma once

// The nodes of a GraphDef or of a function, with their edges resolved, and the loops and branches that
// TensorFlow 1 spells with Enter, Switch and Merge found again.

#include <deque>
#include <map>

#include "models/signatures.h"

namespace eddyflow::models {

/// An output of a node, or if `node` is negative, the tensor `index` of those that are given from outside.
struct Edge {
  int node;
  int index;

  bool is_given() const { return node < 0; }
  auto operator<=>(const Edge&) const = default;
};

/// Where a node runs. A loop's body lies inside its test, since it may use what that computes.
struct Scope {
  enum class Kind : uint8_t { kRoot, kTest, kBody, kArm };
  Kind kind = Kind::kRoot;
  const Scope* parent = nullptr;
  /// Of an arm: its predicate, and the value that takes it.
  Edge predicate{};
  bool when = false;
  /// Of a test.
  const Scope* body = nullptr;

  /// The scope just inside this one on the way to `inner`. Null unless that lies inside.
  const Scope* toward(const Scope* inner) const;
  bool encloses(const Scope* inner) const { return inner == this || toward(inner) != nullptr; }
};

struct Vertex {
  enum class Role : uint8_t {
    kOp,
    kSwitch,  // passes a value into an arm or a body, or out of a loop
    kJoin,    // a Merge of two arms
    kEnter,
    kCarry,  // a Merge that is a loop variable
    kCondition,
    kNext,
    kExit,
  };
  const proto::NodeDef* def;
  Role role = Role::kOp;
  std::vector<Edge> inputs;
  std::vector<int> controls;
  /// A join's is one of its arms, and an Enter's or an Exit's the loop's test.
  const Scope* scope = nullptr;
  /// Its place in an order in which inputs come first, the way back to a loop's start aside.
  int rank = -1;
  /// For each output that is used, the dtype that its users declare, or DT_INVALID.
  std::vector<proto::DataType> used_as;
};

class Outline {
 public:
  using Functions = absl::flat_hash_map<std::string, const proto::FunctionDef*>;
  /// `given` names tensors of the graph that are replaced from outside.
  Outline(const proto::GraphDef& graph, const std::vector<std::string>& given);
  /// Its arguments are given. `attrs` are those of a call, for a function that has placeholders for them.
  Outline(const proto::FunctionDef& function, const Functions& functions, const proto::NodeDef& call);

  const Vertex& operator[](int node) const { return vertices_[node]; }
  int size() const { return static_cast<int>(vertices_.size()); }
  const std::vector<int>& order() const { return order_; }
  /// Raises if there is none, and names the `user` that asked.
  int find(const std::string& name, const std::string& user) const;
  const Scope& root() const { return scopes_.front(); }
  const Scope* scope_of(Edge edge) const;
  /// The same value, before it went through identities and into loops and arms.
  Edge source_of(Edge edge) const;

  /// A function's results, and the nodes that must run though no result needs them.
  std::vector<Edge> results;
  std::vector<int> effects;

 private:
  Edge find_in_graph(const std::string& name, const std::string& user) const;
  void add(const proto::NodeDef& node);
  void connect(absl::FunctionRef<Edge(const std::string& input, const std::string& user)> resolve);
  void note_use(Edge edge, proto::DataType type);
  void sort();
  void place(Vertex& vertex);
  void place_join(Vertex& join);
  const Scope* arm(const Scope* parent, Edge predicate, bool when) const;
  const Scope* within_both(const Scope* a, const Scope* b, const Vertex& vertex) const;

  std::vector<Vertex> vertices_;
  absl::flat_hash_map<std::string, int> by_name_;
  std::vector<int> order_;
  std::deque<proto::NodeDef> instantiated_;
  mutable std::deque<Scope> scopes_{1};
  mutable std::map<std::tuple<const Scope*, Edge, bool>, const Scope*> arms_;
  absl::flat_hash_map<std::string, Scope*> loops_;
};

/// The node and the output in `node`, `node:1` or `^node`.
std::pair<std::string, int> split_tensor_name(std::string_view name);

}  // namespace eddyflow::models
