#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

#include "tensor/float_mode.h"

namespace eddyflow::kernels {

/// While one lives, this thread is in Eddyflow's floating-point mode, and uses at most `threads`
/// threads (0 for all).
class ComputeScope : public FloatMode {
 public:
  explicit ComputeScope(int threads = 0);
  ~ComputeScope();
  ComputeScope(const ComputeScope&) = delete;
  ComputeScope& operator=(const ComputeScope&) = delete;

 private:
  int outer_threads_;
};

/// How many threads parallel_for may use here.
int available_threads();

/// Below about this many simple operations, a second thread costs more than it gives.
inline constexpr int64_t kParallelWork = int64_t{1} << 16;

/// A loop that only streams through memory gains less, since its data must change cores. Its work
/// counts for this many times less.
inline constexpr int64_t kStreamingDiscount = 4;

/// Below this much work, a second thread gains only if it is near and free.
inline constexpr int64_t kSmallJobWork = 32 * kParallelWork;

/// What this thread does with such jobs, and how much work they have been.
struct SmallJobs {
  bool alone = false;
  int64_t work = 0;
};
SmallJobs& small_jobs();

/// How many pieces of this size cover `count`.
constexpr int64_t ceil_div(int64_t count, int64_t piece) { return (count + piece - 1) / piece; }

/// Calls `body` on ranges that cover [0, count), on several threads if `work` is worth it. The
/// caller takes whatever no worker has claimed, so a busy core never holds it up for long.
/// `body` must not throw.
void parallel_for(int64_t count, int64_t work, absl::FunctionRef<void(int64_t, int64_t)> body);

}  // namespace eddyflow::kernels
