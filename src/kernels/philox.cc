#include "kernels/philox.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/threads.h"

namespace eddyflow::kernels {
namespace {

using Block = std::array<uint32_t, 4>;

/// The values that one block gives.
template <class T>
using Group = std::array<T, sizeof(Block) / sizeof(T)>;

template <class T>
Group<T> uniforms(const Block& words) {
  Group<T> group;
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
      std::copy_n(group.begin(), std::min(kSize, count - index * kSize), values.begin() + index * kSize);
    }
  });
}

template <class Visitor>
void visit_floats(const ArrayView& out, Visitor visitor) {
  out.dtype == float32 ? visitor(float{}) : visitor(double{});
}

}  // namespace

Block Philox::generate(uint64_t offset) const {
  const uint64_t low = block + offset;
  Block x{static_cast<uint32_t>(low), static_cast<uint32_t>(low >> 32), static_cast<uint32_t>(stream),
          static_cast<uint32_t>(stream >> 32)};
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round, key0 += 0x9e3779b9U, key1 += 0xbb67ae85U) {
    const uint64_t first = uint64_t{0xd2511f53U} * x[0];
    const uint64_t second = uint64_t{0xcd9e8d57U} * x[2];
    x = {static_cast<uint32_t>(second >> 32) ^ x[1] ^ key0, static_cast<uint32_t>(second),
         static_cast<uint32_t>(first >> 32) ^ x[3] ^ key1, static_cast<uint32_t>(first)};
  }
  return x;
}

void fill_uniform(Philox from, const ArrayView& out) {
  visit_floats(
      out, [&]<class T>(T) { fill_groups<T>(out, [&](int64_t index) { return uniforms<T>(from.generate(index)); }); });
}

void fill_uniform_integers(Philox from, int64_t low, int64_t high, const ArrayView& out) {
  const auto fill = [&]<class T>(T) {
    const auto range = static_cast<T>(static_cast<T>(high) - static_cast<T>(low));
    fill_groups<T>(out, [&](int64_t index) {
      auto group = std::bit_cast<Group<T>>(from.generate(index));
      for (T& value : group) value = static_cast<T>(low) + value % range;
      return group;
    });
  };
  out.dtype == int32 ? fill(uint32_t{}) : fill(uint64_t{});
}

void fill_normal(Philox from, const ArrayView& out) {
  visit_floats(
      out, [&]<class T>(T) { fill_groups<T>(out, [&](int64_t index) { return normals<T>(from.generate(index)); }); });
}

void fill_truncated_normal(Philox from, const ArrayView& out) {
  visit_floats(out, [&]<class T>(T) {
    fill_groups<T>(out, [&](int64_t index) {
      Group<T> group;
      size_t kept = 0;
      for (uint64_t offset = index * kBlocksPerValue * group.size() / 4; kept < group.size(); ++offset) {
        for (const T value : normals<T>(from.generate(offset))) {
          if (std::abs(value) < 2 && kept < group.size()) group[kept++] = value;
        }
      }
      return group;
    });
  });
}

}  // namespace eddyflow::kernels
