#pragma once

#include <pmmintrin.h>

#include <cstdint>

namespace eddyflow {

/// While one lives, this thread rounds to nearest, never traps, and flushes denormals as TensorFlow
/// does. The host's own mode comes back afterwards.
class FloatMode {
 public:
  FloatMode() : host_(_mm_getcsr()) {
    _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON | (host_ & _MM_EXCEPT_MASK));
  }
  ~FloatMode() { _mm_setcsr(host_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

  /// Runs the host's own code, such as a signal handler, in the host's mode.
  template <class Code>
  void as_host(const Code& code) const {
    const FloatMode restores;
    _mm_setcsr(host_);
    code();
  }

 private:
  uint32_t host_;
};

}  // namespace eddyflow
