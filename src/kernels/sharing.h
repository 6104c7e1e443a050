#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>

namespace eddyflow::kernels {

/// Which small jobs threads share.
enum class Shared : uint8_t {
  kWorthwhile,  // those that outweigh moving their data between cores
  kAll,         // even light ones, so that each core keeps its rows from one kernel to the next
  kNone,
};

/// Finds out which is fastest for one program. That depends on how far apart the cores are and on what else they do,
/// and both change, so it keeps timing the best, and now and then tries another. No result depends on it.
class Sharing {
 public:
  void run(absl::FunctionRef<void()> program);
  /// Forgets what it has measured, since the program has changed.
  void restart();

  /// Has the program that this thread runs take stock, as it does at its end.
  static void lap();
  /// Counts a small job of that program, and says how to treat it.
  static Shared note(int64_t work);

 private:
  static constexpr size_t kWays = 3;
  struct Stint;
  /// Notes one stint, and gives the way for the next.
  Shared next(Shared way, std::chrono::nanoseconds time, int64_t work);

  static thread_local Stint* current;

  std::atomic<Shared> way_{Shared::kWorthwhile};
  /// Whether any stint has had enough small jobs to be worth timing.
  std::atomic<bool> matters_{false};
  std::mutex mutex_;
  Shared best_ = Shared::kWorthwhile;
  bool retrying_ = false;
  /// The time for each unit of work, in the last two stints in the best way. 0 if there was none.
  std::array<double, 2> costs_{};
  /// How many stints from now each way is tried again.
  std::array<double, kWays> waits_{};
};

}  // namespace eddyflow::kernels
