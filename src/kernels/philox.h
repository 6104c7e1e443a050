#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace eddyflow::kernels {

/// The whole product of the low halves.
[[gnu::always_inline]] inline uint64_t multiply_low(uint64_t a, uint64_t b) {
  return uint64_t{static_cast<uint32_t>(a)} * static_cast<uint32_t>(b);
}

/// The two halves of the block for a counter. `Lanes` is uint64_t or a vector of them. While the
/// rounds go on, only the low half of each lane means anything.
template <class Lanes>
[[gnu::always_inline]] inline std::array<Lanes, 2> philox_block(uint64_t key, Lanes low, Lanes high) {
  std::array<Lanes, 4> x{low, low >> 32, high, high >> 32};
#pragma GCC unroll 10
  for (uint64_t round = 0; round < 10; ++round) {
    const Lanes first = multiply_low(x[0], Lanes(0xd2511f53));
    const Lanes second = multiply_low(x[2], Lanes(0xcd9e8d57));
    x = {(second >> 32) ^ (x[1] ^ Lanes(key + round * 0x9e3779b9)), second,
         (first >> 32) ^ (x[3] ^ Lanes((key >> 32) + round * 0xbb67ae85)), first};
  }
  return {(x[0] << 32 >> 32) ^ (x[1] << 32), (x[2] << 32 >> 32) ^ (x[3] << 32)};
}

/// A position in a Philox-4x32-10 stream, laid out as TensorFlow lays out its two seeds. `stream`
/// and `block` are the high and the low half of the counter.
struct Philox {
  using Block = std::array<uint32_t, 4>;

  uint64_t key;
  uint64_t stream;
  uint64_t block;

  /// Where a stateless op starts.
  static Philox from_seeds(uint64_t first, uint64_t second) {
    const auto mixed = std::bit_cast<std::array<uint64_t, 2>>(Philox{0x02461e293ec8f720, second, first}.words());
    return {mixed[0], mixed[1], 0};
  }

  Philox operator+(uint64_t blocks) const { return {key, stream + (block + blocks < block ? 1 : 0), block + blocks}; }

  Block words() const { return std::bit_cast<Block>(philox_block(key, block, stream)); }
};

/// The blocks that a call sets aside for each value that it makes.
inline constexpr uint64_t kBlocksPerValue = 256;

/// The values that one block gives.
template <class T>
using Group = std::array<T, sizeof(Philox::Block) / sizeof(T)>;

template <class T>
[[gnu::always_inline]] inline Group<T> uniforms(const Philox::Block& words) {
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
Group<T> normals(const Philox::Block& words) {
  Group<T> group = uniforms<T>(words);
  for (size_t i = 0; i < group.size(); i += 2) {
    const T radius = std::sqrt(-2 * std::log(std::max(group[i], static_cast<T>(1e-7))));
    const auto angle = static_cast<T>(2 * std::numbers::pi * group[i + 1]);
    group[i] = radius * std::sin(angle);
    group[i + 1] = radius * std::cos(angle);
  }
  return group;
}

}  // namespace eddyflow::kernels
