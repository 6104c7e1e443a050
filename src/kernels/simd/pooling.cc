#include "kernels/pooling.h"

#include <algorithm>
#include <limits>

#include "kernels/simd/pack.h"

namespace eddyflow::kernels::HWY_NAMESPACE {
namespace {

using Kind = Pooling::Kind;

/// The part of an axis that one window covers.
struct Span {
  int64_t begin, end;

  Span(const WindowAxis& axis, int64_t position)
      : begin(std::max<int64_t>(position * axis.stride - axis.pad_before, 0)),
        end(std::min(position * axis.stride - axis.pad_before + axis.taps, axis.input)) {}
};

/// One window, for as many channels as kVectors vectors of `Tag` hold.
template <Kind kKind, int kVectors, class Tag, class T = hn::TFromD<Tag>>
void pool_window(const T* images, const T* from, T* to, int64_t corner, int64_t pixel, int64_t height, int64_t width,
                 int64_t row_stride, int64_t channels) {
  const Tag tag;
  const auto for_each_vector = [&](int64_t at, auto visit) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) visit(i, at + i * static_cast<int64_t>(hn::MaxLanes(tag)));
  };
  const auto for_each_tap = [&](auto visit) {
    for (int64_t row = 0; row < height; ++row) {
      for (int64_t column = 0; column < width; ++column)
        for_each_vector(corner + row * row_stride + column * channels, visit);
    }
  };
  const auto load = [&](const T* data, int64_t at) { return hn::LoadU(tag, data + at); };
  const auto lowest = hn::Set(tag, std::numeric_limits<T>::lowest());
  const auto count = hn::Set(tag, static_cast<T>(height * width));
  hn::Vec<Tag> best[kVectors];
  hn::Vec<Tag> value[kVectors];
  for (auto& each : best) each = lowest;
  const auto find_best = [&](const T* data) {
    for_each_tap(
        [&](int i, int64_t at) { best[i] = hn::IfThenElse(best[i] < load(data, at), load(data, at), best[i]); });
  };
  if constexpr (kKind == Kind::kMax) {
    find_best(from);
    for_each_vector(pixel, [&](int i, int64_t at) { hn::StoreU(best[i], tag, to + at); });
  } else if constexpr (kKind == Kind::kPick) {
    for_each_vector(corner, [&](int i, int64_t at) { value[i] = load(from, at); });
    for_each_tap([&](int i, int64_t at) {
      const auto wins = best[i] < load(images, at);
      best[i] = hn::IfThenElse(wins, load(images, at), best[i]);
      value[i] = hn::IfThenElse(wins, load(from, at), value[i]);
    });
    for_each_vector(pixel, [&](int i, int64_t at) { hn::StoreU(value[i], tag, to + at); });
  } else if constexpr (kKind == Kind::kUnpick) {
    find_best(images);
    for_each_vector(pixel, [&](int i, int64_t at) { value[i] = load(from, at); });
    for_each_tap([&](int i, int64_t at) {
      // If nothing has won, the first tap takes it all.
      const auto wins = hn::Or(best[i] == lowest, load(images, at) == best[i]);
      hn::StoreU(load(to, at) + hn::IfThenElseZero(wins, value[i]), tag, to + at);
      value[i] = hn::IfThenZeroElse(wins, value[i]);
    });
  } else if constexpr (kKind == Kind::kAverage) {
    for (auto& sum : value) sum = hn::Zero(tag);
    for_each_tap([&](int i, int64_t at) { value[i] = value[i] + load(from, at); });
    for_each_vector(pixel, [&](int i, int64_t at) { hn::StoreU(value[i] / count, tag, to + at); });
  } else {
    for_each_vector(pixel, [&](int i, int64_t at) { value[i] = load(from, at) / count; });
    for_each_tap([&](int i, int64_t at) { hn::StoreU(load(to, at) + value[i], tag, to + at); });
  }
}

template <Kind kKind, class T>
[[gnu::flatten]] void pool_line(const Pooling& pooling, int64_t line) {
  const Pooling p = pooling;
  const auto* images = reinterpret_cast<const T*>(p.images);
  const auto* from = reinterpret_cast<const T*>(p.from);
  auto* to = reinterpret_cast<T*>(p.to);
  const int64_t position = line % p.down.output;
  const int64_t top = line / p.down.output * p.down.input;
  const int64_t row_stride = p.across.input * p.channels;
  const Span rows(p.down, position);
  if constexpr (Pooling::is_backward(kKind)) {
    // Each line clears the rows that no earlier one reached, so they are in the cache when it adds to them.
    const int64_t first = position == 0 ? 0 : Span(p.down, position - 1).end;
    const int64_t last = position == p.down.output - 1 ? p.down.input : rows.end;
    std::memset(to + (top + first) * row_stride, 0, (last - first) * row_stride * sizeof(T));
  }
  for (int64_t i = 0; i < p.across.output; ++i) {
    const Span columns(p.across, i);
    const int64_t corner = (top + rows.begin) * row_stride + columns.begin * p.channels;
    const int64_t pixel = (line * p.across.output + i) * p.channels;
    int64_t channel = 0;
    const auto cover = [&]<int kVectors, class Tag>(std::integral_constant<int, kVectors>, Tag tag) {
      for (const int64_t lanes = kVectors * hn::MaxLanes(tag); channel + lanes <= p.channels; channel += lanes) {
        pool_window<kKind, kVectors, Tag>(images, from, to, corner + channel, pixel + channel, rows.end - rows.begin,
                                          columns.end - columns.begin, row_stride, p.channels);
      }
    };
    constexpr std::integral_constant<int, 1> kOne;
    cover(std::integral_constant<int, 4>(), hn::ScalableTag<T>());
    cover(kOne, hn::ScalableTag<T>());
    cover(kOne, hn::Full128<T>());
    cover(kOne, hn::CappedTag<T, 1>());
  }
}

template <class T>
void pool_line(const Pooling& p, int64_t line) {
  switch (p.kind) {
    case Kind::kPick: return pool_line<Kind::kPick, T>(p, line);
    case Kind::kUnpick: return pool_line<Kind::kUnpick, T>(p, line);
    case Kind::kMax: return pool_line<Kind::kMax, T>(p, line);
    case Kind::kAverage: return pool_line<Kind::kAverage, T>(p, line);
    case Kind::kSpread: return pool_line<Kind::kSpread, T>(p, line);
  }
}

}  // namespace

void pool_lines(const Pooling& pooling, int64_t begin, int64_t end) {
  for (int64_t line = begin; line < end; ++line)
    pooling.dtype == float32 ? pool_line<float>(pooling, line) : pool_line<double>(pooling, line);
}

}  // namespace eddyflow::kernels::HWY_NAMESPACE
