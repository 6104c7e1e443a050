#include "runtime/tasks.h"

#include <mutex>
#include <thread>

namespace eddyflow {

void run_tasks(Context& parent, int64_t count, int64_t work, absl::FunctionRef<void(Context&, int64_t, int64_t)> task) {
  struct Abandoned {};
  std::mutex mutex;
  std::exception_ptr error;
  // Ranges from here on need not finish.
  std::atomic<int64_t> failed_at = count;
  const auto guarded = [&](int64_t position, absl::FunctionRef<void()> action) {
    try {
      action();
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (position >= failed_at) return;
      failed_at = position;
      error = std::current_exception();
    }
  };
  const auto poll = [&, caller = std::this_thread::get_id()] {
    if (std::this_thread::get_id() == caller && failed_at >= 0)
      guarded(-1, [&] { parent.spend_in_library(Context::kWorkBetweenPolls); });
  };
  const auto run = [&](int64_t begin, int64_t end) {
    const auto check = [&] {
      poll();
      if (failed_at < begin) throw Abandoned();
    };
    guarded(begin, [&] {
      check();
      const RunOptions options{.interrupt = check};
      Context context({}, options);
      task(context, begin, end);
    });
  };
  kernels::parallel_for(count, work, run, poll);
  if (error) std::rethrow_exception(error);
}

}  // namespace eddyflow
