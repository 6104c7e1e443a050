// Readers of TensorArrays and lists. In a file a TensorArray is a handle and a float that orders its ops. Here the
// flow is the array, unless a gradient has done arithmetic on it: then the handle is.

#include "models/reading.h"
#include "ops/record.h"
#include "runtime/tensor_list.h"

namespace eddyflow::models {
namespace {

constexpr auto kV1 = static_cast<int64_t>(TensorList::Api::kV1);
constexpr auto kV2 = static_cast<int64_t>(TensorList::Api::kV2);

/// Null unless the indices count from 0 in steps of 1.
const graph::Node* counting(const Tensor& indices) {
  const graph::Node* range = made_by(indices, "Range");
  const auto is = [&](int input, int64_t number) {
    const Array& value = range->input(input).value;
    return value && value.size() == 1 && value.integer(0) == number;
  };
  return range != nullptr && is(0, 0) && is(2, 1) ? range : nullptr;
}

/// A gradient's ops are given the flow of the array that they differentiate.
bool is_in_flow(const Reading& r) {
  return r.inputs.back().dtype() == DType::kVariant && made_by(r[0], "TensorArrayGradV3") == nullptr;
}

/// Builds an op on the array whose handle is the first input, and whose flow the last.
Applied on_array(const Reading& r, const char* op, Tensors operands) {
  const Tensor& flow = r.inputs.back();
  const bool is_array = is_in_flow(r);
  std::vector<graph::Node*> controls = graph::current_graph()->control_inputs;
  if (!is_array && !flow.is_eager()) controls.push_back(identity(flow).state()->node);
  const Scoped after(graph::current_graph()->control_inputs, controls);
  operands.insert(operands.begin(), is_array ? flow : r[0]);
  graph::Attrs attrs = r.attrs;
  attrs.add("api", kV1);
  attrs.add("infer_shape", false);
  return apply_op(graph::find_op(op), std::move(operands), std::move(attrs));
}

Tensor float_after(graph::Node* node) {
  const Scoped after(graph::current_graph()->control_inputs, {node});
  return constant(0.F);
}

Tensor write(const Reading& r, const char* op, Tensors operands) {
  const Applied written = on_array(r, op, std::move(operands));
  return is_in_flow(r) ? written.outputs[0] : float_after(written.node);
}

Tensor read_gather(Reading& r) {
  const graph::Node* range = counting(r[1]);
  const graph::Node* size = range == nullptr ? nullptr : made_by(range->inputs[1], "TensorArraySizeV3");
  const bool is_all = size != nullptr && &size->input(0) == r[2].state();
  return on_array(r, "TensorArrayGatherV3", is_all ? Tensors() : Tensors{r[1]}).outputs[0];
}

/// What a tensor of sizes says of a shape, before the run.
Shape stated_shape(const Tensor& sizes) {
  const Array& value = sizes.state()->value;
  if (!value || value.rank() != 1 || value.size() > kMaxRank) return Shape::unknown_rank();
  std::vector<int64_t> dims(value.size());
  for (int64_t i = 0; i < value.size(); ++i) dims[i] = std::max(value.integer(i), kUnknown);
  return Shape(std::move(dims));
}

Tensor new_list(DType dtype, const Operand& size, const Shape& shape, bool grows) {
  return call_op("TensorArrayV3", {size},
                 {{"dtype", dtype}, {"element_shape", shape}, {"dynamic_size", grows}, {"api", kV2}});
}

Tensor changed(const char* op, const std::vector<Operand>& operands) {
  return call_op(op, operands, {{"api", kV2}, {"infer_shape", false}});
}

bool holds_variants(const Reading& r) { return r.dtype("element_dtype") == DType::kVariant; }

Tensor length(const Tensor& list) { return call_op("TensorArraySizeV3", {list}); }

Tensor with_length(const Tensor& list, const Operand& size) { return call_op("TensorListResize", {list, size}); }

bool is_computed(const Tensor& sizes) { return !sizes.state()->value && sizes.shape().rank() == 1; }

Tensor item(const Tensor& list, const Operand& index, const Tensor& sizes) {
  if (!sizes.state()->value && sizes.shape() != Shape{}) return call_op("TensorArrayReadV3", {list, index, sizes});
  return call_op("TensorArrayReadV3", {list, index}, {{"element_shape", stated_shape(sizes)}});
}

void add_arrays() {
  add_readers("TensorArrayV3", [](Reading& r) {
    r.attrs.add("api", kV1);
    r.attrs.add("clear_after_read", true);
    r.attrs.add("infer_shape", false);
    return Tensors(2, call_op("TensorArrayV3", {r[0]}, r.attrs));
  });
  add_readers("TensorArrayGradV3", [](Reading& r) {
    const Applied gradient = on_array(r, "TensorArrayGradV3", {});
    return Tensors{gradient.outputs[0], float_after(gradient.node)};
  });
  add_readers("TensorArraySizeV3 TensorArrayConcatV3",
              [](Reading& r) { return on_array(r, r.def.op().c_str(), {}).outputs; });
  add_readers("TensorArrayReadV3", [](Reading& r) { return on_array(r, "TensorArrayReadV3", {r[1]}).outputs; });
  add_reader("TensorArrayGatherV3", read_gather);
  add_reader("TensorArrayWriteV3", [](Reading& r) { return write(r, "TensorArrayWriteV3", {r[1], r[2]}); });
  add_reader("TensorArraySplitV3", [](Reading& r) { return write(r, "TensorArraySplitV3", {r[2], r[1]}); });
  add_reader("TensorArrayScatterV3", [](Reading& r) {
    return counting(r[1]) != nullptr ? write(r, "TensorArrayUnstack", {r[2]})
                                     : write(r, "TensorArrayScatterV3", {r[1], r[2]});
  });
  add_readers("TensorArrayCloseV3", [](Reading& /*r*/) { return Tensors(); });
}

void add_lists() {
  add_reader("TensorListReserve",
             [](Reading& r) { return new_list(r.dtype("element_dtype"), r[1], stated_shape(r[0]), /*grows=*/false); });
  add_reader("EmptyTensorList", [](Reading& r) {
    if (holds_variants(r)) return call_op("OptionalFromValue", {});
    return new_list(r.dtype("element_dtype"), 0, stated_shape(r[0]), /*grows=*/true);
  });
  add_reader("TensorListFromTensor", [](Reading& r) {
    return changed("TensorArrayUnstack", {new_list(r[0].dtype(), 0, Shape::unknown_rank(), /*grows=*/false), r[0]});
  });
  add_reader("TensorListSplit", [](Reading& r) {
    return changed("TensorArraySplitV3",
                   {new_list(r[0].dtype(), 0, Shape::unknown_rank(), /*grows=*/false), r[2], r[0]});
  });
  add_reader("TensorListScatterV2", [](Reading& r) {
    return changed("TensorArrayScatterV3",
                   {new_list(r[0].dtype(), maximum(r[3], 0), stated_shape(r[2]), /*grows=*/false), r[1], r[0]});
  });
  add_reader("TensorListScatterIntoExistingList",
             [](Reading& r) { return changed("TensorArrayScatterV3", {r[0], r[2], r[1]}); });
  add_reader("TensorListSetItem", [](Reading& r) {
    const bool grows = r.attr("resize_if_index_out_of_bounds").b();
    return changed("TensorArrayWriteV3",
                   {grows ? with_length(r[0], maximum(length(r[0]), r[1] + 1)) : r[0], r[1], r[2]});
  });
  add_reader("TensorListPushBack", [](Reading& r) {
    if (holds_variants(r)) return call_op("VariantPush", r.operands());
    const Tensor size = length(r[0]);
    // What TensorListElementShape leaves unknown may be kept for a gradient as a vector.
    const Shape& shape = r[0].state()->element_shape;
    const bool is_unknown_shape = r[1].state()->value && r[1].shape() == Shape{} && is_integer(r[1].dtype()) &&
                                  shape.has_rank() && shape.rank() == 1 && shape.dims()[0] != kUnknown;
    const Tensor top =
        is_unknown_shape ? call_op("Fill", {make_constant(Array::of_integers(int64, {1}, shape.dims())), r[1]}) : r[1];
    return changed("TensorArrayWriteV3", {with_length(r[0], size + 1), size, top});
  });
  add_readers("TensorListPopBack", [](Reading& r) {
    if (holds_variants(r)) return call_op_all("VariantPop", {r[0]});
    const Tensor last = length(r[0]) - 1;
    const Tensor top = item(r[0], last, r[1]);
    return Tensors{with_length(r[0], last), top};
  });
  add_reader("TensorListLength", [](Reading& r) { return length(r[0]); });
  add_reader("TensorListElementShape",
             [](Reading& r) { return make_constant(Array::scalar(r.dtype("shape_type"), -1)); });
  add_reader("TensorListGetItem", [](Reading& r) { return item(r[0], r[1], r[2]); });
  add_reader("TensorListStack", [](Reading& r) {
    if (is_computed(r[1])) return call_op("TensorListGather", {r[0], call_op("Range", {0, length(r[0]), 1}), r[1]});
    return call_op("TensorArrayGatherV3", {r[0]}, {{"element_shape", stated_shape(r[1])}});
  });
  add_reader("TensorListGather", [](Reading& r) {
    if (is_computed(r[2])) return call_op("TensorListGather", r.operands());
    return call_op("TensorArrayGatherV3", {r[0], r[1]}, {{"element_shape", stated_shape(r[2])}});
  });
  add_readers("TensorListConcatV2", [](Reading& r) { return call_op_all("TensorArrayConcatV3", {r[0]}); });
  // In a file, the gradient of a list is a list.
  add_reader("ZerosLike", [](Reading& r) {
    if (r[0].dtype() != DType::kVariant) return zeros_like(r[0]);
    const DType dtype = r[0].state()->element_dtype;
    return dtype == kOpaque ? call_op("VariantZerosLike", {r[0]})
                            : new_list(dtype, length(r[0]), Shape::unknown_rank(), /*grows=*/false);
  });
  add_reader("AddN", [](Reading& r) {
    if (r.inputs.empty() || r[0].dtype() != DType::kVariant) return call_op("AddN", r.operands());
    for (const Tensor& term : std::span(r.inputs).subspan(1)) r.inputs[0] = call_op("TensorListAdd", {r[0], term});
    return r[0];
  });
}

const ops::Family kFamily([] {
  add_arrays();
  add_lists();
});

}  // namespace
}  // namespace eddyflow::models
