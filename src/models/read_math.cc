// Readers of arithmetic and of ops on arrays.

#include "models/reading.h"
#include "ops/record.h"

namespace eddyflow::models {
namespace {

constexpr int64_t kToTheEnd = std::numeric_limits<int32_t>::max();

void add_alias(const char* ops, const char* own) {
  add_readers(ops, [own](Reading& r) { return call_op_all(own, r.operands(), r.attrs); });
}

/// An op whose own form has the seed last.
void add_stateless(const char* op) {
  add_reader(op, [op](Reading& r) {
    std::ranges::rotate(r.inputs.begin() + 1, r.inputs.begin() + 2, r.inputs.end());
    return call_op(op, r.operands(), r.attrs);
  });
}

Tensor truncated_remainder(Reading& r) {
  if (!is_floating(r[0].dtype())) return r[0] - call_op("TruncateDiv", r.operands()) * r[1];
  return sign(r[0]) * (abs(r[0]) % abs(r[1]));
}

/// The gradient of a broadcast sums over axes that a run works out. Its own op needs no such run.
Tensor read_reshape(Reading& r) {
  const graph::Node* sum = made_by(r[0], "Sum");
  const graph::Node* axes =
      sum == nullptr || sum->inputs.size() < 2 ? nullptr : made_by(sum->inputs[1], "BroadcastGradientArgs");
  if (axes == nullptr || &axes->input(sum->input(1).index) != r[1].state() || !sum->control_inputs.empty())
    return reshape(r[0], r[1]);
  return call_op("SumTo", {sum->inputs[0], fill(r[1], false)});
}

Tensor read_linspace(Reading& r) {
  const Tensor steps = range(0, r[2], 1);
  const Tensor step = (r[1] - r[0]) / cast(maximum(r[2] - 1, 1), r[0].dtype());
  return where((steps == r[2] - 1) & (steps > 0), r[1], r[0] + step * cast(steps, r[0].dtype()));
}

Tensor read_diagonal(Reading& r) {
  const Tensor sizes = shape(r[0], int64);
  const Tensor flat = reshape(r[0], concat({slice(sizes, 0, 0, -2), stack({sizes[-2] * sizes[-1]})}, 0));
  return gather(flat, range(0, minimum(sizes[-2], sizes[-1]), 1) * (sizes[-1] + 1), -1);
}

/// Rows with a negative id go to a spare segment.
Tensor read_segment_sum(Reading& r) {
  const Tensor row = slice(shape(r[0], int64), 0, call_op("Rank", {r[1]}), kToTheEnd);
  const Tensor zeros = fill(concat({stack({cast(r[2], int64) + 1}), row}, 0), Operand(0).to_tensor(r[0].dtype()));
  return slice(call_op("GatherAdd", {zeros, maximum(r[1], -1) + 1, 0, r[0]}), 0, 1, kToTheEnd);
}

Tensors read_partition(Reading& r) {
  const int64_t count = count_of(find_signature(r.def.op())->outputs[0], r.def);
  const Tensor is_valid = call_op("All", {(r[1] >= 0) & (r[1] < count)});
  call_op_all("Assert",
              {is_valid, make_constant(Array::of_strings({}, {fmt::format("a partition is not in [0, {})", count)}))});
  Tensors parts;
  for (int64_t i = 0; i < count; ++i)
    parts.push_back(call_op("BooleanMask", {expand_dims(r[0], 0), expand_dims(r[1] == i, 0), 0}));
  return parts;
}

Tensor read_sparse_to_dense(Reading& r) {
  const Tensor indices = reshape(r[0], stack({-1, size(r[1])}));
  const Tensor values = call_op("BroadcastTo", {r[2], slice(shape(indices), 0, 0, 1)});
  return call_op("TensorScatterUpdate", {fill(r[1], r[3]), indices, values});
}

const ops::Family kFamily([] {
  add_alias("GuaranteeConst Snapshot DeepCopy NextIteration RefNextIteration LoopCond", "Identity");
  add_alias("PreventGradient", "StopGradient");
  add_alias("ControlTrigger", "NoOp");
  add_alias("Inv", "Reciprocal");
  add_alias("Rint", "Round");
  add_alias("AccumulateNV2", "AddN");
  add_alias("BatchMatMul BatchMatMulV3", "BatchMatMulV2");
  add_alias("ParallelDynamicStitch", "DynamicStitch");
  add_readers("Merge RefMerge", [](Reading& r) { return Tensors{r[0], constant(0)}; });
  for (const char* op : {"StatelessRandomUniformInt", "StatelessRandomGammaV2", "StatelessRandomPoisson"})
    add_stateless(op);

  add_reader("Tan", [](Reading& r) { return sin(r[0]) / cos(r[0]); });
  add_reader("Div",
             [](Reading& r) { return call_op(is_floating(r[0].dtype()) ? "RealDiv" : "TruncateDiv", r.operands()); });
  add_reader("Mod TruncateMod", truncated_remainder);
  add_reader("ClipByValue", [](Reading& r) { return maximum(minimum(r[0], r[2]), r[1]); });
  add_reader("L2Loss", [](Reading& r) { return reduce_sum(square(r[0])) / 2; });
  add_reader("TanhGrad", [](Reading& r) { return r[1] * (1 - square(r[0])); });
  add_reader("SigmoidGrad", [](Reading& r) { return r[1] * r[0] * (1 - r[0]); });
  add_reader("SqrtGrad", [](Reading& r) { return multiply_no_nan(0.5 / r[0], r[1]); });
  add_reader("RsqrtGrad", [](Reading& r) { return multiply_no_nan(-0.5 * r[0] * square(r[0]), r[1]); });
  add_reader("ReciprocalGrad", [](Reading& r) { return multiply_no_nan(-square(r[0]), r[1]); });
  add_readers("TopK", [](Reading& r) { return call_op_all("TopKV2", {r[0], r.attr("k").i()}); });

  add_reader("Reshape", read_reshape);
  add_readers("ShapeN", [](Reading& r) {
    for (Tensor& x : r.inputs) x = call_op("Shape", {x}, r.attrs);
    return r.inputs;
  });
  add_reader("Concat", [](Reading& r) {
    std::ranges::rotate(r.inputs, r.inputs.begin() + 1);
    return call_op("ConcatV2", r.operands());
  });
  add_reader("ParallelConcat", [](Reading& r) { return concat(r.operands(), 0); });
  add_reader("Gather", [](Reading& r) { return gather(r[0], r[1]); });
  add_reader("StridedSliceGrad", [](Reading& r) {
    r.inputs[0] = fill(r[0], Operand(0).to_tensor(r[4].dtype()));
    return call_op("StridedSliceAdd", r.operands(), r.attrs);
  });
  add_reader("LinSpace", read_linspace);
  add_reader("MatrixDiagPart", read_diagonal);
  add_reader("UnsortedSegmentSum", read_segment_sum);
  add_readers("DynamicPartition", read_partition);
  add_reader("SparseToDense", read_sparse_to_dense);
});

}  // namespace
}  // namespace eddyflow::models
