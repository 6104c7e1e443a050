// Loops, branches, and the ops that only pass a value on or order other ops.

#include <eddyflow/control_flow.h>

#include "graph/control.h"
#include "ops/record.h"

namespace eddyflow {
namespace ops {
namespace {

Record passing(const char* name) {
  return op(name).input("input", Role::kAny).infer(describe_as_input).lower(forward_input);
}

const Family kFamily([] {
  // graph/control.h builds these three, and the lowering and the reverse sweep know them.
  op("While").input_list("values", Role::kAny);
  op("If").input("cond", Role::kBool);
  op("LoopVariable");

  for (const char* name : {"Identity", "Exit", "Merge", "Saved"}) passing(name).gradient(pass_gradient);
  passing("StopGradient");
  op("NoOp").no_output().lower([](Lowering& /*l*/) {});
});

/// Each result gets an op of its own, so that depending on one does not run the others.
Tensors hand_out(const char* name, std::span<const Tensor> results) {
  Tensors outputs;
  for (const Tensor& result : results) outputs.push_back(call_op(name, {result}));
  return outputs;
}

template <class Build>
Tensors in_scope(graph::Graph& graph, const char* name, Build build) {
  const Scoped current(graph::thread_graph(), &graph);
  // A language binding opens the scope itself, under the user's name.
  const graph::NameScope scope(graph::locate_user == nullptr ? &graph : nullptr, name);
  try {
    return build();
  } catch (Error& error) {
    throw error.at(name, graph::current_location());
  }
}

}  // namespace
}  // namespace ops

Tensor identity(const Operand& x) { return call_op("Identity", {x}); }
Tensor stop_gradient(const Operand& x) { return call_op("StopGradient", {x}); }

Tensors while_loop(const std::function<Tensor(const Tensors&)>& test,
                   const std::function<Tensors(const Tensors&)>& body, Tensors initial, const LoopOptions& options,
                   SourceLocation where) {
  graph::Graph* graph = graph::graph_for(initial);
  if (graph == nullptr) {
    while (test(initial).item<bool>()) initial = body(initial);
    return initial;
  }
  const graph::LocationScope location(where);
  return ops::in_scope(*graph, "while", [&] {
    const auto build_test = [&](const Tensors& params) {
      const graph::LocationScope own_lines({}, /*forced=*/true);
      return Tensors{test(params)};
    };
    const auto build_body = [&](const Tensors& params) {
      const graph::LocationScope own_lines({}, /*forced=*/true);
      return body(params);
    };
    const graph::Node& loop =
        build_loop(*graph, {initial, options.shape_invariants, options.labels}, build_test, build_body);
    return ops::hand_out("Exit", std::span(loop.outputs).first(initial.size()));
  });
}

Tensors cond_all(const Operand& predicate, const std::function<Tensors()>& then,
                 const std::function<Tensors()>& otherwise) {
  const Tensor condition = predicate.to_tensor();
  graph::Graph* graph = graph::graph_for({condition});
  if (graph == nullptr) return condition.item<bool>() ? then() : otherwise();
  const graph::LocationScope location(predicate.where());
  return ops::in_scope(*graph, "cond", [&] {
    const auto build_arm = [&](int arm) {
      const graph::LocationScope own_lines({}, /*forced=*/true);
      return arm == 0 ? then() : otherwise();
    };
    return ops::hand_out("Merge", build_branch(*graph, condition, build_arm).outputs);
  });
}

}  // namespace eddyflow
