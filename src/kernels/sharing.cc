#include "kernels/sharing.h"

#include <algorithm>
#include <chrono>

#include "base/scoped.h"
#include "kernels/threads.h"

namespace eddyflow::kernels {
namespace {

using Clock = std::chrono::steady_clock;

// So few small jobs are not worth the trials.
constexpr int64_t kMinWork = 16 * kParallelWork;
// A way waits this many stints for its next trial, and longer the more it lost by, so trials cost a few percent.
constexpr double kMinWait = 8;
constexpr double kWaitPerLoss = 40;
// A trial this short may have lost only by waking the workers, so it gets a second stint.
constexpr auto kShortStint = std::chrono::milliseconds(2);

}  // namespace

/// A stretch of one run, in one way.
struct Sharing::Stint {
  Sharing& sharing;
  Shared way;
  Clock::time_point start;
  int64_t work = 0;
};

thread_local constinit Sharing::Stint* Sharing::current = nullptr;

void Sharing::run(absl::FunctionRef<void()> program) {
  Stint stint{*this, way_.load(std::memory_order_relaxed),
              matters_.load(std::memory_order_relaxed) ? Clock::now() : Clock::time_point()};
  const Scoped own(current, &stint);
  program();
  lap();
}

void Sharing::restart() {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) waits_ = {};
}

void Sharing::lap() {
  if (current == nullptr || current->work < kMinWork) return;
  Stint& stint = *current;
  const Clock::time_point now = Clock::now();
  if (stint.sharing.matters_.exchange(true, std::memory_order_relaxed) && stint.start != Clock::time_point())
    stint.way = stint.sharing.next(stint.way, now - stint.start, stint.work);
  stint.start = now;
  stint.work = 0;
}

Shared Sharing::note(int64_t work) {
  if (current == nullptr) return Shared::kWorthwhile;
  current->work += work;
  return current->way;
}

Shared Sharing::next(Shared way, std::chrono::nanoseconds time, int64_t work) {
  // A forked child may find it locked for good.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return way;
  const double cost = static_cast<double>(time.count()) / static_cast<double>(work);
  retrying_ = !retrying_ && best_ == Shared::kNone && way != best_ && time < kShortStint;
  if (retrying_) return way;
  if (way == best_ || costs_[0] == 0) {
    costs_ = {cost, costs_[0] == 0 ? cost : costs_[0]};
    best_ = way;
    for (double& wait : waits_) --wait;
  } else {
    const double usual = std::ranges::min(costs_);
    const Shared loser = cost < usual ? std::exchange(best_, way) : way;
    waits_[static_cast<size_t>(loser)] = kMinWait + kWaitPerLoss * (std::max(cost, usual) / std::min(cost, usual) - 1);
    if (best_ == way) costs_ = {cost, cost};
  }
  Shared chosen = best_;
  for (size_t other = kWays; way == best_ && other-- > 0;) {
    if (waits_[other] <= 0 && static_cast<Shared>(other) != best_) chosen = static_cast<Shared>(other);
  }
  way_.store(chosen, std::memory_order_relaxed);
  return chosen;
}

}  // namespace eddyflow::kernels
