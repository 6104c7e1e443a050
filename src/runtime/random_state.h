#pragma once

#include <atomic>

#include "kernels/philox.h"

namespace eddyflow {

/// One random op's position in its stream.
class RandomState final : public Object {
 public:
  /// Two zero seeds ask for a stream that no other run has.
  RandomState(int64_t seed, int64_t seed2);
  RandomState(const RandomState& other)
      : Object(other), key_(other.key_), stream_(other.stream_), block_(other.block_.load()) {}

  /// Sets aside the blocks for `count` values.
  kernels::Philox reserve(int64_t count) {
    return {key_, stream_, block_.fetch_add(static_cast<uint64_t>(count) * kernels::kBlocksPerValue)};
  }

 private:
  uint64_t key_;
  uint64_t stream_;
  std::atomic<uint64_t> block_{0};
};

}  // namespace eddyflow
