// Drives the layers below the API: one plan, run by the interpreter and by code of each vector width.

#include <map>

#include "api/boundary.h"
#include "engine/compiler.h"
#include "graph/building.h"
#include "interp/interpreter.h"
#include "passes/passes.h"
#include "support.h"

namespace eddyflow {
namespace {

/// The program and the plan of a function without arguments.
struct Planned {
  explicit Planned(const std::function<Tensors()>& build) {
    graph::Graph graph(/*is_function=*/true);
    const Scoped current(graph::thread_graph(), &graph);
    const lower::Signature signature{.graph = &graph, .fetches = build(), .all_effects = true};
    program = lower_graph(signature, lower::Schedule(signature), {}, nullptr, api::kBoundary);
    passes::optimize(program);
    plan = plan::make_plan(*program);
  }

  /// The bytes of all the results.
  std::string run(interp::Tiering* tiering) const {
    const RunOptions options;
    Context context({}, options);
    interp::run(plan, context, tiering);
    std::string bytes;
    for (const Array& result : context.results)
      bytes.append(reinterpret_cast<const char*>(result.buffer().data()), result.view().byte_size());
    return bytes;
  }

  /// How many instructions of a kind lie inside loops.
  int count_in_loops(ir::Op op) const {
    int count = 0;
    for (const ir::Instr* outer : program->body.instrs) {
      if (outer->op == ir::Op::kLoop)
        for_each_common_instr(outer->regions[1], [&](const ir::Instr& inner) { count += inner.op == op ? 1 : 0; });
    }
    return count;
  }

  std::unique_ptr<ir::Program> program;
  plan::Plan plan;
};

/// Hands each loop to compiled code once it has done some work in the interpreter.
class SwitchMidway final : public interp::Tiering {
 public:
  SwitchMidway(const plan::Plan& plan, int vector_bytes) : plan_(plan), vector_bytes_(vector_bytes) {}

  plan::NativeFunction warm(const plan::Loop& loop, int64_t work) override {
    if (work == 0) return nullptr;
    if (!code.contains(loop.id)) code[loop.id] = engine::compile({plan_, &loop, vector_bytes_});
    return code[loop.id]->function();
  }

  std::map<int, std::unique_ptr<codegen::NativeCode>> code;

 private:
  const plan::Plan& plan_;
  int vector_bytes_;
};

Tensor repeat(int count, const Tensor& initial, const std::function<Tensor(const Tensor&)>& step,
              const Shape& invariant) {
  return std::get<1>(while_loop([&](const Tensor& i, const Tensor& /*x*/) { return i < count; },
                                [&](const Tensor& i, const Tensor& x) { return std::tuple(i + 1, step(x)); },
                                std::tuple(0, initial), {.shape_invariants = {Shape{}, invariant}}));
}

void expect_same_bits_midway(const Planned& planned, size_t loops) {
  const std::string interpreted = planned.run(nullptr);
  for (const int vector_bytes : {16, 32, 64}) {
    SwitchMidway tiering(planned.plan, vector_bytes);
    EXPECT_EQ(planned.run(&tiering), interpreted) << vector_bytes;
    EXPECT_EQ(tiering.code.size(), loops);
  }
}

TEST(Tiers, AGrowingLoopAndItsGradientChangeTierMidwayWithTheSameBits) {
  const Tensor seed = constant({0.3F, -0.7F});
  expect_same_bits_midway(Planned([&] {
                            const Tensor sequence = growing_sequence(seed, constant(500));
                            return Tensors{sequence, gradients(reduce_sum(square(sequence)), {seed})[0]};
                          }),
                          3);
}

TEST(Tiers, ProductsAndReductionsHaveTheSameBitsAtEveryVectorWidth) {
  const Tensor weight = random_normal({45, 45}, 1);
  const Tensor start = random_normal({7, 45}, 2);
  expect_same_bits_midway(Planned([&] {
                            const auto step = [&](const Tensor& h) {
                              return log_softmax(tanh(matmul(h, weight))) - reduce_mean(h, Axes{0}) * 0.1;
                            };
                            const Tensor end = repeat(100, start, step, start.shape());
                            return Tensors{end, gradients(reduce_sum(square(end)), {weight})[0]};
                          }),
                          3);
}

TEST(Programs, AnElementwiseChainIsOneKernelThatReusesItsBuffer) {
  const Planned planned(
      [] { return Tensors{repeat(9, ones({1000}), [](const Tensor& x) { return tanh(x * 2 + 1) - 3; }, {1000})}; });
  EXPECT_EQ(planned.count_in_loops(ir::Op::kKernel), 1);
  const auto is_loop = [](const plan::Step& step) { return std::holds_alternative<plan::Loop>(step.action); };
  int reused = 0;
  for (const plan::Step& step : std::get<plan::Loop>(std::ranges::find_if(planned.plan.body, is_loop)->action).body) {
    if (const auto* allocate = std::get_if<plan::Allocate>(&step.action))
      reused += allocate->donor != plan::kNoSlot ? 1 : -1;
  }
  EXPECT_EQ(reused, 1);
}

TEST(Programs, AGrowingConcatAppendsAndItsGradientSavesOnlyLengths) {
  const Tensor row = ones({1, 100});
  const auto build = [&](bool with_gradient) {
    const Tensor rows = repeat(9, row, [&](const Tensor& x) { return concat({x, row}, 0); }, {kUnknown, 100});
    const Tensor slope = gradients(reduce_sum(rows), {row})[0];
    return with_gradient ? Tensors{rows, slope} : Tensors{rows};
  };
  const Planned forward([&] { return build(false); });
  EXPECT_EQ(forward.count_in_loops(ir::Op::kResize), 1);
  EXPECT_EQ(forward.count_in_loops(ir::Op::kEmpty), 0);

  const Planned both([&] { return build(true); });
  int resized_floats = 0;
  for_each_common_instr(both.program->body, [&](const ir::Instr& instr) {
    resized_floats += instr.op == ir::Op::kResize && instr.result()->type.dtype == float32 ? 1 : 0;
  });
  // The rows grow, their gradient shrinks, and the one stack holds lengths.
  EXPECT_EQ(resized_floats, 2);
  EXPECT_EQ(both.count_in_loops(ir::Op::kResize), 3);
}

TEST(Programs, WhatDoesNotChangeIsComputedBeforeTheLoop) {
  const Variable weight(ones({20, 20}));
  const Planned planned([&] {
    return Tensors{repeat(9, ones({20, 20}), [&](const Tensor& x) { return x + matmul(weight, weight); }, {20, 20})};
  });
  EXPECT_EQ(planned.count_in_loops(ir::Op::kProduct), 0);
  EXPECT_EQ(planned.count_in_loops(ir::Op::kCall), 0);
}

}  // namespace
}  // namespace eddyflow
