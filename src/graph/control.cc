#include "graph/control.h"

#include "graph/building.h"

namespace eddyflow::graph {
namespace {

void check_predicate(const Tensor& predicate, std::string_view what) {
  if (predicate.dtype() != boolean)
    fail(ErrorCode::kType, "{} must be a bool, but has dtype {}", what, name_of(predicate.dtype()));
  if (!predicate.shape().is_compatible_with({})) {
    fail(ErrorCode::kValue, "{} must be a scalar, but has shape {}", what, predicate.shape().to_string());
  }
}

void fill_region(Graph& graph, Region& region, absl::FunctionRef<Tensors()> build) {
  const Scoped inside(graph.region, &region);
  // The loop or branch itself waits for these.
  const Scoped controls(graph.control_inputs, {});
  Tensors results = build();
  if (graph_for(results) != &graph) fail(ErrorCode::kValue, "a result is from another graph");
  for (Tensor& result : results) result = graph.resolve(result);
  region.results = std::move(results);
}

/// Leaves nothing behind of a loop or branch whose building throws.
class Unfinished {
 public:
  explicit Unfinished(const Node& node) : node_(node) {}
  ~Unfinished() {
    if (node_.id == 0) node_.region->graph->abandon(node_);
  }
  Unfinished(const Unfinished&) = delete;
  Unfinished& operator=(const Unfinished&) = delete;

 private:
  const Node& node_;
};

void describe(TensorState& state, const Shape& shape, const TensorState& like) {
  if (!is_handle(state.dtype)) state.shape = shape;
  state.element_dtype = like.element_dtype;
  state.element_shape = like.element_shape;
}

/// The elements of a TensorArray have the shape that a write on any path gave them.
void learn_element_shape(TensorState& state, const TensorState& other) {
  const Shape& known = state.element_shape;
  state.element_shape = known.is_compatible_with(other.element_shape) ? known.merge_with(other.element_shape)
                                                                      : known.common_with(other.element_shape);
}

void add_params(Graph& graph, Region& region, const Node& loop, const std::vector<Shape>& shapes, const char* name) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    Node& node = graph.begin_node(find_op("LoopVariable"), {}, name);
    node.attrs.add("index", static_cast<int64_t>(i));
    const TensorState& initial = *loop.inputs[i].state();
    describe(Graph::add_output(node, initial.dtype), shapes[i], initial);
    graph.finish_node(node);
    region.params.push_back(node.outputs[0]);
  }
}

std::string label(const LoopSpec& spec, size_t i) {
  return i < spec.labels.size() ? spec.labels[i] : std::to_string(i);
}

std::vector<Shape> invariants_of(const LoopSpec& spec, bool is_function) {
  if (!spec.invariants.empty() && spec.invariants.size() != spec.initial.size()) {
    fail(ErrorCode::kValue, "there are {} loop variables, but {} shape invariants", spec.initial.size(),
         spec.invariants.size());
  }
  std::vector<Shape> shapes;
  for (size_t i = 0; i < spec.initial.size(); ++i) {
    const Tensor& initial = spec.initial[i];
    if (initial.dtype() == DType::kResource)
      fail(ErrorCode::kUnimplemented, "a variable's handle as a loop variable is not implemented");
    shapes.push_back(spec.invariants.empty() || is_handle(initial.dtype()) ? initial.shape() : spec.invariants[i]);
    if (!spec.trusted &&
        !(is_function ? shapes[i].is_compatible_with(initial.shape()) : shapes[i].covers(initial.shape()))) {
      fail(ErrorCode::kValue,
           "loop variable `{}` enters with shape {}, which is not compatible with its shape invariant {}",
           label(spec, i), initial.shape().to_string(), shapes[i].to_string());
    }
  }
  return shapes;
}

void check_body(const LoopSpec& spec, const Region& body) {
  if (body.results.size() != body.params.size()) {
    fail(ErrorCode::kValue, "the body takes {} loop variables, but returns {}", body.params.size(),
         body.results.size());
  }
  for (size_t i = 0; i < body.params.size(); ++i) {
    const TensorState& param = *body.params[i].state();
    const Tensor& result = body.results[i];
    if (param.dtype != result.dtype() || param.value_dtype() != result.state()->value_dtype()) {
      fail(ErrorCode::kType,
           "loop variable `{}` enters with dtype {} and leaves with {}. Give it an initial value of the dtype that the "
           "body computes.",
           label(spec, i), name_of(param.value_dtype()), name_of(result.state()->value_dtype()));
    }
    if (!spec.trusted && !param.shape.covers(result.shape())) {
      fail(ErrorCode::kValue,
           "loop variable `{}` enters with shape {} and leaves with {}. To let it change, pass shape_invariants with "
           "{} for it.",
           label(spec, i), param.shape.to_string(), result.shape().to_string(),
           param.shape.common_with(result.shape()).to_string());
    }
  }
}

}  // namespace

Node& build_loop(Graph& graph, const LoopSpec& spec, RegionBuilder test, RegionBuilder body) {
  const std::vector<Shape> shapes = invariants_of(spec, graph.is_function());
  Tensors inputs = spec.initial;
  if (spec.mirrored != nullptr) inputs.push_back(spec.iterations);
  Node& loop = graph.begin_node(find_op("While"), std::move(inputs), "");
  const Unfinished guard(loop);
  if (spec.swap_memory) loop.attrs.add("swap_memory", true);

  Region& test_region = graph.add_region(loop, Region::Kind::kTest, nullptr);
  if (spec.mirrored == nullptr) {
    fill_region(graph, test_region, [&] {
      add_params(graph, test_region, loop, shapes, "Merge");
      return test(test_region.params);
    });
    check_predicate(test_region.results.at(0), "the loop's condition");
  }
  Region& body_region = graph.add_region(loop, Region::Kind::kBody, spec.mirrored);
  body_region.reversed = spec.reversed;
  fill_region(graph, body_region, [&] {
    add_params(graph, body_region, loop, shapes, "Identity");
    return body(body_region.params);
  });
  check_body(spec, body_region);

  for (size_t i = 0; i < shapes.size(); ++i) {
    const TensorState& param = *body_region.params[i].state();
    TensorState& output = Graph::add_output(loop, param.dtype);
    describe(output, shapes[i], param);
    learn_element_shape(output, *body_region.results[i].state());
  }
  Graph::add_output(loop, int64).shape = {};
  graph.finish_node(loop);
  return loop;
}

Node& build_branch(Graph& graph, const Tensor& predicate, absl::FunctionRef<Tensors(int)> arm, const Node* mirrored,
                   const Labeller& label) {
  check_predicate(predicate, "the predicate");
  Node& branch = graph.begin_node(find_op("If"), {predicate}, "");
  const Unfinished guard(branch);
  for (int i = 0; i < 2; ++i) {
    fill_region(graph,
                graph.add_region(branch, Region::Kind::kArm, mirrored == nullptr ? nullptr : mirrored->regions[i]),
                [&] { return arm(i); });
  }
  const Tensors& first = branch.regions[0]->results;
  const Tensors& second = branch.regions[1]->results;
  if (first.size() != second.size())
    fail(ErrorCode::kValue, "the branches return {} and {} values", first.size(), second.size());
  for (size_t i = 0; i < first.size(); ++i) {
    const TensorState& a = *first[i].state();
    const TensorState& b = *second[i].state();
    if (a.dtype != b.dtype || a.value_dtype() != b.value_dtype()) {
      fail(graph.is_function() ? ErrorCode::kType : ErrorCode::kValue,
           "`{}` has dtype {} in one branch and {} in the next; cast one to the other",
           label ? label(i) : fmt::format("result {}", i), name_of(a.value_dtype()), name_of(b.value_dtype()));
    }
    if (a.dtype == DType::kResource)
      fail(ErrorCode::kUnimplemented, "a variable's handle as the result of a branch is not implemented");
    TensorState& output = Graph::add_output(branch, a.dtype);
    describe(output, first[i].shape().common_with(second[i].shape()), a);
    learn_element_shape(output, b);
  }
  graph.finish_node(branch);
  return branch;
}

std::optional<int> param_index(const TensorState& tensor) {
  if (tensor.node == nullptr || tensor.node->op->name != "LoopVariable") return std::nullopt;
  return static_cast<int>(tensor.node->attrs.get<int64_t>("index"));
}

}  // namespace eddyflow::graph
