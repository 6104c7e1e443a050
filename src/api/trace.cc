// A tape sees an eager call as one op. Its gradient is a second function, which runs the first
// again on snapshots of the variables and random streams, and on a journal of what the host's
// functions gave. So it repeats no effect that anyone sees.

#include "api/trace.h"

#include "api/copy.h"
#include "autodiff/tape.h"
#include "ops/callbacks.h"
#include "ops/record.h"
#include "runtime/journal.h"

namespace eddyflow::api {
namespace {

Tensor snapshot_of(const Tensor& tensor) {
  return tensor.dtype() == DType::kResource ? call_op("Snapshot", {tensor}) : tensor;
}

void call_gradient(autodiff::Backprop& b) {
  std::vector<bool> wanted;
  Tensors arguments;
  for (int i = 0; i < b.input_count(); ++i) {
    wanted.push_back(b.wants(i));
    arguments.push_back(snapshot_of(b.input(i)));
  }
  for (int i = 0; i < std::ssize(b.node.outputs); ++i) {
    wanted.push_back(b.has_upstream(i));
    if (b.has_upstream(i)) arguments.push_back(b.upstream(i));
  }
  const auto& [trace, flat] = static_cast<Trace&>(*b.attr<Array>("f").storage()).backward(wanted);
  autodiff::Gradients gradients = flat.rebuild(trace->call(arguments));
  for (int i = 0, next = 0; i < b.input_count(); ++i) {
    if (b.wants(i)) b.set(i, std::move(gradients[next++]));
  }
}

const ops::Family kFamily([] {
  ops::op("StatefulPartitionedCall").input_list("args", graph::Role::kAny).gradient(call_gradient);
});

}  // namespace

Tensor placeholder_like(const Tensor& tensor, const Shape& shape) {
  const graph::TensorState& state = *tensor.state();
  graph::Attrs attrs{{"dtype", state.dtype}, {"shape", is_handle(state.dtype) ? state.element_shape : shape}};
  if (is_handle(state.dtype)) attrs.add("element_dtype", state.element_dtype);
  return call_op("Placeholder", {}, std::move(attrs));
}

Trace::Trace(std::shared_ptr<const graph::Graph> graph, Tensors params, Tensors results)
    : graph_(std::move(graph)), params_(std::move(params)), results_(std::move(results)) {
  absl::flat_hash_set<const graph::TensorState*> seen;
  const auto consider = [&](const Tensor& tensor) {
    const bool matters = tensor.dtype() == DType::kResource || autodiff::is_differentiable(*tensor.state());
    if (tensor.is_eager() && matters && seen.insert(tensor.state()).second) captures_.push_back(tensor);
  };
  for (const graph::Node* node : graph_->nodes()) {
    std::ranges::for_each(node->inputs, consider);
    for (const graph::Region* region : node->regions) std::ranges::for_each(region->results, consider);
  }
  std::ranges::for_each(results_, consider);
  calls_host_ = std::ranges::any_of(
      graph_->nodes(), [](const graph::Node* node) { return node->op->effects == graph::Effects::kCallsHost; });
}

Runner& Trace::runner() {
  const std::lock_guard lock(mutex_);
  if (!runner_)
    runner_.emplace(lower::Signature{graph_.get(), params_, results_, {}, /*all_effects=*/graph_->root().ordered},
                    std::make_shared<Resources>());
  return *runner_;
}

Tensors Trace::build(const Tensors& arguments, const std::vector<std::pair<Tensor, Tensor>>& captures) const {
  const graph::NameScope scope(graph::current_graph(), "StatefulPartitionedCall");
  Substitution inputs;
  for (const auto& [captured, replacement] : captures) inputs[captured.state()] = replacement;
  // A ref variable's value is taken at the call.
  for (size_t i = 0; i < params_.size(); ++i)
    inputs[params_[i].state()] = arguments.at(i).state()->ref == nullptr ? arguments[i] : identity(arguments[i]);
  return copy_function(graph_, std::move(inputs), results_);
}

Tensors Trace::call(const Tensors& arguments) {
  if (arguments.size() != params_.size())
    fail(ErrorCode::kType, "expected {} arguments, but got {}", params_.size(), arguments.size());
  if (graph::Graph* graph = graph::graph_for(arguments)) {
    const Scoped current(graph::thread_graph(), graph);
    return build(arguments, {});
  }

  static const graph::OpDef& op = graph::find_op("StatefulPartitionedCall");
  const bool uses_watched_arguments = autodiff::Tape::notice(op, arguments);
  const bool recorded = autodiff::Tape::notice(op, captures_) || uses_watched_arguments;
  Tensors inputs;
  if (recorded) {
    std::ranges::transform(arguments, std::back_inserter(inputs), snapshot_of);
    std::ranges::transform(captures_, std::back_inserter(inputs), snapshot_of);
  }
  Arrays values;
  for (const Tensor& argument : arguments) values.push_back(value_of(argument));
  RunOptions options;
  if (recorded && calls_host_) {
    Journal::Variables variables;
    for (const Tensors* tensors : {&arguments, &std::as_const(captures_)}) {
      for (const Tensor& tensor : *tensors) add_variable(variables, value_of(tensor).storage().get());
    }
    const Ref<Journal> journal = make<Journal>(std::move(variables));
    options.journal = journal.get();
    inputs.push_back(ops::opaque_tensor(journal));
  }
  Tensors outputs;
  for (Array& result : runner().run(std::move(values), options)) {
    const DType element_dtype = results_[outputs.size()].state()->element_dtype;
    outputs.emplace_back(graph::eager_tensor(std::move(result))).state()->element_dtype = element_dtype;
  }
  if (recorded)
    autodiff::Tape::record(op, std::move(inputs), {{"f", Array(DType::kVariant, {}, Ref<Object>::share(this))}},
                           outputs);
  return outputs;
}

const Trace::Backward& Trace::backward(const std::vector<bool>& wanted) {
  const std::lock_guard lock(mutex_);
  if (const auto found = backward_.find(wanted); found != backward_.end()) return found->second;
  const auto graph = graph::host.make_function(nullptr);
  const Scoped current(graph::thread_graph(), graph.get());

  Tensors originals = params_;
  originals.insert(originals.end(), captures_.begin(), captures_.end());
  Tensors params;
  Substitution inputs;
  for (const Tensor& original : originals)
    inputs[original.state()] = params.emplace_back(placeholder_like(original, original.shape()));
  Tensor reader;
  if (calls_host_) {
    std::vector<Operand> operands{params.emplace_back(placeholder_like(ops::opaque_tensor({}), {}))};
    for (const Tensor& param : params) {
      if (param.dtype() == DType::kResource) operands.emplace_back(param);
    }
    reader = call_op("OpenJournal", operands);
  }
  const size_t input_count = params.size();
  const Tensors results = copy_as_rerun(graph_, std::move(inputs), results_, reader);
  Tensors targets;
  for (size_t i = 0; i < results.size(); ++i) {
    if (wanted[input_count + i])
      params.push_back(placeholder_like(targets.emplace_back(results[i]), results[i].shape()));
  }

  Tensors sources;
  for (size_t i = 0; i < originals.size(); ++i) {
    if (wanted[i]) sources.push_back(params[i]);
  }
  const Tensors seeds(params.begin() + static_cast<int>(input_count), params.end());
  const autodiff::FlatGradients flat(autodiff::graph_gradients({targets, seeds, sources, /*keeps_rows=*/true}),
                                     sources);
  return backward_.emplace(wanted, Backward{make<Trace>(graph, std::move(params), flat.tensors()), flat}).first->second;
}

void Trace::for_each_own_graph(absl::FunctionRef<void(const graph::Graph&)> visit) const {
  if (references() > 1) return;
  if (graph_.use_count() == 1) visit(*graph_);
  for (const auto& [wanted, backward] : backward_) backward.trace->for_each_own_graph(visit);
}

}  // namespace eddyflow::api
