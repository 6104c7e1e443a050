#pragma once

// The meaning of every elementwise primitive, written once over a value type V. V is a native
// scalar, a native vector, or a value that emits LLVM IR, so all three give the same bits.

#include <limits>
#include <numbers>

#include "tensor/fn.h"
#include "tensor/library_math.h"

// Always inlined, so that no copy built for one instruction set is linked into another's callers.
#define EDDYFLOW_INLINE [[gnu::always_inline]] inline

namespace eddyflow::formulas {

template <class V>
using Limits = std::numeric_limits<typename V::Type>;
template <class V>
inline constexpr bool kIsFloat = std::is_floating_point_v<typename V::Type>;
template <class V>
inline constexpr bool kIsSingle = sizeof(typename V::Type) == 4;
template <class V>
inline constexpr int kMantissaBits = Limits<V>::digits - 1;
template <class V>
inline constexpr int kExponentBias = Limits<V>::max_exponent - 1;
/// The least number whose last place is 1: adding it leaves an integer in the low bits.
template <class V>
inline constexpr double kIntegerBase = static_cast<double>(uint64_t{1} << kMantissaBits<V>);

template <class V>
EDDYFLOW_INLINE V literal(V like, double value) {
  return like.splat(static_cast<typename V::Type>(value));
}

template <class V>
EDDYFLOW_INLINE V negate(V x) {
  if constexpr (kIsFloat<V>) {
    return x ^ literal(x, -0.0);
  } else {
    return literal(x, 0) - x;
  }
}

template <class V>
EDDYFLOW_INLINE V magnitude(V x) {
  if constexpr (kIsFloat<V>) {
    return x ^ (x & literal(x, -0.0));
  } else {
    return select(x < literal(x, 0), negate(x), x);
  }
}

template <class V>
EDDYFLOW_INLINE auto is_nan(V x) {
  return !(x == x);  // NOLINT(misc-redundant-expression)
}

/// A NaN stays one. A denormal may become 0, so the result must go into arithmetic.
template <class V>
EDDYFLOW_INLINE V clamp(V x, double low, double high) {
  return at_most(literal(x, high), at_least(literal(x, low), x));
}

/// An integer n as n + kRounder, whose low bits are those of n + kExponentBias. Adding it rounds.
template <class V>
inline constexpr double kRounder = 1.5 * kIntegerBase<V> + kExponentBias<V>;

/// 2^n from n + kRounder, for n in the range of normal exponents. The one below those gives 0.
template <class V>
EDDYFLOW_INLINE V power_of_two(V rounded) {
  return rounded.template shift_left<kMantissaBits<V>>();
}

/// ln 2 in two parts, the first short enough that its multiples are exact.
template <class V>
inline constexpr double kLn2High = kIsSingle<V> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <class V>
inline constexpr double kLn2Low = kIsSingle<V> ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;

constexpr double inverse_factorial(int n) { return n == 0 ? 1 : inverse_factorial(n - 1) / n; }
/// Of the cosine for an even n.
constexpr double sine_term(int n) { return n / 2 % 2 == 0 ? inverse_factorial(n) : -inverse_factorial(n); }
constexpr double two_over(int n) { return 2.0 / n; }

/// The polynomial in x whose coefficients are kTerm(kFrom), kTerm(kFrom + kStep), and so on to kTerm(kTo).
template <double (*kTerm)(int), int kFrom, int kTo, int kStep, class V>
EDDYFLOW_INLINE V series(V x) {
  constexpr double kCoefficient = kTerm(kFrom);
  if constexpr (kFrom == kTo) {
    return literal(x, kCoefficient);
  } else {
    return fma(series<kTerm, kFrom + kStep, kTo, kStep>(x), x, literal(x, kCoefficient));
  }
}

/// The same in x and its square, as two halves that need not wait for each other.
template <double (*kTerm)(int), int kFrom, int kTo, int kStep, class V>
EDDYFLOW_INLINE V paired_series(V x, V square) {
  if constexpr (kFrom + kStep >= kTo) {
    return series<kTerm, kFrom, kTo, kStep>(x);
  } else {
    return fma(paired_series<kTerm, kFrom + 2 * kStep, kTo, kStep>(x, square), square,
               series<kTerm, kFrom, kFrom + kStep, kStep>(x));
  }
}

/// e^x = 2^exponent * (1 + fraction)
template <class V>
struct SplitExponential {
  /// With kRounder added.
  V exponent;
  V fraction;
};

template <class V>
EDDYFLOW_INLINE SplitExponential<V> split_exponential(V x) {
  const V rounded = fma(x, literal(x, std::numbers::log2e), literal(x, kRounder<V>));
  const V n = rounded - literal(x, kRounder<V>);
  const V r = fma(n, literal(x, -kLn2Low<V>), fma(n, literal(x, -kLn2High<V>), x));
  // |r| <= ln(2) / 2, where the first dropped term is under a quarter of the last place.
  const V square = r * r;
  return {rounded, fma(square, paired_series<inverse_factorial, 2, (kIsSingle<V> ? 7 : 13), 1>(r, square), r)};
}

template <class V>
EDDYFLOW_INLINE V exp(V x) {
  // At these ends n is one past the normal exponents, and e^x is zero or infinite.
  constexpr double kLn2 = std::numbers::ln2;
  const auto [n, fraction] = split_exponential(clamp(x, -kExponentBias<V> * kLn2, (kExponentBias<V> + 1.25) * kLn2));
  const V normal = at_most(literal(x, kRounder<V> + kExponentBias<V>), n);
  // The factor is 2 if n was lowered, and else 1.
  return (fraction + literal(x, 1)) * power_of_two(normal) * (n - normal + literal(x, 1));
}

/// e^x - 1, for x between -kTailRange and kTailRange.
template <class V>
EDDYFLOW_INLINE V bounded_expm1(V x) {
  const auto [n, fraction] = split_exponential(x);
  const V power = power_of_two(n);
  return fma(power, fraction, power - literal(x, 1));
}

/// Past this, 1 is lost beside e^x, and e^-x beside 1.
inline constexpr double kTailRange = 40;

template <class V>
EDDYFLOW_INLINE V expm1(V x) {
  return select(x <= literal(x, kTailRange), bounded_expm1(clamp(x, -kTailRange, kTailRange)), exp(x));
}

template <class V>
EDDYFLOW_INLINE V tanh(V x) {
  const V size = magnitude(x);
  const V doubled = size + size;
  const V e = bounded_expm1(at_most(literal(x, kTailRange), doubled));
  return (e / (e + literal(x, 2))) | (x & literal(x, -0.0));
}

template <class V>
EDDYFLOW_INLINE V log(V x) {
  constexpr auto kInfinity = Limits<V>::infinity();
  constexpr auto kNan = Limits<V>::quiet_NaN();
  const V zero = literal(x, 0);
  const V one = literal(x, 1);
  const V base = literal(x, kIntegerBase<V>);

  // x = 2^n * m, with m between sqrt(1/2) and sqrt(2).
  V n = (x.template shift_right<kMantissaBits<V>>() | base) - literal(x, kIntegerBase<V> + kExponentBias<V>);
  V m = (x ^ (x & x.splat(kInfinity))) | one;
  const auto large = literal(x, std::numbers::sqrt2) < m;
  n = select(large, n + one, n);
  m = select(large, m * literal(x, 0.5), m);

  // log(1 + f) = 2 atanh(s) with s = f / (2 + f), and 2s = f - sf keeps the leading term exact.
  const V f = m - one;
  const V s = f / (f + literal(x, 2));
  const V z = s * s;
  const V tail = z * series<two_over, 3, (kIsSingle<V> ? 9 : 21), 2>(z);
  const V result = fma(n, literal(x, kLn2High<V>), fma(s, tail - f, fma(n, literal(x, kLn2Low<V>), f)));

  const V outside = select(x == zero, x.splat(-kInfinity), x.splat(kNan));
  return select(zero < x, select(x == x.splat(kInfinity), x, result), outside);
}

template <class V>
EDDYFLOW_INLINE V log1p(V x) {
  const V one = literal(x, 1);
  const V u = x + one;
  // The quotient undoes the rounding of 1 + x.
  const V result = log(u) * (x / (u - one));
  return select(u == one, x, select(u == x, log(u), result));
}

/// For |r| up to pi / 4.
template <class V>
EDDYFLOW_INLINE V near_sine(V r) {
  const V z = r * r;
  return fma(r * z, paired_series<sine_term, 3, (kIsSingle<V> ? 9 : 17), 2>(z, z * z), r);
}

template <class V>
EDDYFLOW_INLINE V near_cosine(V r) {
  const V z = r * r;
  return fma(z, paired_series<sine_term, 2, (kIsSingle<V> ? 10 : 16), 2>(z, z * z), literal(r, 1));
}

/// sin(x + kQuarters * pi / 2). Arguments too large for three parts of pi go to `library`.
template <int kQuarters, class V>
EDDYFLOW_INLINE V shifted_sine(V x, typename V::Type (*library)(typename V::Type)) {
  const V rounder = literal(x, 1.5 * kIntegerBase<V> + kQuarters);
  const V quadrant = fma(x, literal(x, 2 * std::numbers::inv_pi), rounder);
  const V n = quadrant - rounder;
  V r = fma(n, literal(x, kIsSingle<V> ? -0x1.921fb6p+0 : -0x1.921fb54442d18p+0), x);
  r = fma(n, literal(x, kIsSingle<V> ? 0x1.777a5cp-25 : -0x1.1a62633145c07p-54), r);
  r = fma(n, literal(x, kIsSingle<V> ? 0x1.ee59dap-50 : 0x1.f1976b7ed8fbcp-110), r);

  // The two low bits of the quadrant, each moved to the place of the sign.
  constexpr int kSignBit = 8 * sizeof(typename V::Type) - 1;
  const auto odd = (quadrant.template shift_left<kSignBit>() | literal(x, 1)) < literal(x, 0);
  V result =
      select(odd, near_cosine(r), near_sine(r)) ^ (quadrant.template shift_left<kSignBit - 1>() & literal(x, -0.0));
  if constexpr (kQuarters == 0) result = select(x == literal(x, 0), x, result);
  return call_where(literal(x, kIsSingle<V> ? 1e5 : 1e9) < magnitude(x), library, x, result);
}

/// Integer division toward zero. The two cases that would trap divide by 1 instead.
template <class V>
EDDYFLOW_INLINE V quotient(V a, V b) {
  const V one = literal(a, 1);
  if constexpr (Limits<V>::is_signed) {
    const auto minus_one = b == literal(a, -1);
    return select(minus_one, negate(a), a / select(minus_one | (b == literal(a, 0)), one, b));
  } else {
    return a / select(b == literal(a, 0), one, b);
  }
}

/// Whether a remainder of truncating division differs from that of flooring division.
template <class V>
EDDYFLOW_INLINE auto overshoots(V remainder, V divisor) {
  const V zero = literal(divisor, 0);
  return ((remainder < zero) ^ (divisor < zero)) & !(remainder == zero);
}

template <class V>
EDDYFLOW_INLINE V floor_div(V a, V b) {
  if constexpr (kIsFloat<V>) {
    return floor(a / b);
  } else {
    const V q = quotient(a, b);
    return select(overshoots(a - q * b, b), q - literal(a, 1), q);
  }
}

template <class V>
EDDYFLOW_INLINE V floor_mod(V a, V b) {
  V remainder = a;
  if constexpr (kIsFloat<V>) {
    remainder = call(library_math::fmod<typename V::Type>, a, b);
  } else {
    remainder = a - quotient(a, b) * b;
  }
  return select(overshoots(remainder, b), remainder + b, remainder);
}

/// A float that an integer type cannot hold gives that type's lowest value, as x86 does.
template <class U, class V>
EDDYFLOW_INLINE auto cast(V x) {
  if constexpr (std::is_same_v<U, bool>) {
    return !(x == literal(x, 0));
  } else if constexpr (kIsFloat<V> && std::is_same_v<U, uint8_t>) {
    return cast<int32_t>(x).template convert<U>();
  } else if constexpr (kIsFloat<V> && std::is_integral_v<U>) {
    constexpr auto kLowest = static_cast<double>(std::numeric_limits<U>::lowest());
    return select(magnitude(x) < literal(x, -kLowest), x, literal(x, kLowest)).template convert<U>();
  } else {
    return x.template convert<U>();
  }
}

template <Fn kFn, class T>
using FirstOperand = std::conditional_t<kFn == Fn::kSelect, bool, T>;

/// Applies a primitive with result type U. Operands past its arity are ignored.
template <Fn kFn, class U, class First, class V>
EDDYFLOW_INLINE auto apply(First a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  using T = typename V::Type;
  // clang-format off
  if constexpr (kFn == Fn::kCast) return cast<U>(a);
  else if constexpr (kFn == Fn::kNeg) return negate(a);
  else if constexpr (kFn == Fn::kAbs) return magnitude(a);
  else if constexpr (kFn == Fn::kNot) return !a;
  else if constexpr (kFn == Fn::kFloor) return floor(a);
  else if constexpr (kFn == Fn::kCeil) return ceil(a);
  else if constexpr (kFn == Fn::kRound) return round_even(a);
  else if constexpr (kFn == Fn::kSqrt) return sqrt(a);
  else if constexpr (kFn == Fn::kExp) return formulas::exp(a);
  else if constexpr (kFn == Fn::kExpm1) return formulas::expm1(a);
  else if constexpr (kFn == Fn::kLog) return formulas::log(a);
  else if constexpr (kFn == Fn::kLog1p) return formulas::log1p(a);
  else if constexpr (kFn == Fn::kTanh) return formulas::tanh(a);
  else if constexpr (kFn == Fn::kSin) return shifted_sine<0>(a, library_math::sin<T>);
  else if constexpr (kFn == Fn::kCos) return shifted_sine<1>(a, library_math::cos<T>);
  else if constexpr (kFn == Fn::kErf) return call(library_math::erf<T>, a);
  else if constexpr (kFn == Fn::kAdd) return a + b;
  else if constexpr (kFn == Fn::kSub) return a - b;
  else if constexpr (kFn == Fn::kMul) return a * b;
  else if constexpr (kFn == Fn::kDiv && kIsFloat<V>) return a / b;
  else if constexpr (kFn == Fn::kDiv) return quotient(a, b);
  else if constexpr (kFn == Fn::kFloorDiv) return floor_div(a, b);
  else if constexpr (kFn == Fn::kFloorMod) return floor_mod(a, b);
  else if constexpr (kFn == Fn::kPow) return call(library_math::pow<T>, a, b);
  else if constexpr (kFn == Fn::kMax) return select((a < b) | is_nan(b), b, a);
  else if constexpr (kFn == Fn::kMin) return select((b < a) | is_nan(b), b, a);
  else if constexpr (kFn == Fn::kMulNoNan) return select(b == literal(b, 0), literal(b, 0), a * b);
  else if constexpr (kFn == Fn::kAnd) return a & b;
  else if constexpr (kFn == Fn::kOr) return a | b;
  else if constexpr (kFn == Fn::kEq) return a == b;
  else if constexpr (kFn == Fn::kNe) return !(a == b);
  else if constexpr (kFn == Fn::kLt) return a < b;
  else if constexpr (kFn == Fn::kLe) return a <= b;
  else return select(a, b, c);
  // clang-format on
}

}  // namespace eddyflow::formulas
