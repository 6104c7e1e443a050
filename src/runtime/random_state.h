#pragma once

#include <atomic>

#include "kernels/philox.h"
#include "tensor/object.h"

namespace eddyflow {

/// One random op's position in its stream.
class RandomState final : public Object {
 public:
  /// Two zero seeds ask for a stream that no other run has.
  RandomState(int64_t seed, int64_t seed2);
  RandomState(const RandomState& other)
      : Object(other), seeds_(other.seeds_), key_(other.key_), stream_(other.stream_), block_(other.block_.load()) {}

  /// Sets aside this many blocks, and gives the first.
  kernels::Philox reserve(uint64_t blocks) { return {key_, stream_, block_.fetch_add(blocks)}; }
  std::pair<int64_t, int64_t> seeds() const { return seeds_; }
  void restart() { block_ = 0; }

 private:
  std::pair<int64_t, int64_t> seeds_;
  uint64_t key_;
  uint64_t stream_;
  std::atomic<uint64_t> block_{0};
};

}  // namespace eddyflow
