#pragma once

#include <absl/container/flat_hash_set.h>

#include "autodiff/backprop.h"

namespace eddyflow::autodiff {

enum class Paths : uint8_t {
  kExact,
  kLoose,         // also wherever TensorFlow's loops pass zeros back
  kThroughStops,  // and through any StopGradient
};

/// Finds the tensors that lie on a path from a source to a target, and the ops that make them.
class Activity {
 public:
  Activity(const Request& request, Producer producer, Paths paths = Paths::kExact);

  bool is_active(const Tensor& tensor) const { return tensors_.contains(tensor.state()); }
  /// Whether the tensor is a source under another name, and its whole gradient will be rows.
  bool keeps_rows(const Tensor& tensor) const { return gathered_.contains(tensor.state()); }
  /// The active ops of a finished region, latest first. Null stands for all the regions still open.
  std::span<const graph::Node* const> nodes(const graph::Region* region) const;
  /// The active tensors from outside a loop or branch that its regions use.
  Tensors captures(const graph::Node& node) const;
  /// The loops and branches around `region` that a backward one inside it runs beside, latest first:
  /// the gradient was taken in there, of something that ran outside.
  std::vector<const graph::Node*> mirrored_from(const graph::Region& region) const;

 private:
  using Users = absl::flat_hash_map<const graph::TensorState*, absl::InlinedVector<const graph::TensorState*, 2>>;
  void note_if_only_gathered(const graph::TensorState& source, const Users& users, Producer producer);
  void add_node(const graph::Node* node);
  void collect_captures(const graph::Node& owner, const graph::Region& region, Tensors& found,
                        absl::flat_hash_set<const graph::TensorState*>& seen) const;

  absl::flat_hash_set<const graph::TensorState*> tensors_;
  absl::flat_hash_set<const graph::TensorState*> gathered_;
  absl::flat_hash_set<const graph::Node*> added_;
  absl::flat_hash_map<const graph::Region*, std::vector<const graph::Node*>> nodes_;
  /// The active loops and branches, by the origin of their last region.
  absl::flat_hash_map<const graph::Region*, std::vector<const graph::Node*>> kin_;
};

}  // namespace eddyflow::autodiff
