#pragma once

// The graph is what the user built: TensorFlow's ops, with nested regions for loops and branches.
// It is never rewritten. An op may use any tensor of an enclosing region, and any eager tensor.

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <map>

#include "graph/op.h"

namespace eddyflow::graph {

class Graph;
struct Region;

struct TensorState {
  DType dtype = float32;
  bool is_eager = false;
  /// Shown as `float32_ref`, and may be assigned to.
  bool is_ref = false;
  /// Of a variable's handle: whether tapes watch it by themselves.
  bool is_trainable = false;
  /// An eager tensor's value. In a graph, the value if it is known already.
  Array value;

  /// Null for an eager tensor, and once the graph is gone.
  Node* node = nullptr;
  int index = 0;
  Shape shape;
  /// For a small integer tensor, the elements that are known already.
  std::vector<std::optional<int64_t>> known;
  /// The ref variable that this tensor stands for. An op reads it when it runs.
  TensorState* ref = nullptr;

  /// What a variable's handle, or a TensorArray, holds.
  DType element_dtype = float32;
  Shape element_shape = Shape::unknown_rank();

  /// The tensor's one Python object, while that lives.
  void* binding = nullptr;

  DType value_dtype() const { return is_handle(dtype) ? element_dtype : dtype; }
  /// The variable that this is, or stands for, or null.
  const TensorState* variable() const { return dtype == DType::kResource ? this : ref; }
  /// Takes all that is known of `other`'s value, but not its place or its being a ref.
  void describe_as(const TensorState& other);
};

Tensor eager_tensor(Array value);

struct Node {
  /// Grows with the time of building, so inputs have lower ones. A loop or branch has none until
  /// its regions are complete.
  int64_t id = 0;
  const OpDef* op = nullptr;
  std::string name;
  Tensors inputs;
  std::vector<Node*> control_inputs;
  Attrs attrs;
  Tensors outputs;
  SourceLocation location;
  /// Null for an eager op on a tape.
  Region* region = nullptr;
  /// A loop's test and body, or a branch's two arms.
  std::vector<Region*> regions;
  /// Whether it, or an op inside it, has effects.
  bool has_effects = false;
  /// Whether it gives a variable its first value.
  bool is_initializer = false;
  /// Whether a file asked for it, and not the user's code.
  bool is_imported = false;
  /// Whether a gradient computes its outputs again, so that they need not be kept.
  bool recomputed = false;
  std::string device;
  /// The user's gradient, in place of the op's own.
  std::shared_ptr<const GradientRule> rule;

  const GradientRule& gradient() const { return rule ? *rule : op->gradient; }
  TensorState& output(int index = 0) const { return *outputs[index].state(); }
  const TensorState& input(int index) const { return *inputs[index].state(); }
  /// As in `MatMul 'layer/MatMul'`.
  std::string label() const;
};

struct Region {
  enum class Kind : uint8_t { kRoot, kTest, kBody, kArm };
  Kind kind = Kind::kRoot;
  Graph* graph = nullptr;
  Region* parent = nullptr;
  Node* owner = nullptr;
  int depth = 0;
  /// Whether all its effects happen, in the order they were built, as in a `tf.function`.
  bool ordered = false;
  /// Whether building it failed.
  bool abandoned = false;
  /// Every node inside has this id or a later one.
  int64_t first_id = 0;

  /// A backward region runs once for each time that its forward region ran. All the regions so
  /// related have one `origin`, and may name each other's tensors through the op Saved.
  const Region* origin = this;
  /// Whether the iterations of a body go in the opposite order to its origin's.
  bool reversed = false;
  absl::flat_hash_map<const TensorState*, Tensor> saved;

  std::vector<Node*> nodes;
  Tensors params;
  Tensors results;

  /// Whether `inner` is this region or lies inside it.
  bool encloses(const Region& inner) const;
};

/// The next node's id.
int64_t next_node_id();
int64_t take_node_id();

class Graph {
 public:
  /// A function's graph starts out ordered, and may use the tensors of the graph around it.
  explicit Graph(bool is_function = false, const Graph* outer = nullptr);
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  bool is_function() const { return is_function_; }
  /// Whether this graph's ops may use the tensors of `other`.
  bool sees(const Graph& other) const { return this == &other || (outer_ != nullptr && outer_->sees(other)); }
  /// From now on it uses no tensor of the graph around it, and may outlive that.
  void detach() { outer_ = nullptr; }
  const Region& root() const { return regions_.front(); }
  Region& root() { return regions_.front(); }
  /// Every finished node, in the order of building.
  const std::vector<Node*>& nodes() const { return finished_; }
  Node* find(const std::string& name) const;

  /// `name` inside the current scope, with a suffix if that is taken. A name that ends in a slash
  /// is used as it stands, without the slash.
  std::string unique_name(const std::string& name, bool mark_as_used = true);

  /// Adds an op to the current region. Its inputs have passed check_inputs.
  Node& add(const OpDef& op, Tensors inputs, Attrs attrs, const std::string& name = "");
  /// The two halves of `add`, between which a loop or a branch builds its regions.
  Node& begin_node(const OpDef& op, Tensors inputs, const std::string& name);
  void finish_node(Node& node);
  Region& add_region(Node& owner, Region::Kind kind, const Region* mirrored);
  static TensorState& add_output(Node& node, DType dtype);
  /// Takes the ops inside a loop or branch that will never be finished out of the graph.
  void abandon(const Node& owner);
  /// Keeps another graph alive for as long as this one.
  void keep(std::shared_ptr<const Graph> other);

  /// `tensor`, as the current region may name it. Raises if it cannot.
  Tensor resolve(const Tensor& tensor);

  /// Where new ops go, and what they get.
  Region* region;
  /// Empty, or ends in a slash.
  std::string name_scope;
  std::vector<Node*> control_inputs;
  std::string device;
  /// By op name.
  std::map<std::string, std::shared_ptr<const GradientRule>> gradient_overrides;
  bool finalized = false;
  /// A GraphDef that the nodes with ids in a range were built from, so that it can be written again as it was.
  struct Import {
    int64_t begin;
    int64_t end;
    std::string graph_def;
  };
  std::vector<Import> imports;
  /// The graph's Python object.
  void* binding = nullptr;

 private:
  Node* resolve_control_input(Node* node) const;
  void check_may_leave(const Node& node, const Region& home) const;

  bool is_function_;
  const Graph* outer_;
  std::vector<std::shared_ptr<const Graph>> kept_;
  std::deque<Node> nodes_;
  std::deque<Region> regions_;
  std::vector<Node*> finished_;
  absl::flat_hash_map<std::string, int> name_counts_;
  absl::flat_hash_map<std::string, Node*> by_name_;
};

}  // namespace eddyflow::graph
