#include "kernels/threads.h"

#include <emmintrin.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/settings.h"

namespace eddyflow::kernels {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(200);
constexpr int kTasksPerThread = 4;

thread_local int thread_limit = 0;

class Pool {
 public:
  explicit Pool(int workers) {
    for (int index = 0; index < workers; ++index) std::thread([this, index] { work(index); }).detach();
  }

  /// False if another thread is using the pool.
  bool run(int tasks, int threads, absl::FunctionRef<void(int)> task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    task_ = &task;
    helpers_.store(threads - 1, std::memory_order_relaxed);
    finished_.store(0, std::memory_order_relaxed);
    unclaimed_.store({0, tasks});
    if (parked_.load() > 0) {
      wakeups_.fetch_add(1);
      wakeups_.notify_all();
    }
    int others = tasks;
    for (int index = 0; (index = claim(/*from_front=*/true)) >= 0; --others) task(index);
    for (int spins = 0; finished_.load(std::memory_order_acquire) < others; ++spins) {
      spins < 4096 ? _mm_pause() : std::this_thread::yield();
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  struct alignas(8) Range {
    int32_t begin;
    int32_t end;
  };

  // The caller works from the front and the workers from the back, so that a core tends to see the
  // same data in every iteration of a loop.
  int claim(bool from_front) {
    Range range = unclaimed_.load();
    while (range.begin < range.end) {
      const Range rest = from_front ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (unclaimed_.compare_exchange_weak(range, rest)) return from_front ? range.begin : rest.end;
    }
    return -1;
  }

  bool has_work_for(int worker) const {
    const Range range = unclaimed_.load();
    return range.begin < range.end && worker < helpers_.load(std::memory_order_relaxed);
  }

  void wait_for_work(int worker) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (int spins = 1; !has_work_for(worker); ++spins) {
      _mm_pause();
      if (spins % 64 != 0 || std::chrono::steady_clock::now() < deadline) continue;
      const uint32_t seen = wakeups_.load();
      parked_.fetch_add(1);
      if (!has_work_for(worker)) wakeups_.wait(seen);
      parked_.fetch_sub(1);
      return;
    }
  }

  [[noreturn]] void work(int worker) {
    const ComputeScope scope(1);
    while (true) {
      wait_for_work(worker);
      // A claimed task keeps its job alive, so `task_` is read only after a claim.
      if (const int index = has_work_for(worker) ? claim(/*from_front=*/false) : -1; index >= 0) {
        (*task_)(index);
        finished_.fetch_add(1, std::memory_order_release);
      }
    }
  }

  alignas(64) std::atomic<Range> unclaimed_{};
  std::atomic<int> helpers_{0};
  const absl::FunctionRef<void(int)>* task_ = nullptr;
  alignas(64) std::atomic<int> finished_{0};
  alignas(64) std::atomic<bool> busy_{false};
  std::atomic<int> parked_{0};
  std::atomic<uint32_t> wakeups_{0};
};

// Never destroyed: the workers run until the process ends. A forked child starts its own.
Pool& pool() {
  static std::atomic<Pool*> instance{nullptr};
  if (Pool* existing = instance.load(std::memory_order_acquire)) return *existing;
  static std::mutex mutex;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { instance.store(nullptr); });
  const std::lock_guard lock(mutex);
  if (instance.load() == nullptr) instance.store(new Pool(settings().threads - 1));
  return *instance.load();
}

}  // namespace

ComputeScope::ComputeScope(int threads) : outer_threads_(thread_limit) {
  if (threads > 0) thread_limit = threads;
}

ComputeScope::~ComputeScope() { thread_limit = outer_threads_; }

int available_threads() { return thread_limit > 0 ? std::min(thread_limit, settings().threads) : settings().threads; }

SmallJobs& small_jobs() {
  thread_local constinit SmallJobs jobs;
  return jobs;
}

void parallel_for(int64_t count, int64_t work, absl::FunctionRef<void(int64_t, int64_t)> body) {
  int threads = count > 1 && work >= kParallelWork ? available_threads() : 1;
  if (threads > 1 && work < kSmallJobWork) {
    small_jobs().work += work;
    if (small_jobs().alone) threads = 1;
  }
  if (threads > 1) {
    auto tasks = static_cast<int>(std::min({count, 2 * work / kParallelWork, int64_t{kTasksPerThread} * threads}));
    if (tasks > threads) tasks -= tasks % threads;
    if (pool().run(tasks, threads, [&](int task) { body(count * task / tasks, count * (task + 1) / tasks); })) return;
  }
  if (count > 0) body(0, count);
}

}  // namespace eddyflow::kernels
