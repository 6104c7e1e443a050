#include "api/jacobian.h"

#include <eddyflow/ops.h>
#include <eddyflow/tensor_array.h>

#include "api/trace.h"

namespace eddyflow::api {
namespace {

Tensor sizes_of(const Tensor& tensor) {
  return shape(tensor.dtype() == DType::kResource ? call_op("ReadVariableOp", {tensor}) : tensor, int64);
}

Tensor after_first(const Tensor& sizes) { return slice(sizes, 0, 1, kMaxRank); }

Tensor count_of(const Tensor& sizes) { return call_op("Prod", {sizes}); }

Tensors in_a_loop(const Tensor& target, const Tensors& sources, Differentiate differentiate, bool batched) {
  const Tensor target_sizes = sizes_of(target);
  const Tensor element_sizes = batched ? after_first(target_sizes) : target_sizes;
  const Tensor count = count_of(element_sizes);
  const Tensor positions = reshape(range(Operand(0).to_tensor(int64), count), element_sizes);

  Tensors state{Operand(0).to_tensor(int64)};
  std::vector<TensorArray> arrays;
  for (const Tensor& source : sources) {
    const DType dtype = source.state()->value_dtype();
    state.push_back(Carried<TensorArray>::to_tensor(arrays.emplace_back(is_plain(dtype) ? dtype : float32, count), {}));
  }
  const auto array_in = [&](const Tensors& flows, size_t i) {
    return Carried<TensorArray>::from_tensor(arrays[i], flows[i + 1]);
  };
  // With no elements, an eager loop never finds out.
  std::vector<bool> connected(sources.size(), true);
  state = while_loop([&](const Tensors& now) { return now[0] < count; },
                     [&](Tensors now) {
                       const Tensor seed =
                           call_op("BroadcastTo", {cast(positions == now[0], target.dtype()), target_sizes});
                       const Tensors rows = autodiff::densify(differentiate({{target}, {seed}, sources}), sources);
                       for (size_t i = 0; i < sources.size(); ++i) {
                         connected[i] = rows[i].defined();
                         if (connected[i])
                           now[i + 1] = Carried<TensorArray>::to_tensor(array_in(now, i).write(now[0], rows[i]), {});
                       }
                       now[0] = now[0] + 1;
                       return now;
                     },
                     state);

  Tensors results(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!connected[i]) continue;
    Tensor rows = array_in(state, i).stack();
    Tensor source_sizes = sizes_of(sources[i]);
    if (batched) {
      source_sizes = after_first(source_sizes);
      rows = transpose(reshape(rows, stack({count, target_sizes[0], count_of(source_sizes)})), {1, 0, 2});
    }
    results[i] = reshape(rows, concat({target_sizes, source_sizes}, 0));
  }
  return results;
}

}  // namespace

Tensors jacobians(const Tensor& target, const Tensors& sources, Differentiate differentiate, JacobianOptions options) {
  graph::Graph* graph = graph::graph_for({target});
  if (graph != nullptr || !options.traced) {
    const Scoped current(graph::thread_graph(), graph);
    return in_a_loop(target, sources, differentiate, options.batched);
  }
  const auto function = graph::host.make_function(nullptr);
  const autodiff::FlatGradients flat = [&] {
    const Scoped current(graph::thread_graph(), function.get());
    const Tensors results = in_a_loop(target, sources, differentiate, options.batched);
    return autodiff::FlatGradients({results.begin(), results.end()}, sources);
  }();
  return autodiff::densify(flat.rebuild(make<Trace>(function, Tensors(), flat.tensors())->call({})), sources);
}

}  // namespace eddyflow::api
