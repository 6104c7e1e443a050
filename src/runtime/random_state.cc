#include "runtime/random_state.h"

#include <random>

namespace eddyflow {

RandomState::RandomState(int64_t seed, int64_t seed2) : seeds_(seed, seed2), key_(seed), stream_(seed2) {
  if (seed != 0 || seed2 != 0) return;
  thread_local std::random_device entropy;
  std::uniform_int_distribution<uint64_t> bits;
  key_ = bits(entropy);
  stream_ = bits(entropy);
}

}  // namespace eddyflow
