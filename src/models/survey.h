#pragma once

// What must be known of a whole graph before any of it is written.

#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include "codecs/graph.pb.h"
#include "graph/graph.h"

namespace eddyflow::models {

/// Whether a branch is always taken, and is there only to give its ops their own rule for effects.
bool is_inlined(const graph::Node& node);

class Survey {
 public:
  /// All of a session's graph, or what a function's results and effects need.
  Survey(const graph::Graph& graph, const Tensors& given, const std::optional<Tensors>& results);

  bool needs(const graph::Node& node) const { return needed_.contains(&node); }
  /// Whether a ref variable is written as a resource, which alone can go into a function.
  bool is_resource(const graph::TensorState& ref) const {
    return ref.node->op->name != "VariableV2" || resources_.contains(&ref);
  }
  /// The tensors of an arm that are used outside it.
  const Tensors& leaks(const graph::Region& arm) { return leaks_[&arm]; }

  /// How a Saved gets its value: pushed at the end of `home`, on a stack that is made before `first`. Without `first`
  /// it needs no stack, and without `home` no stack would do.
  struct Stack {
    const graph::Region* home = nullptr;
    const graph::Node* first = nullptr;
  };
  static Stack stack_for(const graph::Node& saved);
  /// The Saved nodes whose stacks are made before a loop or branch, and those that are pushed to in a region.
  const std::vector<const graph::Node*>& stacks_of(const void* node_or_region) { return stacks_[node_or_region]; }

  /// The imports that can be written as they were read, since nothing uses what only their import has built.
  struct Kept {
    const graph::Graph::Import* import;
    proto::GraphDef graph;
    absl::flat_hash_set<std::string> names;
  };
  std::vector<Kept> kept;
  const Kept* keeps(const graph::Node& node) const;

 private:
  void find_needed(const Tensors& results, bool all);
  void need(const graph::Node* node);
  void use(const Tensor& tensor, const graph::Region& where, bool is_saved = false);
  void spread_resources();
  bool drop_imports_used_inside();

  const graph::Graph& graph_;
  absl::flat_hash_set<const graph::TensorState*> given_;
  absl::flat_hash_set<const graph::Node*> needed_;
  std::vector<const graph::Node*> pending_;
  absl::flat_hash_set<const graph::TensorState*> resources_;
  absl::node_hash_map<const graph::Region*, Tensors> leaks_;
  absl::node_hash_map<const void*, std::vector<const graph::Node*>> stacks_;
};

}  // namespace eddyflow::models
