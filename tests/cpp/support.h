#pragma once

#include <eddyflow/eddyflow.h>
#include <gtest/gtest.h>

#include "base/scoped.h"
#include "base/settings.h"

namespace eddyflow {

/// A test that runs in the interpreter, and compiled.
class InEachTier : public testing::TestWithParam<JitMode> {
  Scoped<JitMode> mode_{settings().jit, GetParam()};
};

#define EDDYFLOW_IN_EACH_TIER(suite) \
  INSTANTIATE_TEST_SUITE_P(Tiers, suite, testing::Values(JitMode::kOff, JitMode::kAlways))

/// The error that `action` raises.
template <class Action>
Error error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return {ErrorCode::kInternal, "nothing was raised"};
}

/// A loop whose variable grows by one element at a time, which a branch chooses.
inline Tensor growing_sequence(const Tensor& seed, const Tensor& steps) {
  const auto body = [](const Tensor& i, const Tensor& s) {
    const Tensor next = cond(i % 2 == 0, [&] { return s[-1] * s[-2] + 0.5; }, [&] { return tanh(s[-1]); });
    return std::tuple(i + 1, concat({s, expand_dims(next, 0)}, 0));
  };
  return std::get<1>(while_loop([&](const Tensor& i, const Tensor& /*s*/) { return i < steps; }, body,
                                std::tuple(0, seed), {.shape_invariants = {Shape{}, Shape{kUnknown}}}));
}

}  // namespace eddyflow
