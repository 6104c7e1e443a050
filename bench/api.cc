// Times the C++ API: its fixed costs, and twins of two programs in bench/workloads.

#include <eddyflow/eddyflow.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

using namespace eddyflow;

namespace {

/// Prints the median of half a second's batches of calls.
void report(const char* name, int batch, const std::function<void()>& call) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::milliseconds(500); Clock::now() < end;) {
    const auto start = Clock::now();
    for (int i = 0; i < batch; ++i) call();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count() / batch);
  }
  std::ranges::sort(times);
  std::printf("| %s | %.2f |\n", name, times[times.size() / 2]);
}

Tensor collatz(const Tensor& n) {
  const auto step = [](const Tensor& x, const Tensor& total) {
    return std::tuple(cond(x % 2 == 0, [&] { return floordiv(x, 2); }, [&] { return 3 * x + 1; }), total + 1);
  };
  const auto chain = [&](const Tensor& start, const Tensor& total) {
    const auto goes_on = [](const Tensor& x, const Tensor& /*total*/) { return x > 1; };
    return std::tuple(start + 1, std::get<1>(while_loop(goes_on, step, std::tuple(start, total))));
  };
  return std::get<1>(
      while_loop([&](const Tensor& start, const Tensor& /*total*/) { return start <= n; }, chain, std::tuple(1, 0)));
}

Tensor lstm(const Tensor& xs, const Tensor& w, const Tensor& b) {
  const Tensor steps = shape(xs)[0];
  const auto step = [&](const Tensor& t, const Tensor& h, const Tensor& c, const TensorArray& states) {
    const Tensors gates = split(matmul(concat({xs[t], h}, 1), w) + b, 4, 1);
    const Tensor cell = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
    const Tensor out = sigmoid(gates[3]) * tanh(cell);
    return std::tuple(t + 1, out, cell, states.write(t, out));
  };
  const Tensor zero = zeros({1, 128});
  const auto start = std::tuple(0, zero, zero, TensorArray(float32, steps));
  return std::get<3>(while_loop([&](const Tensor& t, const auto&... /*rest*/) { return t < steps; }, step, start))
      .stack();
}

void time_fixed_costs() {
  const Tensor one = constant(1.0F);
  report("an eager add", 1000, [&] { (void)(one + one); });
  const auto increment = function([](const Tensor& x) { return x + 1; });
  report("a function call, and its value", 1000, [&] { (void)increment(one).item<float>(); });

  const Graph graph;
  const auto [x, y] = [&] {
    const Graph::Scope scope(graph);
    const Tensor input = placeholder(float32, {});
    return std::pair(input, input + 1);
  }();
  const Session session(graph);
  const Feeds feeds{{x, one}};
  report("`Session::run`", 1000, [&, &y = y] { session.run(y, feeds); });
}

}  // namespace

int main() try {
  std::puts("| from C++ | µs |\n| --- | --- |");
  time_fixed_costs();
  report("`collatz`", 1, [run = function(collatz)] { run(4000); });
  const Tensors inputs{random_normal({1000, 1, 64}, 1), 0.08 * random_normal({192, 512}, 2),
                       0.1 * random_normal({512}, 3)};
  report("`lstm_infer`", 1, [&, run = function(lstm)] { run(inputs[0], inputs[1], inputs[2]); });
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
