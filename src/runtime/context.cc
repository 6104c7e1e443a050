#include "runtime/context.h"

#include "kernels/sharing.h"

namespace eddyflow {

void Context::poll() {
  // An interrupt may have to wait for Python's lock, so short runs never take one.
  constexpr auto kInterval = std::chrono::milliseconds(20);
  if (loan || lease) return;
  next_poll_ = work_ + kWorkBetweenPolls;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_interrupt_) return;
  const bool first = next_interrupt_.time_since_epoch().count() == 0;
  if (!first && options_.interrupt) scope_.as_host(options_.interrupt);
  if (!first) kernels::Sharing::lap();
  next_interrupt_ = std::chrono::steady_clock::now() + kInterval;
}

}  // namespace eddyflow
