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

/// The position of the first predicate that holds, or their number if none does.
void lower_case_index(Lowering& l) {
  Expr first = l.builder.index(l.input_count());
  Expr holding = l.builder.index(0);
  for (int i = l.input_count() - 1; i >= 0; --i) {
    first = select(l.ranked(i, 0), l.builder.index(i), first);
    holding = holding + l.index(i);
  }
  if (l.attr<bool>("exclusive"))
    require_at_run_time(holding <= 1, "with exclusive=True at most one condition may hold, but {} do", {holding});
  if (!l.attr<bool>("has_default"))
    require_at_run_time(holding > 0, "none of the conditions holds, and there is no default");
  l.out(first);
}

const Family kFamily([] {
  // graph/control.h builds these three, and the lowering and the reverse sweep know them.
  op("While").input_list("values", Role::kAny);
  op("If").input("cond", Role::kBool);
  op("LoopVariable");

  for (const char* name : {"Identity", "Exit", "Merge", "Saved"}) passing(name).gradient(pass_gradient);
  passing("StopGradient");
  // Its outputs are its first `N` inputs. The rest are there for a custom gradient to reach.
  op("IdentityN")
      .input_list("input", Role::kAny)
      .outputs([](const Node& node) {
        graph::DTypes dtypes;
        for (int i = 0; i < node.attrs.get<int64_t>("N"); ++i) dtypes.push_back(node.input(i).dtype);
        return dtypes;
      })
      .infer([](Node& node) {
        for (int i = 0; i < std::ssize(node.outputs); ++i) node.output(i).describe_as(node.input(i));
      })
      .lower([](Lowering& l) {
        for (int i = 0; i < l.attr<int64_t>("N"); ++i) l.out(l.raw(i));
      })
      .gradient([](Backprop& b) {
        for (int i = 0; i < std::ssize(b.node.outputs); ++i) b.set(i, b.take_gradient(i));
      });
  // An Identity that a program cannot see through, so that nothing computed from it is shared.
  passing("Barrier").gradient(pass_gradient).lower([](Lowering& l) {
    l.outputs = l.builder.call("barrier", Effect::kNone, {l.raw(0)}, {l.raw(0).type()},
                               [](Call& call) { call.set(0, call.array(0)); });
  });
  op("CaseIndex")
      .input_list("predicates", Role::kBool)
      .attr("exclusive", false)
      .attr("has_default", false)
      .output(int64)
      .lower(lower_case_index);
  op("Unimplemented")
      .input_list("inputs", Role::kAny)
      .outputs([](const Node& node) { return dtypes_in(node.attrs, "Tout"); })
      .infer([](Node& /*node*/) {});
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
  const graph::NameScope scope(graph::host.locate_user == nullptr ? &graph : nullptr, name);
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
    const graph::LoopSpec spec{.initial = initial,
                               .invariants = options.shape_invariants,
                               .labels = options.labels,
                               .swap_memory = options.swap_memory};
    const graph::Node& loop = build_loop(*graph, spec, build_test, build_body);
    return ops::hand_out("Exit", std::span(loop.outputs).first(initial.size()));
  });
}

Tensors cond_all(const Operand& predicate, const std::function<Tensors()>& then,
                 const std::function<Tensors()>& otherwise, const graph::Labeller& label) {
  const Tensor condition = predicate.to_tensor();
  graph::Graph* graph = graph::graph_for({condition});
  if (graph == nullptr) return condition.item<bool>() ? then() : otherwise();
  const graph::LocationScope location(predicate.where());
  return ops::in_scope(*graph, "cond", [&] {
    const auto build_arm = [&](int arm) {
      const graph::LocationScope own_lines({}, /*forced=*/true);
      return arm == 0 ? then() : otherwise();
    };
    return ops::hand_out("Merge", build_branch(*graph, condition, build_arm, nullptr, label).outputs);
  });
}

Tensors switch_case(const Operand& index, const std::vector<std::function<Tensors()>>& branches,
                    const graph::Labeller& label) {
  const graph::LocationScope location(index.where());
  const Tensor given = index.to_tensor();
  if (branches.empty()) fail(ErrorCode::kValue, "switch_case needs at least one branch");
  if (!is_integer(given.dtype()))
    fail(ErrorCode::kType, "the index of a switch_case must be an integer, but has dtype {}", name_of(given.dtype()));
  const Tensor wide = cast(given, int64);
  const Tensor position = where(wide < 0, branches.size(), wide);
  // Halving keeps both the nesting and the number of comparisons logarithmic.
  const std::function<Tensors(size_t, size_t)> among = [&](size_t begin, size_t end) {
    const size_t middle = (begin + end) / 2;
    if (middle == begin) return branches[begin]();
    return cond_all(position < middle, [&] { return among(begin, middle); }, [&] { return among(middle, end); }, label);
  };
  const graph::LocationScope own_lines({}, /*forced=*/true);
  return among(0, branches.size());
}

}  // namespace eddyflow
