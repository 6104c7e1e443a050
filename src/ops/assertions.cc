// Ops that fail on purpose. While they pass, compiled code only tests a condition.

#include "ir/control.h"
#include "ops/record.h"
#include "runtime/summarize.h"

namespace eddyflow::ops {
namespace {

/// Unless `condition` holds, raises the message that `describe` makes from `operands`.
void fail_unless(Expr condition, ErrorCode code, const Exprs& operands,
                 const std::function<std::string(Call&)>& describe) {
  if (condition.known() == 1) return;
  ir::Builder& builder = condition.builder();
  ir::Branch branch(condition, /*rare_else=*/true);
  {
    const ir::Builder::Inside inside(builder, branch.arm(1));
    builder.call("fail", Effect::kOrdered, operands, {},
                 [code, describe](Call& call) { throw Error(code, describe(call)); });
  }
  branch.finish();
}

void lower_assert(Lowering& l) {
  const Exprs data = l.raw_from(1);
  fail_unless(l.ranked(0, 0), ErrorCode::kInvalidArgument, data,
              [count = std::ssize(data), limit = l.attr<int64_t>("summarize")](Call& call) {
                std::string text = "assertion failed:";
                for (int i = 0; i < count; ++i) {
                  const Array item = call.array(i);
                  const bool is_text = item.dtype() == DType::kString && item.rank() == 0;
                  text += " [" + (is_text ? item.strings()[0] : summarize_leading(item, limit)) + "]";
                }
                return text;
              });
}

void lower_check_has_next(Lowering& l) {
  fail_unless(l.ranked(0, 0), ErrorCode::kOutOfRange, {}, [](Call& /*call*/) { return "End of sequence"; });
}

std::string_view kinds_not_finite(const ArrayView& values) {
  return visit_dtype(values.dtype, [&]<class T>(T) {
    const bool has_inf = std::ranges::any_of(values.elements<T>(), [](T x) { return std::isinf(x); });
    const bool has_nan = std::ranges::any_of(values.elements<T>(), [](T x) { return std::isnan(x); });
    return std::string_view(!has_nan ? "Inf" : has_inf ? "Inf and NaN" : "NaN");
  });
}

void lower_check_numerics(Lowering& l) {
  const Expr x = l.raw(0).type().boxed ? l.flat(0) : l.in(0);
  const Expr finite = map(Fn::kAbs, x) < HUGE_VAL;
  fail_unless(x.rank() == 0 ? finite : reduce_all(Fn::kAnd, finite), ErrorCode::kInvalidArgument, {x},
              [message = l.attr<std::string>("message")](Call& call) {
                return fmt::format("{} : Tensor had {} values", message, kinds_not_finite(call.view(0)));
              });
  forward_input(l);
}

std::string misfit(const Shape& actual, const Shape& expected) {
  return fmt::format("the shape {} is not compatible with expected shape {}", actual.to_string(), expected.to_string());
}

void describe_ensured(Node& node) {
  describe_as_input(node);
  Shape& shape = node.output().shape;
  const auto& expected = node.attrs.get<Shape>("shape");
  if (!shape.is_compatible_with(expected)) throw Error(ErrorCode::kValue, misfit(shape, expected));
  shape = shape.merge_with(expected);
}

void lower_ensure_shape(Lowering& l) {
  const auto& expected = l.attr<Shape>("shape");
  const Expr x = l.raw(0);
  if (!expected.has_rank()) return l.out(x);
  if (x.type().boxed || x.rank() != expected.rank()) {
    return l.out(l.builder.call("ensure_shape", Effect::kOrdered, {x}, {l.builder.type_of(x.dtype(), expected)},
                                [expected](Call& call) {
                                  const Array value = call.array(0);
                                  if (!fits(expected, value))
                                    throw Error(ErrorCode::kInvalidArgument, misfit(value.shape(), expected));
                                  call.set(0, value);
                                })[0]);
  }
  Exprs dims = x.dims();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (expected[axis] == kUnknown) continue;
    dims[axis] = l.builder.index(expected[axis]);
    require(eq(x.dim(axis), dims[axis]), "the shape {} is not compatible with expected shape " + expected.to_string(),
            {x.dims()});
  }
  l.out(reshape(x, dims));
}

const Family kFamily([] {
  op("Assert")
      .input("condition", Role::kBool)
      .input_list("data", Role::kAny)
      .attr("summarize", int64_t{3})
      .effects(Effects::kOrdered)
      .no_output()
      .infer([](Node& /*node*/) {})
      .lower(lower_assert);
  op("IteratorCheckHasNext")
      .input("has_next", Role::kBool)
      .effects(Effects::kOrdered)
      .no_output()
      .infer([](Node& /*node*/) {})
      .lower(lower_check_has_next);
  op("CheckNumerics")
      .input("tensor")
      .types(kFloating)
      .effects(Effects::kOrdered)
      .infer(describe_as_input)
      .lower(lower_check_numerics)
      .gradient([](Backprop& b) {
        const std::string message = "in a gradient: " + b.attr<std::string>("message");
        b.set(0, call_op("CheckNumerics", {b.upstream()}, {{"message", message}}));
      });
  op("EnsureShape")
      .input("input", Role::kAny)
      .infer(describe_ensured)
      .lower(lower_ensure_shape)
      .gradient(pass_gradient);
});

}  // namespace
}  // namespace eddyflow::ops
