#pragma once

// Trades time for memory. The plain ops of a stretch of forward code are marked, and the reverse
// sweep runs them again from the tensors that went in. Whatever has an effect, reads a variable or
// has a gradient of the user's is left unmarked and kept, so nothing is repeated that could differ.

#include "autodiff/backprop.h"

namespace eddyflow::autodiff {

/// Calls `forward`, and marks its ops. In eager mode the values that only tapes hold are freed.
Tensors recomputing(absl::FunctionRef<Tensors()> forward);

/// The marked ops of one sweep, as they are run again.
class Recomputation {
 public:
  explicit Recomputation(Producer producer) : producer_(producer) {}

  /// A marked op, with its inputs and outputs computed again. Call this on later ops first.
  graph::Node again(const graph::Node& node);

 private:
  /// The marked op that must run again to give an input of `user`, or null.
  const graph::Node* lost(const Tensor& tensor, const graph::Node& user) const;
  Tensors restored_inputs(const graph::Node& node);
  void run(const graph::Node& node);

  Producer producer_;
  absl::flat_hash_map<const graph::Node*, Tensors> outputs_;
  absl::flat_hash_map<std::pair<const graph::Region*, const graph::TensorState*>, Tensor> barriers_;
};

}  // namespace eddyflow::autodiff
