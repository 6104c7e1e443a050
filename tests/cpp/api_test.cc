#include <cmath>
#include <numeric>

#include "support.h"

namespace eddyflow {
namespace {

using Floats = std::vector<float>;
using Ints = std::vector<int32_t>;
using Api = InEachTier;

double plain_sum(std::vector<double> s, int steps) {
  for (int i = 0; i < steps; ++i) s.push_back(i % 2 == 0 ? s.back() * s[s.size() - 2] + 0.5 : std::tanh(s.back()));
  return std::accumulate(s.begin(), s.end(), 0.0);
}

TEST_P(Api, AGrowingLoopWithABranchHasTheRightGradient) {
  const Graph graph;
  const Graph::Scope scope(graph);
  const Tensor seed = placeholder(float64, {2});
  const Tensor steps = placeholder(int32, {});
  const Tensor total = reduce_sum(growing_sequence(seed, steps));
  const Tensor slope = gradients(total, {seed})[0];
  const Session session(graph);
  for (const int count : {0, 1, 50}) {
    const Tensors results = session.run({total, slope}, {{seed, constant({0.3, -0.7})}, {steps, constant(count)}});
    constexpr double kStep = 1e-6;
    EXPECT_NEAR(results[0].item<double>(), plain_sum({0.3, -0.7}, count), 1e-12);
    EXPECT_NEAR(results[1].values<double>()[0],
                (plain_sum({0.3 + kStep, -0.7}, count) - plain_sum({0.3 - kStep, -0.7}, count)) / (2 * kStep), 1e-7);
    EXPECT_NEAR(results[1].values<double>()[1],
                (plain_sum({0.3, -0.7 + kStep}, count) - plain_sum({0.3, -0.7 - kStep}, count)) / (2 * kStep), 1e-7);
  }
}

TEST_P(Api, JacobiansAgreeBetweenATapeAndAFunction) {
  const auto program = [](const Tensor& x) { return x * x[0]; };
  const Tensor x = constant({2.0F, 3.0F});
  GradientTape tape;
  tape.watch(x);
  const Floats wanted{4, 0, 3, 2};
  EXPECT_EQ(tape.jacobian(program(x), {x})[0].values<float>(), wanted);
  EXPECT_EQ(function([&](const Tensor& in) { return jacobians(program(in), {in})[0]; })(x).values<float>(), wanted);
}

TEST_P(Api, CustomAndRecomputedGradientsPassThroughAChoice) {
  const auto slope = function([](const Tensor& index, const Tensor& x) {
    const auto custom = [&] {
      return Tensors{custom_gradient(x * x, {x}, [](const Tensor& upstream) { return Tensors{upstream * 7}; })};
    };
    const auto recomputed = [&] { return recompute_grad([&] { return Tensors{square(square(x))}; }); };
    return gradients(switch_case(index, {custom, recomputed})[0], {x})[0];
  });
  EXPECT_EQ(slope(0, 2.0F).item<float>(), 7);
  EXPECT_EQ(slope(5, 2.0F).item<float>(), 32);
}

TEST_P(Api, ALoopFillsATensorArray) {
  const auto squares = [](const Tensor& n) {
    const auto [_, array] =
        while_loop([&](const Tensor& i, const TensorArray& /*a*/) { return i < n; },
                   [](const Tensor& i, const TensorArray& a) { return std::tuple(i + 1, a.write(i, i * i)); },
                   std::tuple(0, TensorArray(int32, n)));
    return array.stack();
  };
  EXPECT_EQ(squares(constant(4)).values<int32_t>(), (Ints{0, 1, 4, 9}));
  EXPECT_EQ(function(squares)(4).values<int32_t>(), (Ints{0, 1, 4, 9}));
}

TEST_P(Api, AFunctionTrainsAVariable) {
  const Variable weight(zeros({2, 1}));
  int traces = 0;
  const auto step = function([&](const Tensor& x, const Tensor& y) {
    ++traces;
    const Tensor loss = reduce_mean(square(matmul(x, weight) - y));
    weight.assign_sub(0.3 * gradients(loss, {weight})[0]);
    return loss;
  });
  const Tensor x = constant({1.0F, 0.0F, 0.0F, 1.0F, 1.0F, 1.0F}, {3, 2});
  for (int i = 0; i < 100; ++i) step(x, constant({2.0F, -1.0F, 1.0F}, {3, 1}));
  EXPECT_NEAR(weight.value().values<float>()[0], 2, 1e-5);
  EXPECT_NEAR(weight.value().values<float>()[1], -1, 1e-5);
  EXPECT_EQ(traces, 1);
}

TEST_P(Api, ASessionHoldsItsGraphsVariables) {
  const Graph graph;
  const Graph::Scope scope(graph);
  const Variable count(10);
  const Tensor bump = count.assign_add(1);
  const Session session(graph);
  EXPECT_EQ(error_of([&] { session.run(bump); }).code(), ErrorCode::kFailedPrecondition);
  session.run(global_variables_initializer());
  session.run(bump);
  EXPECT_EQ(session.run(bump).item<int32_t>(), 12);
}

TEST_P(Api, ATapeSeesThroughAFunction) {
  const Variable w(3.0);
  const auto cube = function([&](const Tensor& x) { return x * w * w * w; });
  GradientTape tape;
  const Tensor x = constant(2.0F);
  tape.watch(x);
  const Tensors found = tape.gradient(cube(x), {w, x, constant(1.0F)});
  EXPECT_EQ(found[0].item<float>(), 54);
  EXPECT_EQ(found[1].item<float>(), 27);
  EXPECT_FALSE(found[2].defined());
}

TEST_P(Api, AnErrorNamesTheLineThatBuiltTheOp) {
  constexpr int kLine = __LINE__ + 1;
  const auto divide = [](const Tensor& i) { return i - floordiv(i, i); };
  const auto count_down = function([&](const Tensor& n) {
    return std::get<0>(while_loop([](const Tensor& i) { return i > -5; }, divide, std::tuple(n)));
  });
  const Error error = error_of([&] { count_down(3); });
  EXPECT_EQ(error.code(), ErrorCode::kInvalidArgument);
  EXPECT_STREQ(error.location().file, __FILE__);
  EXPECT_EQ(error.location().line, kLine);
  EXPECT_EQ(count_down(-1).item<int32_t>(), -5);
}

TEST_P(Api, MapsAndScansNest) {
  const auto sums = [](const Tensor& x) {
    const auto add = [](const Tensor& state, const Tensor& next) { return state + next * next; };
    return map_fn([&](const Tensor& row) { return scan(add, row, 0.0, /*reverse=*/true); }, x);
  };
  const Tensor x = constant({1.0F, 2.0F, 3.0F, 4.0F}, {2, 2});
  EXPECT_EQ(sums(x).values<float>(), (Floats{5, 4, 25, 16}));
  EXPECT_EQ(function(sums)(x).values<float>(), (Floats{5, 4, 25, 16}));

  const auto slopes = [&](const Tensor& at) {
    GradientTape tape;
    tape.watch(at);
    return tape.gradient(sums(at), {at})[0];
  };
  EXPECT_EQ(slopes(x).values<float>(), (Floats{2, 8, 6, 16}));
  EXPECT_EQ(function(slopes)(x).values<float>(), (Floats{2, 8, 6, 16}));
  EXPECT_EQ(map_fn([](const Tensor& row) { return argmax(row); }, x, int64).shape(), Shape{2});
  EXPECT_EQ(error_of([] { map_fn([](const Tensor& row) { return row; }, 1.0); }).code(), ErrorCode::kValue);
}

TEST_P(Api, TensorArraysCutAndJoin) {
  const auto rearranged = [](const Tensor& x) {
    const TensorArray runs = TensorArray(float32, 2, {.infer_shape = false}).split(x, constant({1, 2}, {2}));
    const Tensor rotated = TensorArray(float32, 3).scatter(constant({1, 2, 0}, {3}), runs.concat()).stack();
    return concat({runs.read(1), TensorArray(float32, 3).unstack(rotated).gather(constant({0, 0}, {2}))}, 0);
  };
  const Tensor x = constant({1.0F, 2.0F, 3.0F}, {3});
  EXPECT_EQ(rearranged(x).values<float>(), (Floats{2, 3, 3, 3}));
  EXPECT_EQ(function(rearranged)(x).values<float>(), (Floats{2, 3, 3, 3}));
}

EDDYFLOW_IN_EACH_TIER(Api);

TEST(Eager, OpsReadAsInPython) {
  const Tensor x = reshape(cast(range(0, 6), float32), {2, -1});
  EXPECT_EQ(x.shape(), (Shape{2, 3}));
  EXPECT_EQ((2 * x[1] - 1).values<float>(), (Floats{5, 7, 9}));
  EXPECT_EQ(slice(x, 1, -2, 9).values<float>(), (Floats{1, 2, 4, 5}));
  EXPECT_EQ(slice(x, -2, 1, 2).values<float>(), (Floats{3, 4, 5}));
  EXPECT_EQ(where((x > 1) & (x < 4), x, -1).values<float>(), (Floats{-1, -1, 2, 3, -1, -1}));
  EXPECT_EQ(reduce_max(transpose(x, {1, 0}), Axes{0}).values<float>(), (Floats{2, 5}));
  EXPECT_EQ(split(x, 3, 1)[2].values<float>(), (Floats{2, 5}));
  EXPECT_EQ(gather(x, argmax(x[0]), 1).values<float>(), (Floats{2, 5}));
  EXPECT_EQ(conv2d(ones({1, 2, 2, 1}), ones({2, 2, 1, 1}), 1, "SAME").values<float>(), (Floats{4, 2, 2, 1}));
  EXPECT_EQ(random_uniform({3}, 7).values<float>(), random_uniform({3}, 7).values<float>());
}

TEST(Eager, MistakesAreErrors) {
  EXPECT_EQ(error_of([] { constant(1) + 0.5; }).code(), ErrorCode::kType);
  EXPECT_EQ(error_of([] { constant(1).item<float>(); }).code(), ErrorCode::kType);
  EXPECT_EQ(error_of([] { constant({1, 2}, {3}); }).code(), ErrorCode::kValue);
  EXPECT_EQ(error_of([] { Tensor() + 1; }).code(), ErrorCode::kValue);
  EXPECT_EQ(error_of([] { placeholder(float32); }).code(), ErrorCode::kRuntime);
}

TEST(Graphs, ATensorMayOutliveItsGraph) {
  Tensor orphan;
  {
    const Graph graph;
    const Graph::Scope scope(graph);
    orphan = placeholder(float32, {2});
  }
  EXPECT_EQ(orphan.shape(), Shape{2});
  EXPECT_EQ(error_of([&] { orphan + 1; }).code(), ErrorCode::kType);
}

}  // namespace
}  // namespace eddyflow
