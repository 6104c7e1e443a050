// Readers of calls, of the loops and branches that call functions, and of what their gradients keep.

#include <eddyflow/control_flow.h>

#include "codecs/tensors.h"
#include "graph/control.h"
#include "models/reading.h"
#include "ops/record.h"

namespace eddyflow::models {
namespace {

Tensor as_predicate(const Tensor& x) {
  const Tensor scalar = x.shape() == Shape{} ? x : reshape(x, {});
  return scalar.dtype() == boolean ? scalar : scalar != 0;
}

/// All the effects of a function happen, and the regions that are made meanwhile take this over.
Scoped<bool> with_all_effects() { return {graph::current_graph()->region->ordered, true}; }

/// Describes variants as their counterparts are.
Tensors conform(Tensors tensors, const Tensors& like) {
  for (size_t i = 0; i < std::min(tensors.size(), like.size()); ++i) {
    const DType dtype = like[i].state()->element_dtype;
    if (tensors[i].dtype() == DType::kVariant && tensors[i].state()->element_dtype != dtype)
      tensors[i] = variant_as(tensors[i], dtype, /*is_list=*/dtype != kOpaque);
  }
  return tensors;
}

Tensors read_while(Reading& r) {
  const proto::NameAttrList& body = r.attr("body").func();
  const Outline& outline = r.state.library.outline(body.name(), r.def);
  const auto& shapes = r.attr("output_shapes").list().shape();
  if (outline.results.size() != r.inputs.size())
    fail(ErrorCode::kValue, "the body does not return all the loop variables");
  // What the body hands back as it got it is no loop variable.
  std::vector<int> carried;
  graph::LoopSpec spec{.trusted = true};
  for (int i = 0; i < std::ssize(r.inputs); ++i) {
    if (r.attr("T").list().type(i) == proto::DT_RESOURCE || outline.source_of(outline.results[i]) == Edge{-1, i})
      continue;
    carried.push_back(i);
    spec.initial.push_back(r[i]);
    const Shape shape = i < shapes.size() ? codecs::read_shape(shapes[i]) : Shape::unknown_rank();
    spec.invariants.push_back(shape.is_compatible_with(r[i].shape()) ? shape : Shape::unknown_rank());
  }
  const auto with = [&](const Tensors& state) {
    Tensors all = r.inputs;
    for (size_t j = 0; j < carried.size(); ++j) all[carried[j]] = state[j];
    return all;
  };
  const auto build_test = [&](const Tensors& params) {
    const Tensors results = r.call(r.attr("cond").func(), with(params));
    if (results.size() != 1) fail(ErrorCode::kValue, "a loop's condition must be one tensor");
    return Tensors{as_predicate(results[0])};
  };
  const auto build_body = [&](const Tensors& params) {
    const Tensors all = r.call(body, with(params));
    Tensors next;
    for (const int i : carried) next.push_back(all[i]);
    return conform(next, params);
  };
  const auto ordered = with_all_effects();
  return with(build_loop(*graph::current_graph(), spec, build_test, build_body).outputs);
}

Tensors read_if(Reading& r) {
  const Tensors arguments(r.inputs.begin() + 1, r.inputs.end());
  const auto ordered = with_all_effects();
  Tensors results;
  const auto arm = [&](int index) {
    return results = conform(r.call(r.attr(index == 0 ? "then_branch" : "else_branch").func(), arguments), results);
  };
  return build_branch(*graph::current_graph(), as_predicate(r[0]), arm).outputs;
}

Tensors read_case(Reading& r) {
  const Tensors arguments(r.inputs.begin() + 1, r.inputs.end());
  std::vector<std::function<Tensors()>> branches;
  for (const proto::NameAttrList& branch : r.attr("branches").list().func())
    branches.emplace_back([&] { return r.call(branch, arguments); });
  const auto ordered = with_all_effects();
  return switch_case(r[0], branches);
}

Tensor read_pop(Reading& r) {
  const auto found = r.state.pushed.find(r[0].state());
  const DType dtype = found == r.state.pushed.end() ? r.dtype("elem_type") : found->second.dtype();
  Tensor top = call_op("StackPopV2", {r[0]}, {{"Tout", std::vector{static_cast<int64_t>(dtype)}}});
  if (found != r.state.pushed.end()) top.state()->describe_as(*found->second.state());
  return top;
}

Tensors read_optional(Reading& r) {
  Tensors values =
      call_op_all("OptionalGetValue", {r[0]}, {{"Tout", r.attr_or("output_types", std::vector<int64_t>())}});
  const auto& shapes = r.attr("output_shapes").list().shape();
  for (int i = 0; i < std::min<int>(shapes.size(), std::ssize(values)); ++i) {
    if (values[i].dtype() == DType::kResource)
      fail(ErrorCode::kUnimplemented, "an optional value that holds a resource");
    values[i].state()->shape = codecs::read_shape(shapes[i]);
    if (values[i].dtype() == DType::kVariant) values[i].state()->element_dtype = kOpaque;
  }
  return values;
}

const ops::Family kFamily([] {
  add_readers("PartitionedCall StatefulPartitionedCall",
              [](Reading& r) { return r.call(r.attr("f").func(), r.inputs); });
  add_readers("While StatelessWhile", read_while);
  add_readers("If StatelessIf", read_if);
  add_readers("Case StatelessCase", read_case);

  add_reader("StackV2", [](Reading& /*r*/) { return call_op("StackV2", {}); });
  add_reader("StackPushV2", [](Reading& r) {
    call_op_all("StackPushV2", r.operands());
    return r.state.pushed[r[0].state()] = r[1];
  });
  add_reader("StackPopV2", read_pop);
  add_reader("OptionalNone", [](Reading& /*r*/) { return call_op("OptionalFromValue", {}); });
  add_readers("OptionalGetValue", read_optional);
});

}  // namespace
}  // namespace eddyflow::models
