#include "engine/sharing.h"

#include <chrono>

#include "base/scoped.h"
#include "kernels/threads.h"

namespace eddyflow::engine {

void Sharing::run(absl::FunctionRef<void()> program) {
  constexpr int64_t kRunsPerTrial = 12;
  // So few small jobs are not worth the trials.
  constexpr int64_t kMinWork = kernels::kSmallJobWork * 4;
  kernels::SmallJobs& jobs = kernels::small_jobs();
  const int64_t runs = runs_.load(std::memory_order_relaxed);
  const bool alone_is_faster = costs_[1] > 0 && costs_[1] < costs_[0];
  const Scoped own(jobs, {.alone = alone_is_faster != (runs % kRunsPerTrial == 3)});
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = runs > 0 ? Clock::now() : Clock::time_point();
  program();
  if (jobs.work < kMinWork) return;
  runs_.store(runs + 1, std::memory_order_relaxed);
  if (runs > 0)
    costs_[jobs.alone ? 1 : 0] = static_cast<double>((Clock::now() - start).count()) / static_cast<double>(jobs.work);
}

}  // namespace eddyflow::engine
