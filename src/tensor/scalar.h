#pragma once

#include <cmath>

#include "tensor/formulas.h"

namespace eddyflow {

/// One native element, with the operations that formulas.h asks for. Integers wrap.
template <class T>
struct Scalar {
  using Type = T;
  using Mask = Scalar<bool>;
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  T value;

  EDDYFLOW_INLINE Scalar splat(T literal) const { return {literal}; }
  template <class U>
  EDDYFLOW_INLINE Scalar<U> convert() const {
    return {static_cast<U>(value)};
  }

#define EDDYFLOW_ARITHMETIC(op)                                                        \
  EDDYFLOW_INLINE friend Scalar operator op(Scalar a, Scalar b) {                      \
    using Wide = std::conditional_t<std::is_floating_point_v<T>, T, Bits>;             \
    return {static_cast<T>(static_cast<Wide>(a.value) op static_cast<Wide>(b.value))}; \
  }
  EDDYFLOW_ARITHMETIC(+)
  EDDYFLOW_ARITHMETIC(-)
  EDDYFLOW_ARITHMETIC(*)
#undef EDDYFLOW_ARITHMETIC
  EDDYFLOW_INLINE friend Scalar operator/(Scalar a, Scalar b) { return {static_cast<T>(a.value / b.value)}; }
  EDDYFLOW_INLINE friend Mask operator==(Scalar a, Scalar b) { return {a.value == b.value}; }
  EDDYFLOW_INLINE friend Mask operator<(Scalar a, Scalar b) { return {a.value < b.value}; }
  EDDYFLOW_INLINE friend Mask operator<=(Scalar a, Scalar b) { return {a.value <= b.value}; }
  EDDYFLOW_INLINE friend Scalar operator!(Scalar a) { return {!a.value}; }
  EDDYFLOW_INLINE friend Scalar operator&(Scalar a, Scalar b) { return from_bits(a.bits() & b.bits()); }
  EDDYFLOW_INLINE friend Scalar operator|(Scalar a, Scalar b) { return from_bits(a.bits() | b.bits()); }
  EDDYFLOW_INLINE friend Scalar operator^(Scalar a, Scalar b) { return from_bits(a.bits() ^ b.bits()); }
  template <int kCount>
  EDDYFLOW_INLINE Scalar shift_left() const {
    return from_bits(bits() << kCount);
  }
  template <int kCount>
  EDDYFLOW_INLINE Scalar shift_right() const {
    return from_bits(bits() >> kCount);
  }

  EDDYFLOW_INLINE friend Scalar select(Mask mask, Scalar a, Scalar b) { return {mask.value ? a.value : b.value}; }
  /// Both give `x` if it is a NaN.
  EDDYFLOW_INLINE friend Scalar at_least(Scalar limit, Scalar x) { return select(x < limit, limit, x); }
  EDDYFLOW_INLINE friend Scalar at_most(Scalar limit, Scalar x) { return select(limit < x, limit, x); }
  EDDYFLOW_INLINE friend Scalar fma(Scalar a, Scalar b, Scalar c) { return {std::fma(a.value, b.value, c.value)}; }
  EDDYFLOW_INLINE friend Scalar sqrt(Scalar a) { return {std::sqrt(a.value)}; }
  EDDYFLOW_INLINE friend Scalar floor(Scalar a) { return {std::floor(a.value)}; }
  EDDYFLOW_INLINE friend Scalar ceil(Scalar a) { return {std::ceil(a.value)}; }
  EDDYFLOW_INLINE friend Scalar round_even(Scalar a) { return {std::nearbyint(a.value)}; }
  /// `function(a)` where the mask is set, which is seldom.
  EDDYFLOW_INLINE friend Scalar call_where(Mask mask, T (*function)(T), Scalar a, Scalar otherwise) {
    return mask.value ? Scalar{function(a.value)} : otherwise;
  }
  EDDYFLOW_INLINE friend Scalar call(T (*function)(T), Scalar a) { return {function(a.value)}; }
  EDDYFLOW_INLINE friend Scalar call(T (*function)(T, T), Scalar a, Scalar b) { return {function(a.value, b.value)}; }

 private:
  EDDYFLOW_INLINE Bits bits() const {
    if constexpr (std::is_floating_point_v<T>) {
      return __builtin_bit_cast(Bits, value);
    } else {
      return static_cast<Bits>(value);
    }
  }
  EDDYFLOW_INLINE static Scalar from_bits(Bits bits) {
    if constexpr (std::is_floating_point_v<T>) {
      return {__builtin_bit_cast(T, bits)};
    } else {
      return {static_cast<T>(bits)};
    }
  }
};

}  // namespace eddyflow
