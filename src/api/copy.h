#pragma once

#include "graph/graph.h"

namespace eddyflow::api {

using Substitution = absl::flat_hash_map<const graph::TensorState*, Tensor>;

/// Builds a function's ops again in the current region, with their effects in order, and returns
/// the copies of `results`. `inputs` replaces its placeholders, and any captured tensor.
Tensors copy_function(const std::shared_ptr<const graph::Graph>& function, Substitution inputs, const Tensors& results);

/// The same for a function that has run already. The copy prints nothing, and takes what the host's
/// functions gave from `reader`, a result of the op OpenJournal.
Tensors copy_as_rerun(const std::shared_ptr<const graph::Graph>& function, Substitution inputs, const Tensors& results,
                      const Tensor& reader);

/// `tensor`, or if it lies in an open loop or branch, a copy of it in the root of its graph. Raises
/// if it depends on a loop variable.
Tensor lift_to_root(const Tensor& tensor);

}  // namespace eddyflow::api
