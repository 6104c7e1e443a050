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

/// From this much work on, it may gain if the jobs before and after are shared in the same way.
inline constexpr int64_t kLightWork = kParallelWork / 64;

/// How many threads parallel_for would use for a job of this much work, and enough parts.
int threads_for(int64_t work);

/// How many pieces of this size cover `count`.
constexpr int64_t ceil_div(int64_t count, int64_t piece) { return (count + piece - 1) / piece; }

/// A callable of a range, which is copied to each thread that helps: what it holds by value arrives with the job.
class RangeFunction {
 public:
  static constexpr size_t kMaxBytes = 96;
  template <class Body>
  RangeFunction(const Body& body)
      : call([](const void* self, int64_t begin, int64_t end) { (*static_cast<const Body*>(self))(begin, end); }),
        closure(&body),
        bytes(sizeof(Body)) {
    static_assert(std::is_trivially_copyable_v<Body> && sizeof(Body) <= kMaxBytes && alignof(Body) <= 8);
  }

  void (*call)(const void* closure, int64_t begin, int64_t end);
  const void* closure;
  size_t bytes;
};

/// Calls `body` on ranges that cover [0, count), on several threads if `work` is worth it. The
/// caller takes whatever no worker has begun, so a busy core never holds it up for long. If it must
/// wait for one, it calls `waiting` now and then. Neither function may throw.
void parallel_for(int64_t count, int64_t work, RangeFunction body, absl::FunctionRef<void()> waiting = [] {});

}  // namespace eddyflow::kernels
