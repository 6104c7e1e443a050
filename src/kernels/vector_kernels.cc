// Compiled once for each instruction set, with EDDYFLOW_KERNELS naming the table that it defines.

#include "kernels/vector_kernels.h"

#include <hwy/highway.h>

#include "kernels/philox.h"
#include "kernels/product_tile.h"
#include "tensor/scalar.h"

namespace eddyflow::kernels {
namespace {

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

/// Computes a product tile. With kRagged, only the lanes of `tail` exist in its last vector.
template <class T, int kRows, int kVectors, bool kRagged>
struct NativeTile {
  using P = Pack<T>;
  const ProductBlock block;
  const T* a;
  const T* b;
  T* out;
  typename P::Mask tail;
  P sums[kRows][kVectors];

  template <class Body>
  void for_each_output(Body body) const {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector) body(row, vector);
    }
  }
  template <class Body>
  void for_each_depth(Body body) const {
#pragma GCC unroll 2
    for (int64_t k = 0; k < block.depth; ++k) body(k);
  }

  P load(const T* row, int vector) const {
    const T* from = row + vector * P::kLanes;
    return kRagged && vector == kVectors - 1 ? P::load(from, tail) : P::load(from);
  }
  P sum(int row, int vector) const { return sums[row][vector]; }
  void set_sum(int row, int vector, P value) { sums[row][vector] = value; }
  P start(int row, int vector) const { return block.resume ? load(out + row * block.out_stride, vector) : P::splat(0); }
  P left(int row, int64_t k, int /*vector*/) const {
    return P::splat(a[row * block.a_row_stride + k * block.a_depth_stride]);
  }
  P right(int64_t k, int vector) const { return load(b + k * block.b_stride, vector); }
  void store(int row, int vector, P value) const {
    T* to = out + row * block.out_stride + vector * P::kLanes;
    kRagged&& vector == kVectors - 1 ? value.store(to, tail) : value.store(to);
  }
};

template <class T, int kRows, int kVectors, bool kRagged>
[[gnu::flatten, gnu::noinline]] void run_tile(const ProductBlock& block, int64_t row, int64_t column) {
  NativeTile<T, kRows, kVectors, kRagged> tile{block,
                                               static_cast<const T*>(block.a) + row * block.a_row_stride,
                                               static_cast<const T*>(block.b) + column,
                                               static_cast<T*>(block.out) + row * block.out_stride + column,
                                               Pack<T>::first(block.columns % Pack<T>::kLanes),
                                               {}};
  product_tile(tile);
}

/// Covers kRows rows from `column` on, with the widest tiles that fit.
template <class T, int kRows, int kVectors = tile_vectors(kRows)>
void run_tile_row(const ProductBlock& block, int64_t row, int64_t column = 0) {
  constexpr int64_t kWidth = kVectors * Pack<T>::kLanes;
  for (; column + kWidth <= block.columns; column += kWidth) run_tile<T, kRows, kVectors, false>(block, row, column);
  if (block.columns - column > kWidth - Pack<T>::kLanes) {
    run_tile<T, kRows, kVectors, true>(block, row, column);
  } else if constexpr (kVectors > 1) {
    run_tile_row<T, kRows, kVectors / 2>(block, row, column);
  }
}

template <class T, int kRows = kTileRows>
void run_tile_rows(const ProductBlock& block, int64_t row = 0) {
  for (; row + kRows <= block.rows; row += kRows) run_tile_row<T, kRows>(block, row);
  if constexpr (kRows > 1) run_tile_rows<T, kRows - 1>(block, row);
}

ProductFunction find_product(DType dtype) {
  if (dtype == float32) return [](const ProductBlock& block) { run_tile_rows<float>(block); };
  return [](const ProductBlock& block) { run_tile_rows<double>(block); };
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

const VectorKernels EDDYFLOW_KERNELS{Pack<float>::kLanes * sizeof(float), find_map, find_reduce, find_product,
                                     fill_blocks};

}  // namespace eddyflow::kernels
