// The elementwise, reducing and random kernels, and the table that EDDYFLOW_KERNELS names.

#include "kernels/philox.h"
#include "kernels/simd/pack.h"
#include "tensor/scalar.h"

namespace eddyflow::kernels::HWY_NAMESPACE {
namespace {

template <Fn kFn, class T>
[[gnu::flatten]] void map_packs(const void* a, const void* /*b*/, const void* /*c*/, void* out, int64_t count) {
  using P = Pack<T>;
  const auto* from = static_cast<const T*>(a);
  auto* to = static_cast<T*>(out);
  const auto apply = [](P x) { return formulas::apply<kFn, T>(x, x, x); };
  int64_t i = 0;
  for (; i + P::kLanes <= count; i += P::kLanes) apply(P::load(from + i)).store(to + i);
  if (i < count) apply(P::load(from + i, P::first(count - i))).store(to + i, P::first(count - i));
}

// Compilers vectorise loops over bytes, but not over bools.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class T>
EDDYFLOW_INLINE Scalar<T> element(const void* data, int64_t index) {
  return {static_cast<T>(static_cast<const Stored<T>*>(data)[index])};
}

/// The short formulas, which the compiler vectorises by itself.
template <Fn kFn, class T, class U>
void map_elements(const void* a, const void* b, const void* c, void* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const Scalar<T> second = arity(kFn) > 1 ? element<T>(b, i) : Scalar<T>{};
    const Scalar<T> third = arity(kFn) > 2 ? element<T>(c, i) : Scalar<T>{};
    static_cast<Stored<U>*>(out)[i] =
        formulas::apply<kFn, U>(element<formulas::FirstOperand<kFn, T>>(a, i), second, third).value;
  }
}

MapFunction find_map(TypedFn typed) {
  return visit_fn<MapFunction>(typed, []<Fn kFn, class T, class U>() -> MapFunction {
    if constexpr (kFn >= Fn::kFloor && kFn <= Fn::kCos) {
      return map_packs<kFn, T>;
    } else {
      return map_elements<kFn, T, U>;
    }
  });
}

template <Fn kFn, class T>
EDDYFLOW_INLINE void combine(Stored<T>* __restrict sums, const Stored<T>* __restrict terms, int64_t count) {
  // Once unrolled, a loop of selects is no longer vectorised.
#pragma GCC unroll 1
  for (int64_t i = 0; i < count; ++i) {
    sums[i] = formulas::apply<kFn, T>(element<T>(sums, i), element<T>(terms, i), Scalar<T>{}).value;
  }
}

template <Fn kFn, class T>
void reduce_rows(const void* in, int64_t rows, int64_t length, Word identity, void* out) {
  const auto* row = static_cast<const Stored<T>*>(in);
  for (int64_t r = 0; r < rows; ++r, row += length) {
    Stored<T> sums[kReductionLanes];
    for (auto& sum : sums) sum = from_word<T>(identity);
    int64_t i = 0;
    for (; i + kReductionLanes <= length; i += kReductionLanes) combine<kFn, T>(sums, row + i, kReductionLanes);
    combine<kFn, T>(sums, row + i, length - i);
#pragma GCC unroll 4
    for (int half = kReductionLanes / 2; half > 0; half /= 2) combine<kFn, T>(sums, sums + half, half);
    static_cast<Stored<T>*>(out)[r] = sums[0];
  }
}

ReduceFunction find_reduce(Fn fn, DType dtype) {
  return visit_fn<ReduceFunction>({fn, dtype, dtype}, []<Fn kFn, class T, class U>() -> ReduceFunction {
    if constexpr (kFn == Fn::kAdd || kFn == Fn::kMul || kFn == Fn::kMax || kFn == Fn::kMin || kFn == Fn::kAnd ||
                  kFn == Fn::kOr) {
      return reduce_rows<kFn, T>;
    } else {
      return nullptr;
    }
  });
}

template <Fn kFn, class T>
EDDYFLOW_INLINE bool beats(T x, T best) {
  return kFn == Fn::kMax ? best < x : x < best;
}

template <Fn kFn, class T>
void locate_across(const void* in, int32_t first, int64_t rows, int64_t columns, void* best, int32_t* __restrict out) {
  const T* __restrict row = static_cast<const T*>(in);
  T* __restrict tops = static_cast<T*>(best);
  for (int32_t position = first; position < first + rows; ++position, row += columns) {
#pragma GCC unroll 1
    for (int64_t i = 0; i < columns; ++i) {
      const bool wins = beats<kFn>(row[i], tops[i]);
      out[i] = wins ? position : out[i];
      tops[i] = wins ? row[i] : tops[i];
    }
  }
}

/// Finds each row's best value, and then where that first is.
template <Fn kFn, class T>
void locate_along(const void* in, int64_t rows, int64_t length, Word identity, int32_t* out) {
  const hn::ScalableTag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const int64_t whole = length / (4 * lanes) * 4 * lanes;
  const auto better = [](auto x, auto top) { return hn::IfThenElse(kFn == Fn::kMax ? x > top : x < top, x, top); };
  const T* row = static_cast<const T*>(in);
  for (int64_t r = 0; r < rows; ++r, row += length) {
    T top = from_word<T>(identity);
    int32_t where = 0;
    if (whole > 0) {
      auto tops = hn::Set(tag, top);
      for (int64_t i = 0; i < whole; i += 4 * lanes) {
        auto group = hn::Set(tag, top);
#pragma GCC unroll 4
        for (int64_t j = 0; j < 4; ++j) group = better(hn::LoadU(tag, row + i + j * lanes), group);
        tops = better(group, tops);
      }
      T each[hn::MaxLanes(tag)];
      hn::StoreU(tops, tag, each);
      for (const T x : each) top = beats<kFn>(x, top) ? x : top;
      for (intptr_t lane = -1; lane < 0 && top != from_word<T>(identity); where += lane < 0 ? lanes : lane)
        lane = hn::FindFirstTrue(tag, hn::LoadU(tag, row + where) == hn::Set(tag, top));
    }
    for (auto i = static_cast<int32_t>(whole); i < length; ++i) {
      where += (i - where) & -static_cast<int32_t>(beats<kFn>(row[i], top));
      top = beats<kFn>(row[i], top) ? row[i] : top;
    }
    out[r] = where;
  }
}

LocateFunctions find_locate(Fn fn, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(T) -> LocateFunctions {
    if (fn == Fn::kMax) return {locate_along<Fn::kMax, Stored<T>>, locate_across<Fn::kMax, Stored<T>>};
    return {locate_along<Fn::kMin, Stored<T>>, locate_across<Fn::kMin, Stored<T>>};
  });
}

/// A native vector of uint64_t, with the operations that Philox asks for.
struct Counters {
  using Tag = hn::ScalableTag<uint64_t>;
  hn::Vec<Tag> value;

  explicit Counters(hn::Vec<Tag> lanes) : value(lanes) {}
  explicit Counters(uint64_t each) : value(hn::Set(Tag(), each)) {}
  friend Counters operator^(Counters a, Counters b) { return Counters(hn::Xor(a.value, b.value)); }
  friend Counters operator<<(Counters a, int count) { return Counters(hn::ShiftLeftSame(a.value, count)); }
  friend Counters operator>>(Counters a, int count) { return Counters(hn::ShiftRightSame(a.value, count)); }
  friend Counters multiply_low(Counters a, Counters b) {
    const hn::Repartition<uint32_t, Tag> halves;
    return Counters(hn::MulEven(hn::BitCast(halves, a.value), hn::BitCast(halves, b.value)));
  }
};

[[gnu::flatten]] void fill_blocks(const Philox& from, uint64_t stride, int64_t count, void* out) {
  const Counters::Tag tag;
  constexpr int64_t kLanes = hn::MaxLanes(tag);
  const auto [key, stream, block] = from;
  uint64_t first[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) first[i] = block + i * stride;
  auto low = hn::LoadU(tag, first);
  for (int64_t i = 0; i < count; i += kLanes, low = low + hn::Set(tag, kLanes * stride)) {
    const auto high = hn::IfThenElse(low < hn::Set(tag, block), hn::Set(tag, stream + 1), hn::Set(tag, stream));
    const auto [front, back] = philox_block(key, Counters(low), Counters(high));
    hn::StoreInterleaved2(front.value, back.value, tag, static_cast<uint64_t*>(out) + 2 * i);
  }
}

}  // namespace
}  // namespace eddyflow::kernels::HWY_NAMESPACE

const eddyflow::kernels::VectorKernels eddyflow::kernels::EDDYFLOW_KERNELS{
    HWY_NAMESPACE::Pack<float>::kLanes * sizeof(float),
    HWY_NAMESPACE::find_map,
    HWY_NAMESPACE::find_reduce,
    HWY_NAMESPACE::find_locate,
    HWY_NAMESPACE::find_product,
    HWY_NAMESPACE::pack_right,
    HWY_NAMESPACE::pool_lines,
    HWY_NAMESPACE::fill_blocks};
