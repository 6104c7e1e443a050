#include "kernels/philox.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/threads.h"

namespace eddyflow::kernels {
namespace {

using Block = std::array<uint32_t, 4>;

[[gnu::always_inline]] inline Block generate(const Philox& from, uint64_t offset) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  Block x{low(from.block + offset), high(from.block + offset), low(from.stream), high(from.stream)};
#pragma GCC unroll 10
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xd2511f53U} * x[0];
    const uint64_t second = uint64_t{0xcd9e8d57U} * x[2];
    x = {high(second) ^ x[1] ^ (low(from.key) + round * 0x9e3779b9U), low(second),
         high(first) ^ x[3] ^ (high(from.key) + round * 0xbb67ae85U), low(first)};
  }
  return x;
}

/// The values that one block gives.
template <class T>
using Group = std::array<T, sizeof(Block) / sizeof(T)>;

template <class T>
[[gnu::always_inline]] inline Group<T> uniforms(const Block& words) {
  Group<T> group;
#pragma GCC unroll 4
  for (size_t i = 0; i < group.size(); ++i) {
    if constexpr (sizeof(T) == 4) {
      group[i] = std::bit_cast<float>(0x3f800000U | (words[i] & 0x7fffffU)) - 1;
    } else {
      group[i] = std::bit_cast<double>(uint64_t{0x3ff00000U | (words[2 * i] & 0xfffffU)} << 32 | words[2 * i + 1]) - 1;
    }
  }
  return group;
}

template <class T>
Group<T> normals(const Block& words) {
  Group<T> group = uniforms<T>(words);
  for (size_t i = 0; i < group.size(); i += 2) {
    const T radius = std::sqrt(-2 * std::log(std::max(group[i], static_cast<T>(1e-7))));
    const auto angle = static_cast<T>(2 * std::numbers::pi * group[i + 1]);
    group[i] = radius * std::sin(angle);
    group[i + 1] = radius * std::cos(angle);
  }
  return group;
}

/// Fills `out` with `draw(0)`, `draw(1)`, and so on.
template <class T, class Draw>
void fill_groups(const ArrayView& out, Draw draw) {
  constexpr int64_t kSize = std::tuple_size_v<Group<T>>;
  constexpr int64_t kWorkPerValue = 32;
  const std::span<T> values = out.elements<T>();
  const int64_t count = std::ssize(values);
  parallel_for((count + kSize - 1) / kSize, count * kWorkPerValue, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const Group<T> group = draw(index);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kSize; ++i) {
        if (index * kSize + i < count) values[index * kSize + i] = group[i];
      }
    }
  });
}

template <class Visitor>
void visit_floats(const ArrayView& out, Visitor visitor) {
  out.dtype == float32 ? visitor(float{}) : visitor(double{});
}

}  // namespace

void fill_uniform(Philox from, const ArrayView& out) {
  visit_floats(
      out, [&]<class T>(T) { fill_groups<T>(out, [&](int64_t index) { return uniforms<T>(generate(from, index)); }); });
}

void fill_uniform_integers(Philox from, int64_t low, int64_t high, const ArrayView& out) {
  const auto fill = [&]<class T>(T) {
    const auto range = static_cast<T>(static_cast<T>(high) - static_cast<T>(low));
    fill_groups<T>(out, [&](int64_t index) {
      auto group = std::bit_cast<Group<T>>(generate(from, index));
      for (T& value : group) value = static_cast<T>(low) + value % range;
      return group;
    });
  };
  out.dtype == int32 ? fill(uint32_t{}) : fill(uint64_t{});
}

void fill_normal(Philox from, const ArrayView& out) {
  visit_floats(
      out, [&]<class T>(T) { fill_groups<T>(out, [&](int64_t index) { return normals<T>(generate(from, index)); }); });
}

void fill_truncated_normal(Philox from, const ArrayView& out) {
  visit_floats(out, [&]<class T>(T) {
    fill_groups<T>(out, [&](int64_t index) {
      Group<T> group;
      size_t kept = 0;
      for (uint64_t offset = index * kBlocksPerValue * group.size() / 4; kept < group.size(); ++offset) {
        for (const T value : normals<T>(generate(from, offset))) {
          if (std::abs(value) < 2 && kept < group.size()) group[kept++] = value;
        }
      }
      return group;
    });
  });
}

}  // namespace eddyflow::kernels
