#pragma once

#include <cstdint>

#include "tensor/array.h"

namespace eddyflow::kernels {

/// A position in a Philox-4x32-10 stream, laid out as TensorFlow lays out its two seeds.
struct Philox {
  uint64_t key;
  uint64_t stream;
  uint64_t block;
};

/// Each fills `out` with the values that TensorFlow draws from the same position.
void fill_uniform(Philox from, const ArrayView& out);
void fill_uniform_integers(Philox from, int64_t low, int64_t high, const ArrayView& out);
void fill_normal(Philox from, const ArrayView& out);
void fill_truncated_normal(Philox from, const ArrayView& out);

/// The blocks that a call sets aside for each value that it makes.
inline constexpr uint64_t kBlocksPerValue = 256;

}  // namespace eddyflow::kernels
