#include "runtime/lease.h"

#include <thread>

namespace eddyflow {

void Lease::begin(std::span<VariableState* const> variables) {
  variables_.reserve(variables.size());
  for (VariableState* variable : variables) {
    // A mutex is not fair, and this thread may have had it a moment ago.
    while (variable->waiting_.load(std::memory_order_relaxed) > 0) std::this_thread::yield();
    variable->lock().release();
    variables_.push_back(Ref<VariableState>::share(variable));
    variable->value_.buffer().set_lent(true);
  }
  began_ = std::chrono::steady_clock::now();
}

void Lease::end() {
  for (const Ref<VariableState>& variable : variables_) {
    variable->value_.buffer().set_lent(false);
    variable->mutex_.unlock();
  }
  variables_.clear();
}

int64_t Lease::next_length(int64_t last) const {
  constexpr auto kStretch = std::chrono::microseconds(100);
  return std::chrono::steady_clock::now() - began_ < kStretch ? 2 * last : (last + 1) / 2;
}

size_t Lease::buffer_offset() {
  const VariableState sample("");
  return reinterpret_cast<size_t>(&sample.value_.storage()) - reinterpret_cast<size_t>(&sample);
}

void Lease::write(VariableState& variable, Array value) {
  variable.value_.buffer().set_lent(false);
  variable.value_ = std::move(value);
  variable.value_.buffer().set_lent(true);
}

}  // namespace eddyflow
