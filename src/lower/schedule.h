#pragma once

#include <absl/container/flat_hash_set.h>

#include "graph/graph.h"

namespace eddyflow::lower {

/// What one kind of run takes and gives.
struct Signature {
  const graph::Graph* graph = nullptr;
  Tensors feeds;
  Tensors fetches;
  std::vector<const graph::Node*> targets;
  /// Whether every effect of a function's graph happens, needed or not.
  bool all_effects = false;
  /// Whether a model from a file may write files, if this asks for its save op.
  bool may_save = false;
};

/// Decides which ops a run needs, inside loops and branches too, and the one order they go in.
///
/// In an ordered region that is the order of building. Elsewhere, every ready op that writes no
/// variable goes first, then the write that was built earliest, and so on.
class Schedule {
 public:
  explicit Schedule(const Signature& signature);

  using Variables = std::vector<const graph::TensorState*>;
  struct Footprint {
    Variables touched;
    Variables written;
    /// Whether it calls the host, and so may write any of them.
    bool calls_host = false;
  };
  /// A tensor that is named from outside its region, and must be kept up to this depth.
  struct Export {
    const graph::TensorState* tensor;
    int depth;
  };

  std::span<const graph::Node* const> order(const graph::Region& region) const;
  /// Whether a loop variable, or a branch's result, is needed.
  bool needs(const graph::Node& node, size_t index) const { return slots_.contains({&node, index}); }
  /// The variables that the needed ops inside a loop or branch use.
  const Footprint& footprint(const graph::Node& node) const;
  std::span<const Export> exports(const graph::Region& region) const;

 private:
  void need(const Tensor& tensor, const graph::Node* user, const graph::Region& where);
  void need(const graph::Node& node);
  void need_slot(const graph::Node& node, size_t index);
  void visit(const graph::Node& node);
  void need_effects(const graph::Region& region);
  void note_variable(const graph::Node& user, const graph::Region& where, const graph::TensorState& tensor,
                     bool writes);
  void add_edge(const graph::Node* user, const graph::Node* producer);
  void order_initializers();
  void refuse_unimplemented() const;
  void refuse_unasked_saves(const Signature& signature) const;
  void sort(std::vector<const graph::Node*>& nodes, bool ordered) const;

  const graph::Graph& graph_;
  absl::flat_hash_set<const graph::TensorState*> fed_;
  absl::flat_hash_set<const graph::Node*> needed_;
  absl::flat_hash_set<std::pair<const graph::Node*, size_t>> slots_;
  std::vector<const graph::Node*> pending_;
  std::vector<std::pair<const graph::Node*, size_t>> pending_slots_;
  absl::flat_hash_map<const graph::Node*, std::vector<const graph::Node*>> users_;
  absl::flat_hash_map<const graph::TensorState*, std::vector<const graph::Node*>> variable_users_;
  absl::flat_hash_map<const graph::Node*, Footprint> footprints_;
  absl::flat_hash_map<const graph::Region*, std::vector<const graph::Node*>> orders_;
  absl::flat_hash_map<const graph::Region*, std::vector<Export>> exports_;
};

}  // namespace eddyflow::lower
