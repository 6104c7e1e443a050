// Ops that ask about a shape, or give the same elements another.

#include "ops/record.h"

namespace eddyflow {
namespace ops {
namespace {

DType out_type(const Lowering& l) {
  const DType dtype = l.attr<DType>("out_type");
  if (dtype != int32 && dtype != int64) fail(ErrorCode::kType, "out_type must be int32 or int64");
  return dtype;
}

/// The shape of input 0 as an int64 vector, whatever its rank and dtype.
Expr shape_vector(const Lowering& l) {
  if (!l.raw(0).type().boxed) return size_vector(l.builder, l.in(0).dims(), int64);
  return l.builder.call("shape", Effect::kNone, {l.raw(0)}, {l.builder.type_of(int64, {kUnknown})}, [](Call& call) {
    const Array array = call.array(0);
    call.set(0, Array::of_integers(int64, {array.rank()}, array.dims()));
  })[0];
}

void lower_reshape(Lowering& l) {
  const Exprs wanted = l.indices(1);
  const Expr x = l.raw(0).type().boxed ? l.flat(0) : l.in(0);
  Exprs given;
  Expr unknowns = l.builder.index(0);
  for (const Expr& dim : wanted) {
    given.push_back(select(eq(dim, -1), l.builder.index(1), dim));
    unknowns = unknowns + cast(eq(dim, -1), int64);
  }
  require(unknowns <= 1, "only one size of {} may be -1", {wanted});
  require_shape(given);

  // Sizes on both sides cancel, so that the one left over keeps its identity.
  Exprs numerator = x.dims();
  Exprs denominator;
  for (const Expr& dim : given) {
    const auto same = std::ranges::find_if(numerator, [&](Expr own) { return own.is(dim) && dim.known() != 0; });
    same == numerator.end() ? denominator.push_back(dim) : void(numerator.erase(same));
  }
  const Expr missing = product(l.builder, numerator) / product(l.builder, denominator);
  Exprs dims;
  for (const Expr& dim : wanted) dims.push_back(select(eq(dim, -1), missing, dim));
  require(eq(product(l.builder, dims), size_of(x)), "cannot reshape a tensor of {} elements to {}",
          {size_of(x), wanted});
  l.out(reshape(x, dims));
}

void lower_squeeze(Lowering& l) {
  const Expr x = l.in(0);
  const auto& axes = l.attr<std::vector<int64_t>>("squeeze_dims");
  if (axes.empty() && !x.type().static_size()) throw lower::Needs{0, lower::Needs::kSizes};
  std::vector<bool> dropped(x.rank());
  for (const int64_t axis : axes) dropped[lower::normalize_axis(axis, x.rank())] = true;
  Exprs dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (dropped[axis]) {
      require(eq(x.dim(axis), 1), "cannot squeeze axis {} of shape {}", {axis, x.dims()});
    } else if (!axes.empty() || x.dim(axis).known() != 1) {
      dims.push_back(x.dim(axis));
    }
  }
  l.out(reshape(x, dims));
}

void reshape_gradient(Backprop& b) { b.set(0, reshape(b.upstream(), shape(b.input(0), int64))); }

const Family kFamily([] {
  op("Shape")
      .input("input", Role::kAny)
      .attr("out_type", int32)
      .output_from("out_type")
      .lower([](Lowering& l) {
        l.out(l.raw(0).type().boxed ? cast(shape_vector(l), out_type(l))
                                    : size_vector(l.builder, l.in(0).dims(), out_type(l)));
      })
      .moves_strings();
  op("Size")
      .input("input", Role::kAny)
      .attr("out_type", int32)
      .output_from("out_type")
      .lower([](Lowering& l) {
        l.out(
            narrow_size(l.raw(0).type().boxed ? reduce_all(Fn::kMul, shape_vector(l)) : size_of(l.in(0)), out_type(l)));
      })
      .moves_strings();
  op("Rank")
      .input("input", Role::kAny)
      .output(int32)
      .lower([](Lowering& l) { l.out(cast(shape_vector(l).dim(0), int32)); })
      .moves_strings();

  op("Reshape")
      .input("tensor")
      .input("shape", Role::kIndex)
      .lower(lower_reshape)
      .gradient(reshape_gradient)
      .moves_strings();
  op("Squeeze")
      .input("input")
      .attr("squeeze_dims", std::vector<int64_t>())
      .lower(lower_squeeze)
      .gradient(reshape_gradient)
      .moves_strings();
  op("ExpandDims")
      .input("input")
      .input("dim", Role::kIndex)
      .lower([](Lowering& l) { l.out(insert_axis(l.in(0), l.axis(1, l.in(0).rank() + 1))); })
      .gradient(reshape_gradient)
      .moves_strings();

  op("BroadcastArgs").input("s0").input("s1").types(graph::bit(int32) | graph::bit(int64)).lower([](Lowering& l) {
    l.out(size_vector(l.builder, ir::broadcast_shapes(l.indices(0), l.indices(1)), l.raw(0).dtype()));
  });
  op("BroadcastTo")
      .input("input")
      .input("shape", Role::kIndex)
      .lower([](Lowering& l) {
        const Exprs dims = l.indices(1);
        require_shape(dims);
        l.out(broadcast(l.in(0), dims));
      })
      .gradient([](Backprop& b) { b.set(0, unbroadcast(b.upstream(), b.input(0), b.output())); })
      .moves_strings();
});

}  // namespace
}  // namespace ops

Tensor shape(const Operand& x, DType out_type) { return call_op("Shape", {x}, {{"out_type", out_type}}); }
Tensor size(const Operand& x, DType out_type) { return call_op("Size", {x}, {{"out_type", out_type}}); }
Tensor reshape(const Operand& x, const Operand& shape) { return call_op("Reshape", {x, shape}); }
Tensor reshape(const Operand& x, std::initializer_list<int64_t> shape) { return reshape(x, integers(shape, int64)); }
Tensor expand_dims(const Operand& x, int axis) { return call_op("ExpandDims", {x, axis}); }

}  // namespace eddyflow
