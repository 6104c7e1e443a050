// A loop whose variable grows, with a branch in its body, and the gradient through both.

#include <eddyflow/eddyflow.h>

#include <cstdio>

using namespace eddyflow;

int main() try {
  const auto sum_and_slope = function([](const Tensor& seed, const Tensor& steps) {
    const auto [_, sequence] =
        while_loop([&](const Tensor& i, const Tensor& /*s*/) { return i < steps; },
                   [](const Tensor& i, const Tensor& s) {
                     const Tensor next = cond(i % 2 == 0, [&] { return s[-1] * s[-2]; }, [&] { return tanh(s[-1]); });
                     return std::tuple(i + 1, concat({s, expand_dims(next, 0)}, 0));
                   },
                   std::tuple(0, seed), {.shape_invariants = {Shape{}, Shape{kUnknown}}});
    const Tensor total = reduce_sum(sequence);
    return std::tuple(total, gradients(total, {seed})[0]);
  });

  const auto [total, slope] = sum_and_slope(constant({0.5F, 1.5F}), 10);
  std::printf("sum %.4f, gradient [%.4f, %.4f]\n", total.item<float>(), slope[0].item<float>(), slope[1].item<float>());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
