#pragma once

#include <chrono>

#include "kernels/threads.h"
#include "runtime/lease.h"

namespace eddyflow {

class Journal;

struct RunOptions {
  /// At most this many threads compute; 0 leaves it to the settings.
  int threads = 0;
  /// Called every few milliseconds of a long run. It stops the run by throwing.
  std::function<void()> interrupt;
  /// Where to note what the host's functions do, or null.
  Journal* journal = nullptr;
};

/// The state of one run of a program, in either tier.
class Context {
 public:
  Context(Arrays inputs, const RunOptions& options)
      : arguments(std::move(inputs)), options_(options), scope_(options.threads) {}

  /// Counts simple operations, as a clock that costs nothing to read, and polls now and then.
  void spend(int64_t operations) {
    work_ += operations;
    if (work_ >= next_poll_) poll();
  }
  /// The same for work that compiling would not speed up, which `work` leaves out.
  void spend_in_library(int64_t operations) {
    next_poll_ -= operations;
    spend(0);
  }
  int64_t work() const { return work_; }
  Journal* journal() const { return options_.journal; }
  void as_host(absl::FunctionRef<void()> code) const { scope_.as_host(code); }

  Arrays arguments;
  Arrays results;
  /// Held from the read to the write of one update, and dropped if the run fails between them.
  VariableState::Loan loan;
  Lease lease;

  static constexpr int64_t kWorkBetweenPolls = int64_t{1} << 20;

 private:
  void poll();

  const RunOptions& options_;
  kernels::ComputeScope scope_;
  int64_t work_ = 0;
  int64_t next_poll_ = kWorkBetweenPolls;
  std::chrono::steady_clock::time_point next_interrupt_;
};

}  // namespace eddyflow
