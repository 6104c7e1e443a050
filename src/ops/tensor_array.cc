// TensorArrays. Each op takes the array's flow, and one that changes it gives the next flow. Under
// TensorFlow 2's control flow a flow is a value; otherwise all the flows of an array are one object.

#include "ops/tensor_array.h"

#include <eddyflow/tensor_array.h>

#include <cstring>

#include "runtime/tensor_list.h"

namespace eddyflow {
namespace ops {
namespace {

using Api = TensorList::Api;

Api api_of(const Node& node) { return static_cast<Api>(node.attrs.get<int64_t>("api")); }

Shape without_rows(const Shape& shape) {
  return shape.rank() == 0 ? Shape::unknown_rank() : Shape(std::vector(shape.dims().begin() + 1, shape.dims().end()));
}

Shape with_rows(int64_t rows, const Shape& shape) {
  return shape.has_rank() ? to_shape(eddyflow::with_rows(rows, to_dims(shape))) : shape;
}

Shape with_length(int64_t length, const Shape& shape) { return with_rows(length, without_rows(shape)); }

Shape merge_if_compatible(const Shape& a, const Shape& b) { return a.is_compatible_with(b) ? a.merge_with(b) : b; }

/// The shape of the pieces of a tensor.
Shape piece_shape(Cut::Kind kind, const Shape& whole) {
  return kind == Cut::kWhole ? whole : kind == Cut::kRuns ? with_length(kUnknown, whole) : without_rows(whole);
}

/// What the graph knows of an element, through the flow and through the array's other flows.
Shape declared_shape(const Node& node) {
  return merge_if_compatible(node.attrs.get<Shape>("element_shape"), node.input(0).element_shape);
}

/// The same, and what the program has seen written.
Shape element_shape(const Lowering& l) {
  return merge_if_compatible(declared_shape(l.node), l.raw(0).type().element.value_or(Shape::unknown_rank()));
}

ir::Type tensor_type(const Lowering& l, const Shape& shape) {
  return l.builder.type_of(l.raw(0).type().element_dtype, shape);
}

void lower_new(Lowering& l) {
  const Api api = api_of(l.node);
  const TensorList::Rules rules{api, l.attr<bool>("dynamic_size"), l.attr<bool>("clear_after_read"),
                                l.attr<bool>("infer_shape") && api != Api::kV2};
  const DType dtype = l.attr<DType>("dtype");
  if (is_handle(dtype)) fail(ErrorCode::kUnimplemented, "a TensorArray of {} is not implemented", name_of(dtype));
  l.outputs =
      l.builder.call("new_list", Effect::kNone, {l.index(0)}, {ir::Type::handle(DType::kVariant, dtype, std::nullopt)},
                     TensorList::Maker{dtype, l.attr<Shape>("element_shape"), rules});
}

// Writing

/// A split says something of the elements only if its lengths are known to be equal.
Shape run_shape(const Node& node) {
  const Array& lengths = node.input(1).value;
  bool even = lengths && lengths.rank() == 1 && lengths.size() > 0 && lengths.integer(0) >= 0;
  for (int64_t i = 1; even && i < lengths.size(); ++i) even = lengths.integer(i) == lengths.integer(0);
  return even ? with_length(lengths.integer(0), node.inputs[2].shape()) : Shape::unknown_rank();
}

void describe_written(Node& node, Cut::Kind kind) {
  describe_as_input(node);
  const Shape whole = node.inputs.back().shape();
  if (kind != Cut::kWhole && api_of(node) == Api::kV2 && whole == Shape{})
    fail(ErrorCode::kValue, "a scalar has no rows to put in a TensorArray");
  const Shape shape = kind == Cut::kRuns ? run_shape(node) : piece_shape(kind, whole);
  // Rows that replace all the elements say what those are, whatever came before.
  const bool replaces = api_of(node) == Api::kV2 && kind == Cut::kRows;
  const Shape known = replaces ? node.attrs.get<Shape>("element_shape") : declared_shape(node);
  if (!known.is_compatible_with(shape)) {
    fail(ErrorCode::kValue,
         "Inconsistent shapes: the TensorArray's elements have shape {}, but this one has {}; pass infer_shape=False, "
         "and no element_shape, to let them differ",
         known.to_string(), shape.to_string());
  }
  node.output().element_shape = replaces || node.attrs.get<bool>("infer_shape") ? known.merge_with(shape) : known;
}

template <bool kInPlace>
bool try_write(Object& list, int64_t index, const Dims& dims, std::byte* elements) {
  return (kInPlace || list.references() == 1) && static_cast<TensorList&>(list).try_write(index, dims, elements);
}

void lower_write(Lowering& l, Cut::Kind kind) {
  const Expr value = l.raw(l.input_count() - 1);
  const ir::Type& before = l.raw(0).type();
  if (value.dtype() != before.element_dtype) {
    fail(ErrorCode::kInvalidArgument,
         "TensorArray dtype is {} but Op is trying to write dtype {}. Cast the value, or give the array that dtype; "
         "for map_fn, pass it as `fn_output_signature`.",
         name_of(before.element_dtype), name_of(value.dtype()));
  }
  const bool in_place = api_of(l.node) != Api::kV2;
  Routine routine = [kind, in_place](Call& call) {
    auto list = call.take(0).downcast<TensorList>();
    if (!in_place && list->references() > 1) list = make<TensorList>(*list);
    list->write(cut_of(call, kind), call.array(2));
    call.set_object(0, std::move(list));
  };
  if (kind == Cut::kWhole)
    routine = with_shortcut(routine, value.type(), in_place ? try_write<true> : try_write<false>);
  if (auto* shortcut = routine.target<Shortcut>()) shortcut->stores_row = true;
  const ir::Type after =
      join(before, ir::Type::handle(before.dtype, before.element_dtype, piece_shape(kind, value.type().shape())));
  l.outputs = l.builder.call(l.node.op->name, in_place ? Effect::kOrdered : Effect::kNone,
                             {l.raw(0), cut_numbers(l, kind), value}, {after}, std::move(routine));
}

void write_gradient(Backprop& b, Cut::Kind kind) {
  const int last = b.input_count() - 1;
  const bool overwrites = api_of(b.node) != Api::kV1;
  const Cut::Kind kept = kind == Cut::kChosenRows && overwrites ? Cut::kFinalRows : kind;
  b.give(last, [&] {
    return joined_gradient(b.input(last), kept, kind == Cut::kRows ? Operand(0) : b.input(1), b.upstream());
  });
  if (!overwrites) {
    b.set(0, b.take_upstream());
  } else if (kind == Cut::kWhole || kind == Cut::kChosenRows) {
    b.give(0, [&] { return erased_gradient(b.take_upstream(), b.input(1)); });
  }
}

Record on_array(const char* name) {
  return op(name).input("flow", Role::kList).attr("element_shape", Shape::unknown_rank());
}

void add_write(Record record, Cut::Kind kind) {
  record.input("value", Role::kAny)
      .types(kAnyDType)
      .attr("infer_shape", true)
      .infer([kind](Node& node) { describe_written(node, kind); })
      .lower([kind](Lowering& l) { lower_write(l, kind); })
      .gradient([kind](Backprop& b) { write_gradient(b, kind); });
}

// Reading

bool try_read(Object& list, int64_t index, const Dims& dims, std::byte* elements) {
  return static_cast<TensorList&>(list).try_read(index, dims, elements);
}

/// The shape of what was never written, as a call's last operand gives it.
Shape hint_in(Call& call) {
  const std::span<const int64_t> sizes = call.view(2).elements<int64_t>();
  return Shape(std::vector(sizes.begin(), sizes.end()));
}

void lower_read(Lowering& l) {
  const ir::Type type = tensor_type(l, element_shape(l));
  if (l.input_count() == 3) {
    const auto read_with_hint = [](Call& call) {
      call.set(0, call.as<TensorList>(0).read(call.integer(1), hint_in(call)));
    };
    l.outputs = l.builder.call("read_list", Effect::kOrdered, {l.raw(0), l.index(1), cast(l.flat(2), int64)}, {type},
                               read_with_hint);
    return;
  }
  const Routine routine = [hint = declared_shape(l.node)](Call& call) {
    call.set(0, call.as<TensorList>(0).read(call.integer(1), hint));
  };
  l.outputs = l.builder.call("read_list", Effect::kOrdered, {l.raw(0), l.index(1)}, {type},
                             with_shortcut(routine, type, try_read));
}

/// An eager read that clears the element. Later stacks see zeros there, so it gives a new flow.
void lower_take(Lowering& l) {
  l.outputs = l.builder.call("take_from_list", Effect::kOrdered, {l.raw(0), l.index(1)},
                             {tensor_type(l, Shape::unknown_rank()), l.raw(0).type()}, [](Call& call) {
                               call.set(0, call.as<TensorList>(0).read(call.integer(1), Shape::unknown_rank()));
                               call.as<TensorList>(0).discard(call.integer(1));
                               call.set_object(1, call.take(0));
                             });
}

void take_gradient(Backprop& b) {
  Tensor later = erased_gradient(b.take_gradient(1).dense(b.output(1)), b.input(1));
  if (!b.has_upstream(0)) return b.set(0, std::move(later));
  b.set(0, call_op_consuming("TensorArrayGradAdd", std::move(later),
                             spread_gradient(b.input(0), Cut::kWhole, b.input(1), b.upstream(0))));
}

void describe_gathered(Node& node) {
  int64_t rows = node.attrs.get<int64_t>("size");
  if (node.inputs.size() > 1) {
    const Shape indices = node.inputs[1].shape();
    rows = indices.rank() == 1 ? indices[0] : kUnknown;
  }
  node.output().shape = with_rows(rows, declared_shape(node));
}

void lower_gather(Lowering& l) {
  const Shape shape = element_shape(l);
  const Cut::Kind kind = l.input_count() == 1 ? Cut::kRows : Cut::kChosenRows;
  const Expr indices = cut_numbers(l, kind);
  ir::Type type = tensor_type(l, with_rows(l.attr<int64_t>("size"), shape));
  if (kind == Cut::kChosenRows && !type.boxed) type.dims[0] = indices.dim(0).value();
  if (l.input_count() == 3) {
    l.outputs = l.builder.call(
        "gather_list", Effect::kOrdered, {l.raw(0), indices, cast(l.flat(2), int64)}, {type}, [](Call& call) {
          call.set(0, call.as<TensorList>(0).gather(call.view(1).elements<int64_t>(), hint_in(call)));
        });
    return;
  }
  l.outputs =
      l.builder.call(TensorList::kStackCall, Effect::kOrdered, {l.raw(0), indices}, {type}, [kind, shape](Call& call) {
        auto& list = call.as<TensorList>(0);
        call.set(0, kind == Cut::kRows ? list.stack(shape) : list.gather(cut_of(call, kind).numbers, shape));
      });
}

void gather_gradient(Backprop& b) {
  b.set(0, b.input_count() == 1 ? spread_gradient(b.input(0), Cut::kRows, 0, b.upstream())
                                : spread_gradient(b.input(0), Cut::kChosenRows, b.input(1), b.upstream()));
}

void lower_concat(Lowering& l) {
  const Shape shape = element_shape(l);
  l.outputs = l.builder.call("concat_list", Effect::kOrdered, {l.raw(0)},
                             {tensor_type(l, with_length(kUnknown, shape)), l.builder.type_of(int64, {kUnknown})},
                             [shape](Call& call) {
                               auto [joined, lengths] = call.as<TensorList>(0).concat(shape);
                               call.set(0, std::move(joined));
                               call.set(1, std::move(lengths));
                             });
}

bool copy_size(Object& list, int64_t /*index*/, const Dims& /*dims*/, std::byte* elements) {
  const auto size = static_cast<int32_t>(static_cast<TensorList&>(list).size());
  std::memcpy(elements, &size, sizeof(size));
  return true;
}

void lower_size(Lowering& l) {
  const Routine routine = [](Call& call) { copy_size(*call.object(0), 0, {}, call.allocate(0).bytes); };
  l.outputs = l.builder.call("list_size", Effect::kNone, {l.raw(0)}, {{.dtype = int32}}, Shortcut{routine, copy_size});
  if (l.attr<int64_t>("size") == kUnknown) return;
  const Expr fixed = l.builder.index(l.attr<int64_t>("size"));
  const Expr actual = cast(l.outputs[0], int64);
  require_at_run_time(eq(actual, fixed), "a TensorArray of size {} has come to hold {}; pass dynamic_size=True",
                      {fixed, actual});
  l.outputs[0] = cast(fixed, int32);
}

void lower_gradient_list(Lowering& l) {
  const ir::Type type = ir::Type::handle(DType::kVariant, l.raw(0).type().element_dtype, Shape::unknown_rank());
  l.outputs = l.builder.call("gradient_list", Effect::kOrdered, {l.raw(0)}, {type},
                             [source = l.attr<std::string>("source")](Call& call) {
                               call.set_object(0, call.as<TensorList>(0).gradient_list(source));
                             });
}

void lower_copy(Lowering& l) {
  l.outputs = l.builder.call("copy_list", Effect::kOrdered, {l.raw(0)}, {l.raw(0).type()},
                             [](Call& call) { call.set_object(0, call.as<TensorList>(0).as_value()); });
}

/// An op whose first output is made of elements.
Record reading(const char* name, const graph::DTypes& more_outputs = {}) {
  return on_array(name).types(kAnyDType).outputs([more_outputs](const Node& node) {
    graph::DTypes dtypes = more_outputs;
    dtypes.insert(dtypes.begin(), node.input(0).element_dtype);
    return dtypes;
  });
}

const Family kFamily([] {
  op("TensorArrayV3")
      .input("size", Role::kIndex)
      .output(DType::kVariant)
      .attr("element_shape", Shape::unknown_rank())
      .attr("dynamic_size", false)
      .attr("clear_after_read", false)
      .attr("infer_shape", true)
      .infer([](Node& node) {
        node.output().element_dtype = node.attrs.get<DType>("dtype");
        node.output().element_shape = node.attrs.get<Shape>("element_shape");
      })
      .lower(lower_new);
  on_array("TensorArraySizeV3").attr("size", kUnknown).types(kAnyDType).output(int32).lower(lower_size);
  on_array("TensorArrayCopy").types(kAnyDType).infer(describe_as_input).lower(lower_copy).gradient(pass_gradient);
  op("TensorArrayGradV3")
      .input("flow", Role::kList)
      .types(kNumeric)
      .infer(describe_as_input)
      .lower(lower_gradient_list);

  add_write(on_array("TensorArrayWriteV3").input("index", Role::kIndex), Cut::kWhole);
  add_write(on_array("TensorArrayScatterV3").input("indices", Role::kIndex), Cut::kChosenRows);
  add_write(on_array("TensorArrayUnstack"), Cut::kRows);
  add_write(on_array("TensorArraySplitV3").input("lengths", Role::kIndex), Cut::kRuns);

  reading("TensorArrayReadV3")
      .input("index", Role::kIndex)
      .optional_input("shape_if_unwritten", Role::kIndex)
      .infer([](Node& node) { node.output().shape = declared_shape(node); })
      .lower(lower_read)
      .gradient([](Backprop& b) { b.set(0, spread_gradient(b.input(0), Cut::kWhole, b.input(1), b.upstream())); });
  reading("TensorArrayTake", {DType::kVariant}).input("index", Role::kIndex).lower(lower_take).gradient(take_gradient);
  const auto add_gather = [](Record record) {
    record.attr("size", kUnknown).infer(describe_gathered).lower(lower_gather).gradient(gather_gradient);
  };
  add_gather(reading("TensorArrayGatherV3").optional_input("indices", Role::kIndex));
  add_gather(reading("TensorListGather").input("indices", Role::kIndex).input("shape_if_unwritten", Role::kIndex));
  reading("TensorArrayConcatV3", {int64})
      .infer([](Node& node) {
        node.output(0).shape = with_length(kUnknown, declared_shape(node));
        node.output(1).shape = {kUnknown};
      })
      .lower(lower_concat)
      .gradient([](Backprop& b) { b.set(0, spread_gradient(b.input(0), Cut::kRuns, b.output(1), b.upstream())); });
});

/// C++ programs get TensorFlow 2's rules.
int64_t api_here(const Tensors& inputs) {
  return static_cast<int64_t>(graph::graph_for(inputs) == nullptr ? Api::kEager : Api::kV2);
}

}  // namespace

Routine with_shortcut(Routine routine, const ir::Type& type, Shortcut::Attempt attempt) {
  if (type.boxed || std::ranges::count(type.dims, nullptr) > 0 || !type.static_size()) return routine;
  return Shortcut{std::move(routine), attempt, to_dims(type.shape())};
}

Expr cut_numbers(const Lowering& l, Cut::Kind kind) {
  if (kind == Cut::kRows) return l.builder.index(0);
  return cast(l.ranked(1, kind == Cut::kWhole ? 0 : 1), int64);
}

Cut cut_of(Call& call, Cut::Kind kind) { return {kind, call.view(1).elements<int64_t>()}; }

}  // namespace ops

TensorArray::TensorArray(DType dtype, const Operand& size, const TensorArrayOptions& options)
    : dtype_(dtype),
      infer_shape_(options.infer_shape),
      flow_(call_op("TensorArrayV3", {size},
                    {{"dtype", dtype},
                     {"dynamic_size", options.dynamic_size},
                     {"infer_shape", options.infer_shape},
                     {"element_shape", options.element_shape},
                     {"api", ops::api_here({})}})) {}

Shape TensorArray::element_shape() const { return flow_.state()->element_shape; }

TensorArray TensorArray::with_flow(Tensor flow) const {
  TensorArray next = *this;
  next.flow_ = std::move(flow);
  return next;
}

TensorArray TensorArray::changed(const char* op, std::vector<Operand> operands) const {
  const SourceLocation where = operands.back().where();
  const Tensor value = operands.back().to_tensor(dtype_);
  operands.back() = value;
  operands.insert(operands.begin(), {flow_, where});
  return with_flow(call_op(op, operands, {{"infer_shape", infer_shape_}, {"api", ops::api_here({flow_, value})}}));
}

TensorArray TensorArray::write(const Operand& index, const Operand& value) const {
  return changed("TensorArrayWriteV3", {index, value});
}
TensorArray TensorArray::unstack(const Operand& value) const { return changed("TensorArrayUnstack", {value}); }
TensorArray TensorArray::scatter(const Operand& indices, const Operand& value) const {
  return changed("TensorArrayScatterV3", {indices, value});
}
TensorArray TensorArray::split(const Operand& value, const Operand& lengths) const {
  return changed("TensorArraySplitV3", {lengths, value});
}

Tensor TensorArray::read(const Operand& index) const {
  return call_op("TensorArrayReadV3", {{flow_, index.where()}, index});
}
Tensor TensorArray::gather(const Operand& indices) const {
  return call_op("TensorArrayGatherV3", {{flow_, indices.where()}, indices});
}
Tensor TensorArray::stack(SourceLocation where) const { return call_op("TensorArrayGatherV3", {{flow_, where}}); }
Tensor TensorArray::concat(SourceLocation where) const { return call_op("TensorArrayConcatV3", {{flow_, where}}); }
Tensor TensorArray::size(SourceLocation where) const { return call_op("TensorArraySizeV3", {{flow_, where}}); }

}  // namespace eddyflow
