// What the gradients that TensorFlow has written into a graph are made of, and Eddyflow's own are not.

#include "ops/tensor_array.h"
#include "runtime/tensor_list.h"

namespace eddyflow::ops {
namespace {

/// A stack, or the tensors that an optional value holds.
struct Held final : Object {
  std::vector<Array> values;

  static Held& of(const Array& handle) {
    auto* held = dynamic_cast<Held*>(handle.storage().get());
    if (held == nullptr) fail(ErrorCode::kInvalidArgument, "expected a stack or an optional value");
    return *held;
  }
};

Arrays hold(const Arrays& inputs, const Attrs& /*attrs*/) {
  const Ref<Held> held = make<Held>();
  held->values.assign(inputs.begin(), inputs.end());
  return {{DType::kVariant, {}, held}};
}

/// Its outputs are as the graph describes them.
void lower_taking(Lowering& l, bool pops) {
  if (l.node.outputs.empty()) fail(ErrorCode::kRuntime, "this op exists only in graphs");
  std::vector<ir::Type> types;
  for (const Tensor& output : l.node.outputs)
    types.push_back(lower::type_of(l.builder, *output.state(), output.shape()));
  l.outputs = l.builder.call(l.node.op->name, Effect::kOrdered, {l.raw(0)}, types,
                             [pops, dtypes = dtypes_in(l.node.attrs, "Tout")](Call& call) {
                               std::vector<Array>& values = Held::of(call.array(0)).values;
                               const auto top = std::span(values).last(std::min(values.size(), dtypes.size()));
                               if (!std::ranges::equal(top, dtypes, {}, &Array::dtype))
                                 fail(ErrorCode::kInvalidArgument, "it holds no value of the dtype that is asked for");
                               for (int i = 0; i < std::ssize(top); ++i) call.set(i, top[i]);
                               if (pops) values.pop_back();
                             });
}

void add_taking(const char* name, bool pops) {
  op(name)
      .input("handle", Role::kAny)
      .effects(Effects::kOrdered)
      .outputs([](const Node& node) { return dtypes_in(node.attrs, "Tout"); })
      .infer([](Node& /*node*/) {})
      .lower([pops](Lowering& l) { lower_taking(l, pops); });
}

/// A list of lists or of optional values is only ever a stack. It is a value, which changes in place if it is not
/// shared.
void lower_variant_stack(Lowering& l, bool pops) {
  const ir::Type type = lower::type_of(l.builder, l.node.output(), {});
  const Exprs operands = pops ? Exprs{l.raw(0)} : Exprs{l.raw(0), l.raw(1)};
  l.outputs =
      l.builder.call(l.node.op->name, Effect::kNone, operands, std::vector(pops ? 2 : 1, type), [pops](Call& call) {
        Held::of(call.array(0));
        auto stack = call.take(0).downcast<Held>();
        if (stack->references() > 1) stack = make<Held>(*stack);
        if (pops) {
          if (stack->values.empty() || stack->values.back().dtype() != DType::kVariant)
            fail(ErrorCode::kInvalidArgument, "Trying to pop from an empty list.");
          call.set_object(1, stack->values.back().storage());
          stack->values.pop_back();
        } else {
          stack->values.push_back(call.array(1));
        }
        call.set_object(0, std::move(stack));
      });
}

void lower_variant_as(Lowering& l) {
  const DType dtype = l.attr<DType>("dtype");
  l.outputs = l.builder.call("variant_as", Effect::kNone, {l.raw(0)}, {lower::type_of(l.builder, l.node.output(), {})},
                             [dtype, is_list = l.attr<bool>("is_list")](Call& call) {
                               const auto* list = dynamic_cast<const TensorList*>(call.object(0));
                               if (is_list && (list == nullptr || (dtype != boolean && list->dtype() != dtype)))
                                 fail(ErrorCode::kInvalidArgument, "expected a list of {}", name_of(dtype));
                               call.set_object(0, call.take(0));
                             });
}

Arrays variant_zeros(const Arrays& inputs, const Attrs& /*attrs*/) {
  const auto* list = dynamic_cast<const TensorList*>(inputs[0].storage().get());
  if (list == nullptr) return inputs;
  return {
      {DType::kVariant, {}, make<TensorList>(list->dtype(), list->size(), Shape::unknown_rank(), TensorList::Rules{})}};
}

void change_list(Lowering& l, Expr operand, void (*change)(TensorList&, Call&)) {
  const ir::Type type = is_handle(operand.dtype()) ? join(l.raw(0).type(), operand.type()) : l.raw(0).type();
  l.outputs = l.builder.call(l.node.op->name, Effect::kNone, {l.raw(0), operand}, {type}, [change](Call& call) {
    auto list = call.take(0).downcast<TensorList>();
    if (list->references() > 1) list = make<TensorList>(*list);
    change(*list, call);
    call.set_object(0, std::move(list));
  });
}

/// The axes of a broadcast along which each of two shapes is repeated.
void lower_broadcast_axes(Lowering& l) {
  const std::array shapes{l.constants(0), l.constants(1)};
  const int64_t rank = std::max(std::ssize(shapes[0]), std::ssize(shapes[1]));
  for (const std::vector<int64_t>& shape : shapes) {
    Exprs axes;
    for (int64_t axis = 0, missing = rank - std::ssize(shape); shapes[0] != shapes[1] && axis < rank; ++axis) {
      if (axis < missing || shape[axis - missing] == 1) axes.push_back(l.builder.index(axis));
    }
    l.out(size_vector(l.builder, axes, l.raw(0).dtype()));
  }
}

/// Where each part of a concat starts.
void lower_offsets(Lowering& l) {
  Exprs offset(l.indices(1).size(), l.builder.index(0));
  const int axis = l.axis(0, static_cast<int>(offset.size()));
  for (int i = 1; i < l.input_count(); ++i) {
    l.out(size_vector(l.builder, offset, l.raw(1).dtype()));
    offset[axis] = offset[axis] + cast(element(with_shape(l.in(i), l.in(1).dims()), axis), int64);
  }
}

const Family kFamily([] {
  op("StackV2").effects(Effects::kOrdered).outputs({{DType::kVariant, {}}}).computes(hold);
  op("StackPushV2")
      .input("handle", Role::kAny)
      .input("elem", Role::kAny)
      .effects(Effects::kOrdered)
      .no_output()
      .computes([](const Arrays& inputs, const Attrs& /*attrs*/) {
        Held::of(inputs[0]).values.push_back(inputs[1]);
        return Arrays();
      });
  add_taking("StackPopV2", /*pops=*/true);
  op("OptionalFromValue").input_list("components", Role::kAny).outputs({{DType::kVariant, {}}}).computes(hold);
  add_taking("OptionalGetValue", /*pops=*/false);

  op("VariantPush")
      .input("stack", Role::kAny)
      .input("top", Role::kAny)
      .outputs({{DType::kVariant, {}}})
      .lower([](Lowering& l) { lower_variant_stack(l, /*pops=*/false); });
  op("VariantPop")
      .input("stack", Role::kAny)
      .outputs({{DType::kVariant, {}}, {DType::kVariant, {}}})
      .lower([](Lowering& l) { lower_variant_stack(l, /*pops=*/true); });
  op("VariantZerosLike").input("x", Role::kAny).outputs({{DType::kVariant, {}}}).computes(variant_zeros);
  op("VariantAs")
      .input("x", Role::kAny)
      .output(DType::kVariant)
      .infer([](Node& node) {
        node.output().shape = {};
        node.output().element_dtype = node.attrs.get<DType>("dtype");
      })
      .lower(lower_variant_as);

  op("TensorListResize")
      .input("list", Role::kList)
      .input("size", Role::kIndex)
      .types(kAnyDType)
      .infer(describe_as_input)
      .lower([](Lowering& l) {
        change_list(l, l.index(1), [](TensorList& list, Call& call) { list.truncate(call.integer(1)); });
      })
      .gradient([](Backprop& b) {
        const Tensor before = call_op("TensorArraySizeV3", {b.input(0)});
        const Tensor after = cast(b.input(1), int32);
        b.set(0, erased_gradient(b.take_upstream(),
                                 call_op("Range", {minimum(before, after), maximum(before, after), 1})));
      });
  op("TensorListAdd")
      .input("x", Role::kList)
      .input("y", Role::kList)
      .types(kFloating)
      .infer(describe_as_input)
      .lower([](Lowering& l) {
        change_list(l, l.raw(1), [](TensorList& list, Call& call) { list.add(call.as<TensorList>(1)); });
      })
      .gradient([](Backprop& b) {
        b.set(0, b.upstream());
        b.set(1, b.upstream());
      });

  constexpr graph::DTypeSet kSizes = graph::bit(int32) | graph::bit(int64);
  op("BroadcastGradientArgs")
      .input("s0")
      .input("s1")
      .types(kSizes)
      .outputs([](const Node& node) { return graph::DTypes(2, node.input(0).dtype); })
      .lower(lower_broadcast_axes);
  op("ConcatOffset")
      .input("concat_dim", Role::kIndex)
      .input_list("shape")
      .types(kSizes)
      .outputs([](const Node& node) { return graph::DTypes(node.inputs.size() - 1, node.input(1).dtype); })
      .lower(lower_offsets);
});

}  // namespace
}  // namespace eddyflow::ops
