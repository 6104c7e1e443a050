#pragma once

#include <chrono>
#include <vector>

#include "runtime/variable_state.h"

namespace eddyflow {

/// Locks several variables for a stretch of a loop's iterations. Each always has its latest value, so
/// a run may fail at any point. Meanwhile a buffer may be changed in place, as under a Loan.
class Lease {
 public:
  ~Lease() { end(); }
  Lease() = default;
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  explicit operator bool() const { return !variables_.empty(); }
  /// The variables must have values, and be in the order of their addresses.
  void begin(std::span<VariableState* const> variables);
  void end();
  /// How many iterations the next stretch should have, so that nobody waits long for it.
  int64_t next_length(int64_t last) const;

  static const Array& value(const VariableState& variable) { return variable.value_; }
  static void write(VariableState& variable, Array value);
  /// Where a variable keeps its Buffer*.
  static size_t buffer_offset();

 private:
  std::vector<Ref<VariableState>> variables_;
  std::chrono::steady_clock::time_point began_;
};

}  // namespace eddyflow
