#include "kernels/threads.h"

#include <emmintrin.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/settings.h"
#include "kernels/sharing.h"

namespace eddyflow::kernels {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(200);
constexpr int64_t kSpinsBeforeYielding = 4096;
constexpr int64_t kTasksPerThread = 8;
// The same for every job, or rows would change hands.
constexpr int kThreadsForAll = 4;

thread_local int thread_limit = 0;

struct Job {
  void (*call)(const void* closure, int64_t begin, int64_t end);
  int64_t count;
  int32_t tasks;
  /// Whether there are more tasks than threads.
  bool has_more;
  alignas(8) std::array<std::byte, RangeFunction::kMaxBytes> closure;

  void run(int task) const { call(closure.data(), count * task / tasks, count * (task + 1) / tasks); }
};

// A cache line takes over 100 ns between distant cores, so a small job costs what it moves: a job goes to its
// worker in one piece, with its first task, and one word comes back.
struct Mailbox {
  alignas(128) std::atomic<bool> posted{false};
  Job job;
  alignas(128) std::atomic<uint64_t> finished{0};
  /// What `finished` will be. Only callers touch it.
  alignas(128) uint64_t taken = 0;

  /// Either the worker gets the job, or the caller gets it back. A failure too keeps the line here, ready for a
  /// success.
  bool take() {
    bool expected = true;
    return posted.compare_exchange_strong(expected, false, std::memory_order_acquire);
  }
};

class Pool {
 public:
  explicit Pool(int workers) : mailboxes_(workers) {
    for (int index = 0; index < workers; ++index) std::thread([this, index] { work(index); }).detach();
  }

  /// False if another thread is using the pool.
  bool run(const Job& job, int helpers, absl::FunctionRef<void()> waiting) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    if (job.has_more) unclaimed_.store({1, job.tasks - helpers}, std::memory_order_relaxed);
    for (Mailbox& mailbox : std::span(mailboxes_).first(helpers)) {
      mailbox.job = job;
      mailbox.posted.store(true, std::memory_order_release);
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (parked_.load() > 0) {
      wakeups_.fetch_add(1);
      wakeups_.notify_all();
    }
    run_from(job, 0);
    for (int worker = 0; worker < helpers; ++worker) {
      Mailbox& mailbox = mailboxes_[worker];
      const bool is_done = mailbox.finished.load(std::memory_order_relaxed) > mailbox.taken;
      !is_done&& mailbox.take() ? job.run(job.tasks - 1 - worker) : void(++mailbox.taken);
    }
    for (const Mailbox& mailbox : std::span(mailboxes_).first(helpers)) {
      for (int64_t spins = 0; mailbox.finished.load(std::memory_order_acquire) < mailbox.taken; ++spins)
        spins < kSpinsBeforeYielding ? _mm_pause() : (waiting(), std::this_thread::yield());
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
  void run_from(const Job& job, int task) {
    const bool from_front = task == 0;
    job.run(task);
    for (Range range = job.has_more ? unclaimed_.load() : Range{}; range.begin < range.end;) {
      const Range rest = from_front ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (!unclaimed_.compare_exchange_weak(range, rest)) continue;
      job.run(from_front ? range.begin : rest.end);
      range = rest;
    }
  }

  void wait_for_job(Mailbox& mailbox) {
    std::chrono::steady_clock::time_point deadline;
    for (int64_t spins = 1; !mailbox.take(); ++spins) {
      _mm_pause();
      if (spins % 256 != 0) continue;
      const auto now = std::chrono::steady_clock::now();
      if (spins == 256) deadline = now + kSpinTime;
      if (now < deadline) continue;
      const uint32_t seen = wakeups_.load();
      parked_.fetch_add(1);
      if (!mailbox.posted.load()) wakeups_.wait(seen);
      parked_.fetch_sub(1);
      spins = 0;
    }
  }

  [[noreturn]] void work(int worker) {
    const ComputeScope scope(1);
    Mailbox& mailbox = mailboxes_[worker];
    for (uint64_t finished = 1;; ++finished) {
      wait_for_job(mailbox);
      run_from(mailbox.job, mailbox.job.tasks - 1 - worker);
      mailbox.finished.store(finished, std::memory_order_release);
    }
  }

  std::vector<Mailbox> mailboxes_;
  alignas(128) std::atomic<Range> unclaimed_{};
  alignas(128) std::atomic<bool> busy_{false};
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

int threads_for(int64_t work) {
  if (work < kLightWork) return 1;
  const Shared way = work < kSmallJobWork ? Sharing::note(0) : Shared::kWorthwhile;
  const int64_t useful = way == Shared::kNone ? 1 : way == Shared::kAll ? kThreadsForAll : 2 * work / kParallelWork;
  return static_cast<int>(std::clamp<int64_t>(useful, 1, available_threads()));
}

void parallel_for(int64_t count, int64_t work, RangeFunction body, absl::FunctionRef<void()> waiting) {
  if (work >= kLightWork && work < kSmallJobWork) Sharing::note(work);
  if (const auto threads = count > 1 ? static_cast<int>(std::min<int64_t>(threads_for(work), count)) : 1; threads > 1) {
    const int64_t each = work < kSmallJobWork ? 1 : std::min(kTasksPerThread, count / threads);
    Job job{body.call, count, static_cast<int32_t>(each * threads), each > 1};
    std::memcpy(job.closure.data(), body.closure, body.bytes);
    if (pool().run(job, threads - 1, waiting)) return;
  }
  if (count > 0) body.call(body.closure, 0, count);
}

}  // namespace eddyflow::kernels
