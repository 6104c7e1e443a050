// The gradient of a TensorArray is a ListGradient. Its few ops are closed under differentiation.

#include "ops/tensor_array.h"
#include "runtime/list_gradient.h"

namespace eddyflow::ops {
namespace {

Cut::Kind kind_of(const Node& node) { return static_cast<Cut::Kind>(node.attrs.get<int64_t>("cut")); }

void lower_to_gradient(Lowering& l, const Exprs& operands, Routine routine) {
  const ir::Type type = ir::Type::handle(DType::kVariant, l.raw(0).type().element_dtype, Shape::unknown_rank());
  l.outputs = l.builder.call(l.node.op->name, Effect::kNone, operands, {type}, std::move(routine));
}

template <class T>
bool try_add(Object& gradient, int64_t index, const Dims& dims, std::byte* elements) {
  return static_cast<ListGradient&>(gradient).try_add<T>(index, dims, elements);
}

bool try_read(Object& gradient, int64_t index, const Dims& dims, std::byte* elements) {
  return static_cast<ListGradient&>(gradient).try_read(index, dims, elements);
}

bool try_erase(Object& gradient, int64_t index, const Dims& /*dims*/, std::byte* /*elements*/) {
  if (gradient.references() != 1) return false;
  static_cast<ListGradient&>(gradient).erase(index);
  return true;
}

void lower_spread(Lowering& l) {
  const Cut::Kind kind = kind_of(l.node);
  Routine routine = [kind](Call& call) {
    Ref<ListGradient> gradient = ListGradient::writable(call.take(0));
    gradient->add(cut_of(call, kind), call.array(2));
    call.set_object(0, std::move(gradient));
  };
  const Expr value = l.raw(2);
  if (kind == Cut::kWhole)
    routine = with_shortcut(routine, value.type(), value.dtype() == float32 ? try_add<float> : try_add<double>);
  lower_to_gradient(l, {l.raw(0), cut_numbers(l, kind), value}, std::move(routine));
}

void lower_join(Lowering& l) {
  const Cut::Kind kind = kind_of(l.node);
  const ir::Type& type = l.in(2).type();
  Routine routine = [kind, dtype = type.dtype](Call& call) {
    call.set(0, call.as<ListGradient>(0).join(cut_of(call, kind), dtype, call.dims_of_result(0)));
  };
  if (kind == Cut::kWhole) routine = with_shortcut(routine, type, try_read);
  l.outputs = l.builder.call(l.node.op->name, Effect::kNone, {l.raw(0), cut_numbers(l, kind)}, {type}, routine);
}

void lower_erase(Lowering& l) {
  const Expr indices = cast(l.in(1), int64);
  Routine routine = [](Call& call) {
    Ref<ListGradient> gradient = ListGradient::writable(call.take(0));
    for (const int64_t index : call.view(1).elements<int64_t>()) gradient->erase(index);
    call.set_object(0, std::move(gradient));
  };
  lower_to_gradient(l, {l.raw(0), indices}, indices.rank() == 0 ? Shortcut{routine, try_erase} : routine);
}

void lower_sum(Lowering& l) {
  lower_to_gradient(l, {l.raw(0), l.raw(1)}, [](Call& call) {
    const int larger = call.as<ListGradient>(0).size() >= call.as<ListGradient>(1).size() ? 0 : 1;
    Ref<ListGradient> sum = ListGradient::writable(call.take(larger));
    sum->add(call.as<ListGradient>(1 - larger));
    call.set_object(0, std::move(sum));
  });
}

const Family kFamily([] {
  op("TensorArrayGradSpread")
      .input("gradient", Role::kList)
      .input("numbers", Role::kIndex)
      .input("value")
      .flag(&graph::OpDef::additive)
      .lower(lower_spread)
      .gradient([](Backprop& b) {
        b.set(0, b.upstream());
        b.give(2, [&] { return joined_gradient(b.input(2), kind_of(b.node), b.input(1), b.upstream()); });
      });
  op("TensorArrayGradJoin")
      .input("gradient", Role::kList)
      .input("numbers", Role::kIndex)
      .input("like")
      .outputs([](const Node& node) { return graph::DTypes{node.input(2).dtype}; })
      .lower(lower_join)
      .gradient([](Backprop& b) {
        b.give(0, [&] { return spread_gradient(b.input(0), kind_of(b.node), b.input(1), b.upstream()); });
      });
  op("TensorArrayGradErase")
      .input("gradient", Role::kList)
      .input("indices", Role::kIndex)
      .lower(lower_erase)
      .gradient([](Backprop& b) { b.set(0, erased_gradient(b.take_upstream(), b.input(1))); });
  op("TensorArrayGradAdd").input("x", Role::kList).input("y", Role::kList).lower(lower_sum).gradient([](Backprop& b) {
    b.set(0, b.upstream());
    b.set(1, b.upstream());
  });
});

}  // namespace

Tensor spread_gradient(const Tensor& array, Cut::Kind kind, const Operand& numbers, const Tensor& upstream) {
  return call_op("TensorArrayGradSpread", {zeros_like(array), numbers, upstream}, {{"cut", int64_t{kind}}});
}

Tensor joined_gradient(const Tensor& value, Cut::Kind kind, const Operand& numbers, const Tensor& upstream) {
  return call_op("TensorArrayGradJoin", {upstream, numbers, value}, {{"cut", int64_t{kind}}});
}

Tensor erased_gradient(Tensor upstream, const Tensor& indices) {
  return call_op_consuming("TensorArrayGradErase", std::move(upstream), indices);
}

}  // namespace eddyflow::ops
