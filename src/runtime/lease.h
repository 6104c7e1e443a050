#pragma once

#include <chrono>
#include <cstring>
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
  /// The same for elements of the variable's own shape, unless that takes a new buffer.
  static bool try_write(VariableState& variable, const std::byte* elements, size_t bytes) {
    Buffer& buffer = variable.value_.buffer();
    if (buffer.data() == elements) return true;
    if (bytes > kMaxCopiedBytes || buffer.references() > 1) return false;
    bytes == sizeof(float) ? std::memcpy(buffer.data(), elements, sizeof(float))
                           : std::memcpy(buffer.data(), elements, bytes);
    return true;
  }

 private:
  static constexpr size_t kMaxCopiedBytes = 256;

  std::vector<Ref<VariableState>> variables_;
  std::chrono::steady_clock::time_point began_;
};

}  // namespace eddyflow
