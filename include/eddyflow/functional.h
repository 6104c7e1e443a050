#pragma once

// Loops over the rows of a tensor. In a graph, `fn` is called once.

#include <eddyflow/tensor.h>

#include <functional>

namespace eddyflow {

/// The results of `fn` on each row of `elems`, stacked. They have `dtype`, or else that of `elems`.
Tensor map_fn(const std::function<Tensor(Tensor row)>& fn, const Operand& elems,
              std::optional<DType> dtype = std::nullopt);

/// Every value that `state = fn(state, row)` gives, stacked. With `reverse`, the last row goes first,
/// and each result stays at the position of its row.
Tensor scan(const std::function<Tensor(Tensor state, Tensor row)>& fn, const Operand& elems, const Operand& initial,
            bool reverse = false);

}  // namespace eddyflow
