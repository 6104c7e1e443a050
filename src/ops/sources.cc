// Ops that make a tensor from a description of it.

#include <eddyflow/session.h>

#include "ops/record.h"
#include "ops/state.h"
#include "runtime/list_gradient.h"

namespace eddyflow {
namespace ops {
namespace {

void describe_placeholder(Node& node) {
  graph::TensorState& output = node.output();
  (is_handle(output.dtype) ? output.element_shape : output.shape) = node.attrs.get<Shape>("shape");
  if (is_handle(output.dtype)) output.element_dtype = node.attrs.get<DType>("element_dtype");
}

/// Zeros or ones in the shape of a tensor, or of what a variable holds.
void lower_filled_like(Lowering& l, double value) {
  Expr like = l.raw(0);
  if (like.dtype() == DType::kVariant) {
    return l.out(l.builder.call("empty_list_gradient", Effect::kNone, {}, {like.type()},
                                [](Call& call) { call.set_object(0, make<ListGradient>()); })[0]);
  }
  like = like.dtype() == DType::kResource ? read_ranked_variable(l, 0) : l.in(0);
  l.out(broadcast_unchecked(literal(like, value), like.dims()));
}

graph::DTypes dtype_of_value(const Node& node) {
  return {node.input(0).dtype == DType::kResource ? node.input(0).element_dtype : node.input(0).dtype};
}

void lower_range(Lowering& l) {
  const Expr start = l.ranked(0, 0);
  const Expr limit = l.ranked(1, 0);
  const Expr delta = l.ranked(2, 0);
  const DType dtype = start.dtype();
  require(ne(delta, 0), "`delta` must not be 0");
  require(select(delta > 0, start <= limit, start >= limit), "`delta` leads away from `limit`");
  const auto wide = [&](Expr x) { return cast(x, is_floating(dtype) ? dtype : int64); };
  const Expr distance = map(Fn::kAbs, wide(limit) - wide(start));
  const Expr step = map(Fn::kAbs, wide(delta));
  const Expr count = is_floating(dtype) ? cast(map(Fn::kCeil, distance / step), int64) : ceil_div(distance, step);
  ir::require_shape({count});
  l.out(start + iota(count, dtype) * delta);
}

void lower_one_hot(Lowering& l) {
  const Expr indices = l.in(0);
  if (!is_integer(indices.dtype()))
    fail(ErrorCode::kType, "`indices` must be integers, but has dtype {}", name_of(indices.dtype()));
  const int axis = lower::normalize_axis(l.attr<int64_t>("axis"), indices.rank() + 1);
  Exprs dims = indices.dims();
  dims.insert(dims.begin() + axis, l.index(1));
  require_shape(dims);
  Exprs along(dims.size(), l.builder.index(1));
  along[axis] = dims[axis];
  const DType dtype = indices.dtype() == uint8 ? int32 : indices.dtype();
  l.out(select(eq(insert_axis(cast(indices, dtype), axis), reshape(iota(dims[axis], dtype), along)), l.ranked(2, 0),
               l.ranked(3, 0)));
}

const Family kFamily([] {
  op("Const")
      .output_from("dtype")
      .infer([](Node& node) {
        node.output().value = node.attrs.get<Array>("value");
        node.output().shape = node.output().value.shape();
      })
      .lower([](Lowering& l) { l.out(l.builder.constant(l.attr<Array>("value"))); });

  op("Placeholder")
      .attr("shape", Shape::unknown_rank())
      .output_from("dtype")
      .flag(&graph::OpDef::is_source)
      .infer(describe_placeholder)
      .lower([](Lowering& l) {
        fail(ErrorCode::kInvalidArgument,
             "You must feed a value for placeholder tensor '{}' with dtype {} and shape {}", l.node.name,
             name_of(l.attr<DType>("dtype")), l.attr<Shape>("shape").to_string());
      });

  op("PlaceholderWithDefault")
      .input("input")
      .types(kAnyDType)
      .infer([](Node& node) {
        node.output().shape = node.attrs.get<Shape>("shape");
        node.output().shape.merge_with(node.inputs[0].shape());
      })
      .lower(forward_input)
      .gradient(pass_gradient);

  op("Fill")
      .input("dims", Role::kIndex)
      .input("value")
      .outputs([](const Node& node) { return graph::DTypes{node.input(1).dtype}; })
      .lower([](Lowering& l) {
        const Exprs dims = l.indices(0);
        require_shape(dims);
        l.out(broadcast_unchecked(l.ranked(1, 0), dims));
      })
      .gradient([](Backprop& b) { b.set(1, reduce_sum(b.upstream())); })
      .moves_strings();

  op("ZerosLike")
      .input("x", Role::kAny)
      .outputs(dtype_of_value)
      .lower([](Lowering& l) { lower_filled_like(l, 0); })
      .moves_strings();
  op("OnesLike").input("x", Role::kAny).outputs(dtype_of_value).lower([](Lowering& l) { lower_filled_like(l, 1); });
  op("Range").input("start").input("limit").input("delta").types(kNumeric & ~graph::bit(uint8)).lower(lower_range);

  op("OneHot")
      .input("indices", Role::kAny)
      .input("depth", Role::kIndex)
      .input("on_value")
      .input("off_value")
      .attr("axis", int64_t{-1})
      .outputs([](const Node& node) { return graph::DTypes{node.input(2).dtype}; })
      .lower(lower_one_hot);
});

Tensor filled(const Shape& shape, DType dtype, int value, SourceLocation where) {
  const graph::LocationScope location(where);
  return fill(integers(shape.dims(), int64), make_constant(Array::scalar(dtype, value)));
}

}  // namespace
}  // namespace ops

Tensor placeholder(DType dtype, const Shape& shape, SourceLocation where) {
  const graph::LocationScope location(where);
  if (graph::current_graph() == nullptr)
    fail(ErrorCode::kRuntime, "a placeholder needs a graph: open a Graph::Scope first");
  return call_op("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}});
}

Tensor zeros(const Shape& shape, DType dtype, SourceLocation where) { return ops::filled(shape, dtype, 0, where); }
Tensor ones(const Shape& shape, DType dtype, SourceLocation where) { return ops::filled(shape, dtype, 1, where); }
Tensor fill(const Operand& dims, const Operand& value) { return call_op("Fill", {dims, value}); }
Tensor zeros_like(const Operand& x) { return call_op("ZerosLike", {x}); }
Tensor ones_like(const Operand& x) { return call_op("OnesLike", {x}); }
Tensor range(const Operand& start, const Operand& limit, const Operand& delta) {
  return call_op("Range", {start, limit, delta});
}

}  // namespace eddyflow
