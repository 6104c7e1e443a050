#pragma once

#include "graph/graph.h"

namespace eddyflow::api {

using Substitution = absl::flat_hash_map<const graph::TensorState*, Tensor>;

enum class Printing : uint8_t { kKept, kDropped };

/// Builds a function's ops again in the current region, with their effects in order, and returns
/// the copies of `results`. `inputs` replaces its placeholders, and any captured tensor.
Tensors copy_function(const std::shared_ptr<const graph::Graph>& function, Substitution inputs, const Tensors& results,
                      Printing printing);

/// `tensor`, or if it lies in an open loop or branch, a copy of it in the root of its graph. Raises
/// if it depends on a loop variable.
Tensor lift_to_root(const Tensor& tensor);

}  // namespace eddyflow::api
