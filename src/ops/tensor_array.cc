// TensorArrays. Each op takes the array as a value, and a write gives the next one. The gradient of
// an array is a ListGradient, with ops of its own that are closed under differentiation.

#include <eddyflow/tensor_array.h>

#include "ops/record.h"
#include "runtime/list_gradient.h"
#include "runtime/tensor_list.h"

namespace eddyflow {
namespace ops {
namespace {

Shape without_rows(const Shape& shape) {
  return shape.rank() == 0 ? Shape::unknown_rank() : Shape(std::vector(shape.dims().begin() + 1, shape.dims().end()));
}

Shape with_rows(const Shape& shape) {
  if (!shape.has_rank()) return shape;
  std::vector<int64_t> dims = shape.dims();
  dims.insert(dims.begin(), kUnknown);
  return Shape(std::move(dims));
}

graph::DTypes element_dtype(const Node& node) { return {node.input(0).element_dtype}; }

/// What is known of an element: what the graph declares, and what the program has seen written.
Shape element_shape(const Lowering& l) {
  const Shape& declared = l.node.input(0).element_shape;
  const Shape written = l.raw(0).type().element.value_or(Shape::unknown_rank());
  return declared.is_compatible_with(written) ? declared.merge_with(written) : written;
}

void describe_written(Node& node, const Shape& shape) {
  describe_as_input(node);
  Shape& known = node.output().element_shape;
  if (!node.attrs.get<bool>("infer_shape")) return;
  if (!known.is_compatible_with(shape)) {
    fail(ErrorCode::kValue,
         "the TensorArray's elements have shape {}, but this one has {}; pass infer_shape=False to let them differ",
         known.to_string(), shape.to_string());
  }
  known = known.merge_with(shape);
}

/// Lowers an op that changes the array by writing elements of this shape.
void lower_write(Lowering& l, const Exprs& operands, const Shape& shape, void (*write)(TensorList&, Call&)) {
  const ir::Type& before = l.raw(0).type();
  const ir::Type after = join(before, ir::Type::handle(before.dtype, before.element_dtype, shape));
  l.outputs = l.builder.call(l.node.op->name, Effect::kNone, operands, {after}, [write](Call& call) {
    Ref<TensorList> list = TensorList::writable(call.take(0));
    write(*list, call);
    call.set_object(0, std::move(list));
  });
}

void lower_new(Lowering& l) {
  const TensorList::Rules rules{l.attr<bool>("dynamic_size"), l.attr<bool>("clear_after_read"),
                                l.attr<bool>("write_once"), l.attr<bool>("infer_shape"), l.attr<bool>("shared")};
  const DType dtype = l.attr<DType>("dtype");
  if (!is_plain(dtype)) fail(ErrorCode::kUnimplemented, "a TensorArray of {} is not implemented", name_of(dtype));
  l.outputs =
      l.builder.call("new_list", Effect::kNone, {l.index(0)}, {ir::Type::handle(DType::kVariant, dtype, std::nullopt)},
                     [rules, dtype, shape = l.attr<Shape>("element_shape")](Call& call) {
                       call.set_object(0, make<TensorList>(dtype, call.integer(0), shape, rules));
                     });
}

void add_array_ops() {
  op("TensorArrayV3")
      .input("size", Role::kIndex)
      .output(DType::kVariant)
      .attr("element_shape", Shape::unknown_rank())
      .attr("dynamic_size", false)
      .attr("clear_after_read", false)
      .attr("write_once", false)
      .attr("infer_shape", true)
      .attr("shared", false)
      .infer([](Node& node) {
        node.output().element_dtype = node.attrs.get<DType>("dtype");
        node.output().element_shape = node.attrs.get<Shape>("element_shape");
      })
      .lower(lower_new);

  op("TensorArrayWriteV3")
      .input("flow", Role::kList)
      .input("index", Role::kIndex)
      .input("value")
      .attr("infer_shape", true)
      .infer([](Node& node) { describe_written(node, node.inputs[2].shape()); })
      .lower([](Lowering& l) {
        lower_write(l, {l.raw(0), l.index(1), l.raw(2)}, l.raw(2).type().shape(),
                    [](TensorList& list, Call& call) { list.write(call.integer(1), call.view(2)); });
      })
      .gradient([](Backprop& b) {
        b.give(2, [&] { return call_op("TensorArrayGradRead", {b.upstream(), b.input(1), b.input(2)}); });
        b.give(0, [&] { return call_op_consuming("TensorArrayGradErase", b.take_upstream(), b.input(1), b.input(1)); });
      });

  op("TensorArrayScatterV3")
      .input("flow", Role::kList)
      .input("value")
      .attr("infer_shape", true)
      .infer([](Node& node) { describe_written(node, without_rows(node.inputs[1].shape())); })
      .lower([](Lowering& l) {
        lower_write(l, {l.raw(0), l.raw(1)}, without_rows(l.raw(1).type().shape()),
                    [](TensorList& list, Call& call) { list.unstack(call.view(1)); });
      })
      .gradient([](Backprop& b) {
        b.give(1, [&] { return call_op("TensorArrayGradStack", {b.upstream(), b.input(1)}); });
        b.give(0, [&] { return call_op("TensorArrayGradErase", {b.upstream(), 0, shape(b.input(1))[0] - 1}); });
      });

  op("TensorArrayReadV3")
      .input("flow", Role::kList)
      .input("index", Role::kIndex)
      .outputs(element_dtype)
      .infer([](Node& node) { node.output().shape = node.input(0).element_shape; })
      .lower([](Lowering& l) {
        const Shape shape = element_shape(l);
        l.outputs = l.builder.call("read_list", Effect::kOrdered, {l.raw(0), l.index(1)},
                                   {l.builder.type_of(l.raw(0).type().element_dtype, shape)},
                                   [hint = l.node.input(0).element_shape](Call& call) {
                                     call.copy_to(0, call.as<TensorList>(0).read(call.integer(1), hint));
                                   });
      })
      .gradient([](Backprop& b) { b.set(0, call_op("TensorArrayGradWrite", {b.upstream(), b.input(1)})); });

  op("TensorArrayGatherV3")
      .input("flow", Role::kList)
      .outputs(element_dtype)
      .infer([](Node& node) { node.output().shape = with_rows(node.input(0).element_shape); })
      .lower([](Lowering& l) {
        const Shape shape = element_shape(l);
        l.outputs = l.builder.call("stack_list", Effect::kOrdered, {l.raw(0)},
                                   {l.builder.type_of(l.raw(0).type().element_dtype, with_rows(shape))},
                                   [shape](Call& call) { call.set(0, call.as<TensorList>(0).stack(shape)); });
      })
      .gradient([](Backprop& b) { b.set(0, call_op("TensorArrayGradUnstack", {b.upstream()})); });

  op("TensorArraySizeV3").input("flow", Role::kList).output(int32).lower([](Lowering& l) {
    l.outputs = l.builder.call("list_size", Effect::kNone, {l.raw(0)}, {{.dtype = int32}}, [](Call& call) {
      call.allocate(0).elements<int32_t>()[0] = static_cast<int32_t>(call.as<TensorList>(0).size());
    });
  });
}

void lower_to_gradient(Lowering& l, const Exprs& operands, DType dtype, Routine routine) {
  l.outputs = l.builder.call(l.node.op->name, Effect::kNone, operands,
                             {ir::Type::handle(DType::kVariant, dtype, Shape::unknown_rank())}, std::move(routine));
}

void copy_entry(const ListGradient& gradient, int64_t index, const ArrayView& out) {
  const Array* entry = gradient.find(index);
  if (entry != nullptr && entry->dims() != out.dims) {
    fail(ErrorCode::kInvalidArgument, "a gradient of shape {} does not fit an element of shape {}",
         entry->shape().to_string(), to_shape(out.dims).to_string());
  }
  entry == nullptr ? std::memset(out.bytes, 0, out.byte_size())
                   : std::memcpy(out.bytes, entry->buffer().data(), out.byte_size());
}

void add_gradient_ops() {
  op("TensorArrayGradWrite")
      .input("value")
      .input("index", Role::kIndex)
      .output(DType::kVariant)
      .lower([](Lowering& l) {
        lower_to_gradient(l, {l.raw(0), l.index(1)}, l.raw(0).dtype(), [](Call& call) {
          const Ref<ListGradient> gradient = make<ListGradient>();
          gradient->add(call.integer(1), call.array(0));
          call.set_object(0, gradient);
        });
      })
      .gradient([](Backprop& b) { b.set(0, call_op("TensorArrayGradRead", {b.upstream(), b.input(1), b.input(0)})); });

  op("TensorArrayGradRead")
      .input("gradient", Role::kList)
      .input("index", Role::kIndex)
      .input("like")
      .outputs(element_dtype)
      .lower([](Lowering& l) {
        l.outputs =
            l.builder.call("read_list_gradient", Effect::kNone, {l.raw(0), l.index(1)}, {l.in(2).type()},
                           [](Call& call) { copy_entry(call.as<ListGradient>(0), call.integer(1), call.allocate(0)); });
      })
      .gradient(
          [](Backprop& b) { b.give(0, [&] { return call_op("TensorArrayGradWrite", {b.upstream(), b.input(1)}); }); });

  op("TensorArrayGradUnstack")
      .input("value")
      .output(DType::kVariant)
      .lower([](Lowering& l) {
        lower_to_gradient(l, {l.raw(0)}, l.raw(0).dtype(), [](Call& call) {
          const Ref<ListGradient> gradient = make<ListGradient>();
          for_each_row(call.view(0), [&](int64_t i, const ArrayView& row) { gradient->add(i, Array::copy_of(row)); });
          call.set_object(0, gradient);
        });
      })
      .gradient([](Backprop& b) { b.set(0, call_op("TensorArrayGradStack", {b.upstream(), b.input(0)})); });

  op("TensorArrayGradStack")
      .input("gradient", Role::kList)
      .input("like")
      .outputs(element_dtype)
      .lower([](Lowering& l) {
        l.outputs = l.builder.call("stack_list_gradient", Effect::kNone, {l.raw(0)}, {l.in(1).type()}, [](Call& call) {
          for_each_row(call.allocate(0),
                       [&](int64_t i, const ArrayView& row) { copy_entry(call.as<ListGradient>(0), i, row); });
        });
      })
      .gradient([](Backprop& b) { b.give(0, [&] { return call_op("TensorArrayGradUnstack", {b.upstream()}); }); });

  op("TensorArrayGradErase")
      .input("gradient", Role::kList)
      .input("first", Role::kIndex)
      .input("last", Role::kIndex)
      .lower([](Lowering& l) {
        lower_to_gradient(l, {l.raw(0), l.index(1), l.index(2)}, l.raw(0).type().element_dtype, [](Call& call) {
          Ref<ListGradient> gradient = ListGradient::writable(call.take(0));
          for (int64_t i = call.integer(1); i <= call.integer(2); ++i) gradient->erase(i);
          call.set_object(0, std::move(gradient));
        });
      })
      .gradient([](Backprop& b) { b.set(0, call_op("TensorArrayGradErase", {b.upstream(), b.input(1), b.input(2)})); });

  op("TensorArrayGradAdd")
      .input("x", Role::kList)
      .input("y", Role::kList)
      .lower([](Lowering& l) {
        lower_to_gradient(l, {l.raw(0), l.raw(1)}, l.raw(0).type().element_dtype, [](Call& call) {
          const int larger = call.as<ListGradient>(0).size() >= call.as<ListGradient>(1).size() ? 0 : 1;
          Ref<ListGradient> sum = ListGradient::writable(call.take(larger));
          sum->add(call.as<ListGradient>(1 - larger));
          call.set_object(0, std::move(sum));
        });
      })
      .gradient([](Backprop& b) {
        b.set(0, b.upstream());
        b.set(1, b.upstream());
      });
}

const Family kFamily([] {
  add_array_ops();
  add_gradient_ops();
});

}  // namespace
}  // namespace ops

TensorArray::TensorArray(DType dtype, const Operand& size, const TensorArrayOptions& options)
    : dtype_(dtype),
      infer_shape_(options.infer_shape),
      flow_(call_op("TensorArrayV3", {size},
                    {{"dtype", dtype},
                     {"dynamic_size", options.dynamic_size},
                     {"infer_shape", options.infer_shape},
                     {"element_shape", options.element_shape},
                     {"shared", graph::current_graph() == nullptr}})) {}

TensorArray TensorArray::with_flow(Tensor flow) const {
  TensorArray next = *this;
  next.flow_ = std::move(flow);
  return next;
}

TensorArray TensorArray::write(const Operand& index, const Operand& value) const {
  return with_flow(
      call_op("TensorArrayWriteV3", {{flow_, index.where()}, index, value}, {{"infer_shape", infer_shape_}}));
}

TensorArray TensorArray::unstack(const Operand& value) const {
  return with_flow(call_op("TensorArrayScatterV3", {{flow_, value.where()}, value}, {{"infer_shape", infer_shape_}}));
}

Tensor TensorArray::read(const Operand& index) const {
  return call_op("TensorArrayReadV3", {{flow_, index.where()}, index});
}
Tensor TensorArray::stack(SourceLocation where) const { return call_op("TensorArrayGatherV3", {{flow_, where}}); }
Tensor TensorArray::size(SourceLocation where) const { return call_op("TensorArraySizeV3", {{flow_, where}}); }

}  // namespace eddyflow
