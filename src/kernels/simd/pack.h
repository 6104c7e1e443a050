#pragma once

// This folder is compiled once for each instruction set, into the namespace that Highway names for it.

#include <hwy/highway.h>

#include "kernels/vector_kernels.h"

namespace eddyflow::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A native vector of floats, with the operations that the transcendental formulas ask for.
template <class T>
struct Pack {
  using Type = T;
  using Tag = hn::ScalableTag<T>;
  using Mask = hn::Mask<Tag>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());
  hn::Vec<Tag> value;

  static Pack splat(T literal) { return {hn::Set(Tag(), literal)}; }
  static Pack load(const T* from) { return {hn::LoadU(Tag(), from)}; }
  static Pack load(const T* from, Mask mask) { return {hn::MaskedLoad(mask, Tag(), from)}; }
  static Mask first(int64_t count) { return hn::FirstN(Tag(), count); }
  void store(T* to) const { hn::StoreU(value, Tag(), to); }
  void store(T* to, Mask mask) const { hn::BlendedStore(value, mask, Tag(), to); }

  friend Pack operator+(Pack a, Pack b) { return {a.value + b.value}; }
  friend Pack operator-(Pack a, Pack b) { return {a.value - b.value}; }
  friend Pack operator*(Pack a, Pack b) { return {a.value * b.value}; }
  friend Pack operator/(Pack a, Pack b) { return {a.value / b.value}; }
  friend Pack operator&(Pack a, Pack b) { return {hn::And(a.value, b.value)}; }
  friend Pack operator|(Pack a, Pack b) { return {hn::Or(a.value, b.value)}; }
  friend Pack operator^(Pack a, Pack b) { return {hn::Xor(a.value, b.value)}; }
  friend Mask operator==(Pack a, Pack b) { return a.value == b.value; }
  friend Mask operator<(Pack a, Pack b) { return a.value < b.value; }
  friend Mask operator<=(Pack a, Pack b) { return a.value <= b.value; }
  friend Pack select(Mask mask, Pack a, Pack b) { return {hn::IfThenElse(mask, a.value, b.value)}; }
  // On x86 these give their second operand if either is a NaN.
  friend Pack at_least(Pack limit, Pack x) {
    return HWY_ARCH_X86 ? Pack{hn::Max(limit.value, x.value)} : select(x < limit, limit, x);
  }
  friend Pack at_most(Pack limit, Pack x) {
    return HWY_ARCH_X86 ? Pack{hn::Min(limit.value, x.value)} : select(limit < x, limit, x);
  }
  friend Pack fma(Pack a, Pack b, Pack c) { return {hn::MulAdd(a.value, b.value, c.value)}; }
  friend Pack call_where(Mask mask, T (*function)(T), Pack a, Pack otherwise) {
    if (hn::AllFalse(Tag(), mask)) return otherwise;
    T lanes[kLanes];
    a.store(lanes);
    for (T& lane : lanes) lane = function(lane);
    return select(mask, load(lanes), otherwise);
  }
  friend Pack sqrt(Pack a) { return {hn::Sqrt(a.value)}; }
  friend Pack floor(Pack a) { return {hn::Floor(a.value)}; }
  friend Pack ceil(Pack a) { return {hn::Ceil(a.value)}; }
  friend Pack round_even(Pack a) { return {hn::Round(a.value)}; }
  template <int kCount>
  Pack shift_left() const {
    return {hn::BitCast(Tag(), hn::ShiftLeft<kCount>(hn::BitCast(hn::RebindToUnsigned<Tag>(), value)))};
  }
  template <int kCount>
  Pack shift_right() const {
    return {hn::BitCast(Tag(), hn::ShiftRight<kCount>(hn::BitCast(hn::RebindToUnsigned<Tag>(), value)))};
  }
};

// The entries of the table that have files of their own.
ProductFunction find_product(DType dtype);
void pack_right(DType dtype, const Strided& from, int64_t depth, int64_t columns, void* out);
void pool_lines(const Pooling& pooling, int64_t begin, int64_t end);

}  // namespace eddyflow::kernels::HWY_NAMESPACE
