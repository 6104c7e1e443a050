// A slope is multiplied by the upstream gradient with MulNoNan, so that a zero upstream gives zero
// even where the slope is infinite or NaN.

#include <numbers>

#include "ir/control.h"
#include "ops/record.h"

namespace eddyflow {
namespace ops {
namespace {

using T = const Tensor&;

Tensor mask(T condition, T like) { return cast(condition, like.dtype()); }

class Unary {
 public:
  Unary(const std::string& name, const std::string& function, graph::DTypeSet types, const std::string& input = "x")
      : record(op(name).input(input).types(types).function_name(function)) {}

  Unary& lower(Fn fn) {
    return lower([fn](Expr x) { return is_defined(fn, x.dtype()) ? map(fn, x) : x; });
  }
  Unary& lower(const std::function<Expr(Expr)>& rule) {
    record.lower([rule](Lowering& l) { l.out(rule(l.in(0))); });
    return *this;
  }
  /// The derivative, from the input `x` and the output `y`.
  void slope(Tensor (*rule)(T x, T y)) {
    record.gradient([rule](Backprop& b) { b.set(0, multiply_no_nan(rule(b.input(0), b.output()), b.upstream())); });
  }

  Record record;
};

class Binary {
 public:
  Binary(const std::string& name, const std::string& function, graph::DTypeSet types)
      : record(op(name).input("x").input("y").types(types).function_name(function)) {}

  Binary& lower(Fn fn) {
    if (is_comparison(fn)) record.output(boolean);
    return lower([fn](Expr x, Expr y) { return map(fn, x, y); });
  }
  Binary& lower(const std::function<Expr(Expr, Expr)>& rule) {
    record.lower([rule](Lowering& l) { l.out(rule(l.in(0), l.in(1))); });
    return *this;
  }
  template <class Combine>
  Binary& on_strings() {
    record.on_strings(+[](const std::string& x, const std::string& y) { return Combine()(x, y); });
    return *this;
  }
  /// The gradient of each input before it is unbroadcast, from the inputs, the output and upstream.
  using Partial = Tensor (*)(T x, T y, T z, T g);
  void gradients(Partial of_x, Partial of_y) {
    record.gradient([=](Backprop& b) {
      for (const int i : {0, 1}) {
        b.give(i, [&] {
          const Tensor partial = (i == 0 ? of_x : of_y)(b.input(0), b.input(1), b.output(), b.upstream());
          return b.input(1 - i).shape() == Shape{} ? partial : unbroadcast(partial, b.input(i), b.output());
        });
      }
    });
  }

  Record record;
};

Expr sigmoid(Expr x) { return 1 / (1 + map(Fn::kExp, -x)); }

Expr is_nan(Expr x) { return ne(x, x); }

/// Whether `condition` holds for every element.
Expr everywhere(Expr condition) { return condition.rank() == 0 ? condition : reduce_all(Fn::kAnd, condition); }

auto checked_division(Fn fn) {
  return [fn](Expr x, Expr y) {
    const Expr result = map(fn, x, y);
    if (is_integer(y.dtype()))
      require_at_run_time(everywhere(ne(y, 0)) | eq(size_of(result), 0), "integer division by zero");
    return result;
  };
}

Expr power(Expr x, Expr y) {
  if (is_integer(y.dtype()))
    require_at_run_time(everywhere(y >= 0), "integers to negative integer powers are not allowed");
  const auto general = [&] { return map(Fn::kPow, x, y); };
  if (y.rank() > 0 || !is_floating(y.dtype())) return general();
  // A square and its slope are worth a branch each, as the library's pow is not vectorised.
  return ir::choose(eq(y, 2), [&] { return x * x; }, [&] { return ir::choose(eq(y, 1), [&] { return x; }, general); });
}

void add_unary() {
  Unary("Neg", "negative", kNumeric).lower(Fn::kNeg).record.gradient([](Backprop& b) { b.set(0, -b.upstream()); });
  Unary("Abs", "abs", kNumeric).lower(Fn::kAbs).slope([](T x, T) { return sign(x); });
  Unary("Sign", "sign", kNumeric)
      .lower([](Expr x) { return select(x > 0, literal(x, 1), select(x < 0, -literal(x, 1), x)); })
      .slope([](T x, T) { return zeros_like(x); });
  Unary("Square", "square", kNumeric).lower([](Expr x) { return x * x; }).slope([](T x, T) { return 2 * x; });
  Unary("Sqrt", "sqrt", kFloating).lower(Fn::kSqrt).slope([](T, T y) { return 0.5 / y; });
  Unary("Rsqrt", "rsqrt", kFloating).lower([](Expr x) { return 1 / map(Fn::kSqrt, x); }).slope([](T, T y) {
    return -0.5 * y * square(y);
  });
  Unary("Reciprocal", "reciprocal", kFloating).lower([](Expr x) { return 1 / x; }).slope([](T, T y) {
    return -square(y);
  });
  Unary("Exp", "exp", kFloating).lower(Fn::kExp).slope([](T, T y) { return y; });
  Unary("Expm1", "expm1", kFloating).lower(Fn::kExpm1).slope([](T x, T) { return exp(x); });
  Unary("Log", "log", kFloating).lower(Fn::kLog).slope([](T x, T) { return 1 / x; });
  Unary("Log1p", "log1p", kFloating).lower(Fn::kLog1p).slope([](T x, T) { return 1 / (1 + x); });
  Unary("Sin", "sin", kFloating).lower(Fn::kSin).slope([](T x, T) { return cos(x); });
  Unary("Cos", "cos", kFloating).lower(Fn::kCos).slope([](T x, T) { return -sin(x); });
  Unary("Erf", "erf", kFloating).lower(Fn::kErf).slope([](T x, T) {
    return 2 * std::numbers::inv_sqrtpi * exp(-square(x));
  });
  Unary("Tanh", "tanh", kFloating).lower(Fn::kTanh).slope([](T, T y) { return 1 - square(y); });
  Unary("Sigmoid", "sigmoid", kFloating).lower(sigmoid).slope([](T, T y) { return y * (1 - y); });
  Unary("Floor", "floor", kNumeric).lower(Fn::kFloor);
  Unary("Ceil", "ceil", kFloating).lower(Fn::kCeil);
  Unary("Round", "round", kNumeric).lower(Fn::kRound);
  Unary("LogicalNot", "logical_not", graph::bit(boolean)).lower(Fn::kNot);
  Unary("IsNan", "is_nan", kFloating).lower(is_nan).record.output(boolean);
  Unary("IsInf", "is_inf", kFloating)
      .lower([](Expr x) { return eq(map(Fn::kAbs, x), HUGE_VAL); })
      .record.output(boolean);
  Unary("IsFinite", "is_finite", kFloating)
      .lower([](Expr x) { return map(Fn::kAbs, x) < HUGE_VAL; })
      .record.output(boolean);

  Unary("Relu", "relu", kNumeric, "features").lower([](Expr x) { return max(x, 0); }).slope([](T, T y) {
    return mask(y > 0, y);
  });
  Unary("Relu6", "relu6", kNumeric, "features").lower([](Expr x) { return min(max(x, 0), 6); }).slope([](T, T y) {
    return mask((y > 0) & (y < 6), y);
  });
  Unary("Elu", "elu", kFloating, "features")
      .lower([](Expr x) { return select(x < 0, map(Fn::kExpm1, x), x); })
      .slope([](T, T y) { return where(y < 0, y + 1, 1); });
  Unary("Softplus", "softplus", kFloating, "features")
      .lower([](Expr x) { return max(x, 0) + map(Fn::kLog1p, map(Fn::kExp, -map(Fn::kAbs, x))); })
      .slope([](T x, T) { return eddyflow::sigmoid(x); });
}

void add_binary() {
  const auto same = [](T, T, T, T g) { return g; };
  const auto by_y = [](T, T y, T, T g) { return multiply_no_nan(y, g); };
  const auto by_x = [](T x, T, T, T g) { return multiply_no_nan(x, g); };
  const auto over_y = [](T, T y, T, T g) { return multiply_no_nan(1 / y, g); };
  const auto of_divisor = [](T, T y, T z, T g) { return multiply_no_nan(-z / y, g); };
  Binary("Add", "add", kNumeric).lower(Fn::kAdd).on_strings<std::plus<>>().gradients(same, same);
  Binary("AddV2", "", kNumeric).lower(Fn::kAdd).on_strings<std::plus<>>().gradients(same, same);
  Binary("Sub", "subtract", kNumeric).lower(Fn::kSub).gradients(same, [](T, T, T, T g) { return -g; });
  Binary("Mul", "multiply", kNumeric).lower(Fn::kMul).gradients(by_y, by_x);
  // Its derivative in y is x even where y is 0, or second derivatives would go wrong at zero.
  Binary("MulNoNan", "multiply_no_nan", kFloating).lower(Fn::kMulNoNan).gradients(by_y, by_x);
  Binary("RealDiv", "realdiv", kFloating).lower(Fn::kDiv).gradients(over_y, of_divisor);
  Binary("DivNoNan", "divide_no_nan", kFloating)
      .lower([](Expr x, Expr y) { return select(eq(y, 0), literal(y, 0), x / y); })
      .gradients([](T, T y, T, T g) { return call_op("DivNoNan", {g, y}); },
                 [](T, T y, T z, T g) { return multiply_no_nan(call_op("DivNoNan", {-z, y}), g); });
  Binary("TruncateDiv", "truncatediv", kNumeric & ~kFloating).lower(checked_division(Fn::kDiv));
  Binary("FloorDiv", "floordiv", kNumeric).lower(checked_division(Fn::kFloorDiv));
  Binary("FloorMod", "floormod", kNumeric).lower(checked_division(Fn::kFloorMod)).gradients(same, [](T x, T y, T, T g) {
    return multiply_no_nan(-floordiv(x, y), g);
  });
  Binary("Pow", "pow", kNumeric)
      .lower(power)
      .gradients(
          [](T x, T y, T, T g) {
            return multiply_no_nan(multiply_no_nan(pow(where((x == 0) & (y == 0), 1, x), y - 1), y), g);
          },
          [](T x, T, T z, T g) { return multiply_no_nan(z * log(where(x > 0, x, 1)), g); });
  Binary("SquaredDifference", "squared_difference", kNumeric)
      .lower([](Expr x, Expr y) { return (x - y) * (x - y); })
      .gradients([](T x, T y, T, T g) { return multiply_no_nan(2 * (x - y), g); },
                 [](T x, T y, T, T g) { return multiply_no_nan(2 * (y - x), g); });
  Binary("Maximum", "maximum", kNumeric)
      .lower(Fn::kMax)
      .gradients([](T x, T y, T, T g) { return where(x >= y, g, 0); },
                 [](T x, T y, T, T g) { return where(x >= y, 0, g); });
  Binary("Minimum", "minimum", kNumeric)
      .lower(Fn::kMin)
      .gradients([](T x, T y, T, T g) { return where(x <= y, g, 0); },
                 [](T x, T y, T, T g) { return where(x <= y, 0, g); });

  Binary("Equal", "equal", kPlain).lower(Fn::kEq).on_strings<std::equal_to<>>();
  Binary("NotEqual", "not_equal", kPlain).lower(Fn::kNe).on_strings<std::not_equal_to<>>();
  Binary("Less", "less", kNumeric).lower(Fn::kLt);
  Binary("LessEqual", "less_equal", kNumeric).lower(Fn::kLe);
  Binary("Greater", "greater", kNumeric).lower([](Expr x, Expr y) { return x > y; }).record.output(boolean);
  Binary("GreaterEqual", "greater_equal", kNumeric).lower([](Expr x, Expr y) { return x >= y; }).record.output(boolean);
  Binary("LogicalAnd", "logical_and", graph::bit(boolean)).lower(Fn::kAnd);
  Binary("LogicalOr", "logical_or", graph::bit(boolean)).lower(Fn::kOr);
}

/// TensorFlow 1's Select takes a scalar, a vector that picks rows, or a condition of full shape.
Expr select_without_broadcast(Expr condition, Expr x, Expr y) {
  y = with_shape(y, x.dims());
  if (condition.rank() == 1 && x.rank() > 1) {
    condition = with_shape(condition, {x.dim(0)});
    while (condition.rank() < x.rank()) condition = insert_axis(condition, 1);
  } else if (condition.rank() > 0) {
    condition = with_shape(condition, x.dims());
  }
  return select(condition, x, y);
}

void add_select(const char* name, Expr (*rule)(Expr, Expr, Expr)) {
  op(name)
      .input("condition", Role::kBool)
      .input("t")
      .input("e")
      .outputs([](const Node& node) { return graph::DTypes{node.input(1).dtype}; })
      .lower([rule](Lowering& l) { l.out(rule(l.in(0), l.in(1), l.in(2))); })
      .gradient([name](Backprop& b) {
        const Tensor g = b.upstream();
        b.give(1, [&] { return unbroadcast(call_op(name, {b.input(0), g, zeros_like(g)}), b.input(1), b.output()); });
        b.give(2, [&] { return unbroadcast(call_op(name, {b.input(0), zeros_like(g), g}), b.input(2), b.output()); });
      })
      .moves_strings();
}

const Family kFamily([] {
  add_unary();
  add_binary();
  add_select("Select", select_without_broadcast);
  add_select("SelectV2", ir::select);

  op("AddN")
      .input_list("inputs")
      .types(kNumeric)
      .lower([](Lowering& l) {
        Expr sum = l.in(0);
        for (const Expr& term : l.in(1, l.input_count())) sum = sum + with_shape(term, sum.dims());
        l.out(sum);
      })
      .gradient([](Backprop& b) {
        for (int i = 0; i < b.input_count(); ++i) b.set(i, b.upstream());
      });
});

}  // namespace
}  // namespace ops

Tensor operator-(const Operand& x) { return call_op("Neg", {x}); }
Tensor operator+(const Operand& x, const Operand& y) { return call_op("AddV2", {x, y}); }
Tensor operator-(const Operand& x, const Operand& y) { return call_op("Sub", {x, y}); }
Tensor operator*(const Operand& x, const Operand& y) { return call_op("Mul", {x, y}); }
Tensor operator/(const Operand& x, const Operand& y) { return call_op("RealDiv", {x, y}); }
Tensor operator%(const Operand& x, const Operand& y) { return call_op("FloorMod", {x, y}); }
Tensor operator==(const Operand& x, const Operand& y) { return call_op("Equal", {x, y}); }
Tensor operator!=(const Operand& x, const Operand& y) { return call_op("NotEqual", {x, y}); }
Tensor operator<(const Operand& x, const Operand& y) { return call_op("Less", {x, y}); }
Tensor operator<=(const Operand& x, const Operand& y) { return call_op("LessEqual", {x, y}); }
Tensor operator>(const Operand& x, const Operand& y) { return call_op("Greater", {x, y}); }
Tensor operator>=(const Operand& x, const Operand& y) { return call_op("GreaterEqual", {x, y}); }
Tensor operator&(const Operand& x, const Operand& y) { return call_op("LogicalAnd", {x, y}); }
Tensor operator|(const Operand& x, const Operand& y) { return call_op("LogicalOr", {x, y}); }
Tensor operator!(const Operand& x) { return call_op("LogicalNot", {x}); }
Tensor abs(const Operand& x) { return call_op("Abs", {x}); }
Tensor sign(const Operand& x) { return call_op("Sign", {x}); }
Tensor square(const Operand& x) { return call_op("Square", {x}); }
Tensor sqrt(const Operand& x) { return call_op("Sqrt", {x}); }
Tensor rsqrt(const Operand& x) { return call_op("Rsqrt", {x}); }
Tensor exp(const Operand& x) { return call_op("Exp", {x}); }
Tensor log(const Operand& x) { return call_op("Log", {x}); }
Tensor sin(const Operand& x) { return call_op("Sin", {x}); }
Tensor cos(const Operand& x) { return call_op("Cos", {x}); }
Tensor tanh(const Operand& x) { return call_op("Tanh", {x}); }
Tensor sigmoid(const Operand& x) { return call_op("Sigmoid", {x}); }
Tensor relu(const Operand& x) { return call_op("Relu", {x}); }
Tensor floor(const Operand& x) { return call_op("Floor", {x}); }
Tensor floordiv(const Operand& x, const Operand& y) { return call_op("FloorDiv", {x, y}); }
Tensor pow(const Operand& x, const Operand& y) { return call_op("Pow", {x, y}); }
Tensor maximum(const Operand& x, const Operand& y) { return call_op("Maximum", {x, y}); }
Tensor minimum(const Operand& x, const Operand& y) { return call_op("Minimum", {x, y}); }
Tensor multiply_no_nan(const Operand& x, const Operand& y) { return call_op("MulNoNan", {x, y}); }
Tensor where(const Operand& condition, const Operand& x, const Operand& y) {
  return call_op("SelectV2", {condition, x, y});
}

}  // namespace eddyflow
