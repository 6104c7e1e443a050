// Writers of TensorArrays, which become lists. So do their gradients, which start empty and grow as they are touched.

#include "graph/control.h"
#include "models/writing.h"
#include "ops/record.h"
#include "runtime/tensor_list.h"

namespace eddyflow::models {
namespace {

/// A shape as lists take it.
Term sizes_of(const Writing& w, const Shape& shape) {
  return shape.has_rank() ? Term(w.sheet.integers(shape.dims())) : Term(-1);
}

graph::Attrs holding(const graph::TensorState& tensor) { return {{"element_dtype", tensor.value_dtype()}}; }

/// Whether an array may be written past its end, as far as the graph shows.
bool may_grow(const graph::TensorState* flow) {
  while (flow->node != nullptr && flow->node->op->name != "TensorArrayV3") {
    const graph::Node& node = *flow->node;
    if (const auto index = param_index(*flow)) {
      flow = &node.region->owner->input(*index);
    } else if (is_loop(node) || node.op->name == "IdentityN") {
      flow = &node.input(flow->index);
    } else if (is_branch(node) || node.inputs.empty()) {
      return true;
    } else {
      flow = &node.input(0);
    }
  }
  return flow->node == nullptr || flow->node->attrs.get<bool>("dynamic_size");
}

Value length(const Writing& w, const Value& list) { return w("TensorListLength", {list}); }

Value at_least(const Writing& w, const Value& list, const Value& count) {
  return w("TensorListResize", {list, w("Maximum", {length(w, list), w.sheet.cast(count, int32)})});
}

/// The gradient, long enough for these indices.
Value reaching(const Writing& w, const Value& indices) {
  return at_least(w, w[0], w("Add", {w("Max", {w("Reshape", {indices, w.sheet.integers({-1})}), 0}), 1}));
}

Term element_sizes(const Writing& w) {
  const Shape& own = w.node.input(0).element_shape;
  const Shape& stated = w.attr<Shape>("element_shape");
  return sizes_of(w, own.is_compatible_with(stated) ? own.merge_with(stated) : own);
}

Value rows_of(const Writing& w, const Value& x) { return w.range(w("Sum", {w.sizes(x, 0, 1), 0})); }

/// The indices that a gradient's op names, for a value like its last input.
Value indices_of(const Writing& w) {
  const auto kind = static_cast<Cut::Kind>(w.attr<int64_t>("cut"));
  if (kind == Cut::kRuns) fail(ErrorCode::kUnimplemented, "the gradient of a TensorArray's concat or split");
  return kind == Cut::kRows ? rows_of(w, w[2]) : w[1];
}

bool is_one_element(const Writing& w) { return w.attr<int64_t>("cut") == Cut::kWhole; }

Value entries(const Writing& w, const Value& list, const Value& indices) {
  return w(is_one_element(w) ? "TensorListGetItem" : "TensorListGather",
           {list, indices, w.sizes(w[2], is_one_element(w) ? 0 : 1)}, holding(w.node.input(0)));
}

Value write_spread(Writing& w) {
  const Value indices = indices_of(w);
  const Value list = reaching(w, indices);
  if (is_one_element(w)) return w("TensorListSetItem", {list, indices, w("Add", {entries(w, list, indices), w[2]})});
  const Values distinct = w.sheet.add("Unique", {indices}, {{"out_idx", int32}});
  const Value sums = w("UnsortedSegmentSum", {w[2], distinct[1], w("Size", {distinct[0]})});
  return w("TensorListScatterIntoExistingList", {list, w("Add", {entries(w, list, distinct[0]), sums}), distinct[0]});
}

Value write_erase(Writing& w) {
  const Value indices = w("Reshape", {w[1], w.sheet.integers({-1})});
  const Value list = reaching(w, indices);
  const Value old =
      w("TensorListGather", {list, indices, sizes_of(w, w.node.input(0).element_shape)}, holding(w.node.input(0)));
  return w("TensorListScatterIntoExistingList", {list, w("ZerosLike", {old}), indices});
}

const ops::Family kFamily([] {
  add_writer("TensorArrayV3", [](Writing& w) {
    return w("TensorListReserve", {sizes_of(w, w.attr<Shape>("element_shape")), w[0]}, holding(w.node.output()));
  });
  add_writer("TensorArrayCopy", [](Writing& w) { return w("Identity", {w[0]}); });
  add_writer("TensorArraySizeV3", [](Writing& w) { return length(w, w[0]); });
  add_writer("TensorArrayWriteV3", [](Writing& w) {
    return w("TensorListSetItem",
             {may_grow(&w.node.input(0)) ? at_least(w, w[0], w("Add", {w[1], 1})) : w[0], w[1], w[2]});
  });
  add_writer("TensorArrayScatterV3",
             [](Writing& w) { return w("TensorListScatterIntoExistingList", {w[0], w[2], w[1]}); });
  add_writer("TensorArrayUnstack", [](Writing& w) {
    if (w.attr<int64_t>("api") != static_cast<int64_t>(TensorList::Api::kV1))
      return w("TensorListFromTensor", {w[1], w.sizes(w[1], 1)});
    return w("TensorListScatterIntoExistingList", {w[0], w[1], rows_of(w, w[1])});
  });
  add_writer("TensorArraySplitV3",
             [](Writing& w) { return w("TensorListSplit", {w[2], w.join({w.vector({-1}), w.sizes(w[2], 1)}), w[1]}); });
  add_writer("TensorArrayReadV3", [](Writing& w) {
    return w("TensorListGetItem", {w[0], w[1], w.inputs.size() > 2 ? w[2] : element_sizes(w)},
             holding(w.node.input(0)));
  });
  add_writer("TensorArrayGatherV3", [](Writing& w) {
    if (w.inputs.size() == 1) return w("TensorListStack", {w[0], element_sizes(w)}, holding(w.node.input(0)));
    return w("TensorListGather", {w[0], w[1], element_sizes(w)}, holding(w.node.input(0)));
  });
  add_writers("TensorArrayConcatV3", [](Writing& w) {
    return w.sheet.add("TensorListConcatV2", {w[0], element_sizes(w), w.sheet.integers({}, int64)},
                       holding(w.node.input(0)));
  });

  add_writer("TensorArrayGradSpread", write_spread);
  add_writer("TensorArrayGradJoin", [](Writing& w) {
    const Value indices = indices_of(w);
    return entries(w, reaching(w, indices), indices);
  });
  add_writer("TensorArrayGradErase", write_erase);
  add_writer("TensorArrayGradAdd TensorListAdd", [](Writing& w) {
    return w("AddN", {at_least(w, w[0], length(w, w[1])), at_least(w, w[1], length(w, w[0]))});
  });
});

}  // namespace

Value empty_list_gradient(Writing& w) { return w("TensorListReserve", {-1, 0}, holding(w.node.input(0))); }

}  // namespace eddyflow::models
