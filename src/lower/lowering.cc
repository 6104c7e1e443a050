#include "lower/lowering.h"

namespace eddyflow::lower {
namespace {

constexpr int64_t kMaxIndices = 4096;

}  // namespace

Expr Lowering::in(int index) const {
  if (!raw(index).type().boxed) return raw(index);
  if (!is_plain(raw(index).dtype()))
    fail(ErrorCode::kUnimplemented, "this op is not implemented for {} tensors", name_of(raw(index).dtype()));
  throw Needs{index, Needs::kSizes};
}

Exprs Lowering::in(int begin, int end) const {
  Exprs values;
  for (int i = begin; i < end; ++i) values.push_back(in(i));
  return values;
}

Expr Lowering::ranked(int index, int rank) const {
  const Expr x = unbox(raw(index), builder.type_of(raw(index).dtype(), Shape::of_rank(rank)));
  if (x.rank() != rank) {
    fail(ErrorCode::kInvalidArgument, "`{}` must have rank {}, but has shape {}", input_name(index), rank,
         x.type().shape().to_string());
  }
  return x;
}

Expr Lowering::flat(int index) const {
  const Expr x = raw(index);
  if (!x.type().boxed || !is_plain(x.dtype())) return reshape(in(index), {size_of(x)});
  return builder.call("flatten", ir::Effect::kNone, {x}, {builder.type_of(x.dtype(), {kUnknown})}, [](Call& call) {
    const Array array = call.array(0);
    call.set(0, {array.dtype(), {array.size()}, array.storage()});
  })[0];
}

Expr Lowering::index(int index) const { return cast(ranked(index, 0), int64); }

Exprs Lowering::indices(int index) const {
  const Expr x = in(index);
  const auto size = x.type().static_size();
  if (!size) throw Needs{index, Needs::kSizes};
  if (*size > kMaxIndices)
    fail(ErrorCode::kInvalidArgument, "`{}` has {} elements, and may have {}", input_name(index), *size, kMaxIndices);
  Exprs values;
  for (int64_t i = 0; i < *size; ++i) values.push_back(cast(element(x, i), int64));
  return values;
}

std::vector<int64_t> Lowering::constants(int index) const {
  std::vector<int64_t> values;
  for (const Expr& value : indices(index)) {
    const auto known = value.known();
    if (!known) throw Needs{index, Needs::kValue};
    values.push_back(*known);
  }
  return values;
}

int Lowering::axis(int index, int rank) const {
  const std::vector<int64_t> values = constants(index);
  if (values.size() != 1)
    fail(ErrorCode::kInvalidArgument, "`{}` must be one number, but has {}", input_name(index), values.size());
  return normalize_axis(values[0], rank);
}

Expr Lowering::resource(absl::FunctionRef<Ref<Object>()> make) const {
  if (environment.resources != nullptr) return builder.constant((*environment.resources)(node, make));
  return builder.constant({DType::kResource, {}, make()});
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    fail(ErrorCode::kInvalidArgument, "axis {} is out of range for {} dimensions", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

ir::Type type_of(ir::Builder& builder, const graph::TensorState& tensor, const Shape& shape) {
  if (is_handle(tensor.dtype)) return ir::Type::handle(tensor.dtype, tensor.element_dtype, tensor.element_shape);
  return builder.type_of(tensor.dtype, shape);
}

}  // namespace eddyflow::lower
