#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <atomic>

namespace eddyflow::engine {

/// Finds out whether a program gains by sharing its small jobs among threads. That depends on how far
/// apart the cores are and on what else they do, and both change. No result depends on it.
class Sharing {
 public:
  /// Runs the program in the way that was faster of late, or now and then in the other.
  void run(absl::FunctionRef<void()> program);

 private:
  /// Runs that had small jobs.
  std::atomic<int64_t> runs_{0};
  /// The time for each unit of their work, shared and not, when each was last tried.
  std::array<std::atomic<double>, 2> costs_{};
};

}  // namespace eddyflow::engine
