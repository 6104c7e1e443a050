#pragma once

#include <bit>
#include <cstring>

#include "tensor/dtype.h"

namespace eddyflow {

// The elementwise primitives. Each is total: no operand value traps. Ranges of this order have
// meaning: the unary ones, those of floats among them, the binary ones, and the comparisons.
// clang-format off
#define EDDYFLOW_FOR_EACH_FN(X) \
  X(Cast) X(Neg) X(Abs) X(Not) \
  X(Floor) X(Ceil) X(Round) X(Sqrt) X(Exp) X(Expm1) X(Log) X(Log1p) X(Tanh) X(Sin) X(Cos) X(Erf) \
  X(Add) X(Sub) X(Mul) X(Div) X(FloorDiv) X(FloorMod) X(Pow) X(Max) X(Min) X(MulNoNan) X(And) X(Or) \
  X(Eq) X(Ne) X(Lt) X(Le) \
  X(Select)
// clang-format on

enum class Fn : uint8_t {
#define EDDYFLOW_ENUMERATOR(name) k##name,
  EDDYFLOW_FOR_EACH_FN(EDDYFLOW_ENUMERATOR)
#undef EDDYFLOW_ENUMERATOR
};

std::string_view name_of(Fn fn);

constexpr int arity(Fn fn) {
  if (fn == Fn::kSelect) return 3;
  return fn < Fn::kAdd ? 1 : 2;
}
constexpr bool is_comparison(Fn fn) { return fn >= Fn::kEq && fn <= Fn::kLe; }

/// About how many simple operations it is worth.
constexpr int cost_of(Fn fn) {
  if (fn == Fn::kPow || fn == Fn::kFloorMod || fn == Fn::kErf) return 64;
  if (fn == Fn::kDiv || fn == Fn::kSqrt || fn == Fn::kFloorDiv) return 4;
  return fn >= Fn::kExp && fn <= Fn::kCos ? 16 : 1;
}

constexpr bool is_defined(Fn fn, DType dtype) {
  if (fn == Fn::kCast || fn == Fn::kSelect || fn == Fn::kEq || fn == Fn::kNe) return true;
  if (fn == Fn::kNot || fn == Fn::kAnd || fn == Fn::kOr) return dtype == boolean;
  if ((fn >= Fn::kFloor && fn <= Fn::kErf) || fn == Fn::kMulNoNan) return is_floating(dtype);
  return dtype != boolean;
}

/// A primitive at given types. `operand` is the dtype of the last operand.
struct TypedFn {
  Fn fn;
  DType operand;
  DType result;

  DType operand_dtype(int index) const { return index == 0 && fn == Fn::kSelect ? boolean : operand; }
};

/// Calls `visitor.operator()<fn, Operand, Result>()`.
template <class Result, class Visitor>
Result visit_fn(TypedFn typed, Visitor visitor) {
  const auto at_types = [&]<Fn kFn>() {
    return visit_dtype(typed.operand, [&]<class T>(T) -> Result {
      if constexpr (kFn == Fn::kCast) {
        return visit_dtype(typed.result,
                           [&]<class U>(U) -> Result { return visitor.template operator()<kFn, T, U>(); });
      } else if constexpr (is_defined(kFn, dtype_of<T>())) {
        return visitor.template operator()<kFn, T, std::conditional_t<is_comparison(kFn), bool, T>>();
      } else {
        fail_internal("a primitive at a dtype that it lacks");
      }
    });
  };
  switch (typed.fn) {
#define EDDYFLOW_CASE(name) \
  case Fn::k##name: return at_types.template operator()<Fn::k##name>();
    EDDYFLOW_FOR_EACH_FN(EDDYFLOW_CASE)
#undef EDDYFLOW_CASE
  }
  fail_internal("an unknown primitive");
}

/// A scalar of any plain dtype, in the first bytes of a machine word.
using Word = uint64_t;

template <class T>
[[gnu::always_inline]] inline Word to_word(T value) {
  Word word = 0;
  std::memcpy(&word, &value, sizeof(T));
  return word;
}

template <class T>
[[gnu::always_inline]] inline T from_word(Word word) {
  T value;
  std::memcpy(&value, &word, sizeof(T));
  return value;
}

using ScalarFunction = Word (*)(Word, Word, Word);
ScalarFunction scalar_function(TypedFn typed);

/// What a reduction with `fn` starts from.
Word identity_of(Fn fn, DType dtype);

/// The order of every reduction. One step reduces chunks of at most this many elements. Along the
/// last axis, element i goes to accumulator i % kReductionLanes, and the accumulators are then
/// folded in halves. Along any other axis, the elements are taken in order.
inline constexpr int64_t kReductionChunk = 1024;
inline constexpr int kReductionLanes = 16;

}  // namespace eddyflow
