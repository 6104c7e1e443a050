#include <eddyflow/functional.h>
#include <eddyflow/ops.h>
#include <eddyflow/tensor_array.h>

#include "graph/building.h"

namespace eddyflow {
namespace {

/// Stacks what `step` gives for each row, which is also the state that the next step sees.
Tensor sweep(const std::function<Tensor(const Tensors& state, Tensor row)>& step, const Operand& elems, DType dtype,
             const Tensors& initial, bool reverse) {
  const graph::LocationScope location(elems.where());
  const Tensor all = elems.to_tensor();
  if (all.shape() == Shape{})
    throw Error(ErrorCode::kValue, "`elems` must have rows, but is a scalar").at("", elems.where());
  const Scoped building(graph::thread_graph(), graph::graph_for({all}));
  const Tensor count = shape(all)[0];
  // On a tape, the gradient of each `all[i]` would be as large as the whole.
  std::optional<TensorArray> rows;
  if (graph::current_graph() == nullptr) rows = TensorArray(all.dtype(), count).unstack(all);
  const TensorArray results(dtype, count,
                            {.element_shape = initial.empty() ? Shape::unknown_rank() : initial[0].shape()});

  Tensors state{constant(0), results.flow()};
  state.insert(state.end(), initial.begin(), initial.end());
  const auto body = [&](const Tensors& before) {
    const Tensor index = reverse ? count - 1 - before[0] : before[0];
    const Tensor result = step({before.begin() + 2, before.end()}, rows ? rows->read(index) : all[index]);
    Tensors after(before.size(), result);
    after[0] = before[0] + 1;
    after[1] = results.with_flow(before[1]).write(index, result).flow();
    return after;
  };
  state = while_loop([&](const Tensors& now) { return now[0] < count; }, body, state,
                     {.labels = {"index", "results", "state"}}, elems.where());
  const Tensor stacked = results.with_flow(state[1]).stack(elems.where());
  if (Shape& known = stacked.state()->shape; !stacked.is_eager() && known.has_rank() && all.shape().has_rank()) {
    std::vector<int64_t> dims = known.dims();
    dims[0] = all.shape()[0];
    known = Shape(std::move(dims));
  }
  return stacked;
}

}  // namespace

Tensor map_fn(const std::function<Tensor(Tensor)>& fn, const Operand& elems, std::optional<DType> dtype) {
  return sweep([&](const Tensors& /*none*/, Tensor row) { return fn(std::move(row)); }, elems,
               dtype.value_or(elems.to_tensor().dtype()), {}, /*reverse=*/false);
}

Tensor scan(const std::function<Tensor(Tensor, Tensor)>& fn, const Operand& elems, const Operand& initial,
            bool reverse) {
  const Tensor first = initial.to_tensor(elems.to_tensor().dtype());
  return sweep([&](const Tensors& state, Tensor row) { return fn(state[0], std::move(row)); }, elems, first.dtype(),
               {first}, reverse);
}

}  // namespace eddyflow
