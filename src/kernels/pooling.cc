#include "kernels/pooling.h"

#include <algorithm>
#include <cstring>

#include "kernels/threads.h"
#include "kernels/vector_kernels.h"

namespace eddyflow::kernels {

void pool(const Pooling& pooling) {
  const Pooling& p = pooling;
  const bool backward = Pooling::is_backward(p.kind);
  const int64_t pixels = p.batch * p.down.input * p.across.input;
  if (p.down.output == 0 || p.across.output == 0) {
    if (backward) std::memset(p.to, 0, pixels * p.channels * size_of(p.dtype));
    return;
  }
  // Lines that add to the same row of an image stay on one thread, in order.
  const int64_t lines = backward && p.down.taps > p.down.stride ? p.down.output : 1;
  const int64_t work = pixels * std::max(p.channels, kStreamingDiscount) / kStreamingDiscount * 2;
  parallel_for(p.batch * p.down.output / lines, work,
               [&](int64_t begin, int64_t end) { vector_kernels().pool(p, begin * lines, end * lines); });
}

}  // namespace eddyflow::kernels
