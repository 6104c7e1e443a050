#pragma once

#include <eddyflow/tensor.h>

namespace eddyflow::ops {

/// The handle of a new random stream, for a random op's last input. An op without that input has
/// a stream of its own in each session or function, from its attributes `seed` and `seed2`.
Tensor make_random_stream(int64_t seed, int64_t seed2);
/// Takes such a stream back to its start.
void restart_random_stream(const Tensor& stream);

}  // namespace eddyflow::ops
