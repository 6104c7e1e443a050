#include "tensor/fn.h"

#include <array>
#include <limits>

#include "tensor/formulas.h"
#include "tensor/scalar.h"

namespace eddyflow {

std::string_view name_of(Fn fn) {
#define EDDYFLOW_NAME(name) std::string_view(#name),
  static constexpr std::array kNames{EDDYFLOW_FOR_EACH_FN(EDDYFLOW_NAME)};
#undef EDDYFLOW_NAME
  return kNames.at(static_cast<size_t>(fn));
}

ScalarFunction scalar_function(TypedFn typed) {
  return visit_fn<ScalarFunction>(typed, []<Fn kFn, class T, class U>() {
    return +[](Word a, Word b, Word c) {
      using First = formulas::FirstOperand<kFn, T>;
      return to_word(formulas::apply<kFn, U>(Scalar<First>{from_word<First>(a)}, Scalar<T>{from_word<T>(b)},
                                             Scalar<T>{from_word<T>(c)})
                         .value);
    };
  });
}

Word identity_of(Fn fn, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    if (fn == Fn::kMax) return to_word(Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest());
    if (fn == Fn::kMin) return to_word(Limits::has_infinity ? Limits::infinity() : Limits::max());
    return to_word(static_cast<T>(fn == Fn::kMul || fn == Fn::kAnd));
  });
}

}  // namespace eddyflow
