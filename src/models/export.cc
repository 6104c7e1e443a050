#include "models/export.h"

#include "base/scoped.h"
#include "codecs/tensors.h"
#include "graph/control.h"
#include "models/import.h"
#include "models/survey.h"
#include "models/writing.h"
#include "runtime/variable_state.h"

namespace eddyflow::models {
namespace {

using graph::Node;
using graph::Region;
using graph::TensorState;
using Names = std::vector<std::string>;

// TensorFlow 1.15's version of the format.
constexpr int kProducer = 134;
// A function repeats a constant up to this size, so that TensorFlow sees its value.
constexpr int64_t kMaxRepeatedElements = 64;

/// What the functions of one loop or branch take from around them, and what the whole waits for.
struct Captures {
  Values values;
  Names controls;
};

/// The graph, or one function.
struct Frame {
  Sheet sheet;
  Frame* parent = nullptr;
  Captures* captures = nullptr;
  /// By tensor, and stacks by the Saved that pops them.
  absl::flat_hash_map<const void*, Value> values;
  absl::flat_hash_map<const Node*, std::string> names;
  /// What a function must run, whatever its results need.
  Names effects;
};

Value argument(const std::string& kind, size_t index, DType dtype) {
  return {nullptr, fmt::format("{}_{}", kind, index), dtype};
}

Values arguments_for(const Captures& captures) {
  Values arguments;
  for (const Value& value : captures.values) arguments.push_back(argument("outer", arguments.size(), value.dtype));
  return arguments;
}

template <class T>
std::vector<T> joined(std::vector<T> front, const std::vector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

void sign(proto::FunctionDef& function, const Values& arguments, const Values& results, const Names& effects) {
  proto::OpDef& signature = *function.mutable_signature();
  signature.set_is_stateful(true);
  const auto declare = [](proto::OpDef::ArgDef& out, const Value& value) {
    out.set_name(value.suffix);
    out.set_type(codecs::to_message(value.dtype));
  };
  for (const Value& value : arguments) declare(*signature.add_input_arg(), value);
  for (const Value& value : results) {
    const Value named = argument("result", signature.output_arg_size(), value.dtype);
    declare(*signature.add_output_arg(), named);
    (*function.mutable_ret())[named.suffix] = value.edge();
  }
  for (const std::string& effect : effects) {
    signature.add_control_output(effect);
    (*function.mutable_control_ret())[effect] = effect;
  }
}

bool touches_state(const Node& node) {
  return !node.regions.empty() ||
         std::ranges::any_of(node.inputs, [](const Tensor& input) { return input.state()->variable() != nullptr; });
}

class GraphWriter {
 public:
  GraphWriter(Export& out, const graph::Graph& graph, const Tensors& given, const std::optional<Tensors>& results,
              bool with_shapes)
      : out_(out), graph_(graph), survey_(graph, given, results), with_shapes_(with_shapes) {}

  void write_graph() {
    Frame root = frame_for(*out_.file.mutable_node(), /*is_function=*/false);
    for (Survey::Kept& kept : survey_.kept) repeat(root, kept.graph);
    write_region(root, graph_.root());
  }

  void write_function(proto::FunctionDef& function, const Tensors& params, const Tensors& results) {
    Frame root = frame_for(*function.mutable_node_def(), /*is_function=*/true);
    Values arguments;
    for (const Tensor& param : params) {
      const bool is_table = param.dtype() == DType::kVariant && param.is_eager();
      root.values[param.state()] =
          arguments.emplace_back(argument("input", arguments.size(), is_table ? DType::kResource : param.dtype()));
    }
    write_region(root, graph_.root());
    sign(function, arguments, read_all(root, results), root.effects);
    for (int i = 0; const Tensor& param : params) {
      write_attr(std::vector{param.shape()}, (*(*function.mutable_arg_attr())[i].mutable_attr())["_output_shapes"]);
      proto::OpDef::ArgDef& declared = *function.mutable_signature()->mutable_input_arg(i++);
      if (param.dtype() != DType::kResource) continue;
      declared.add_handle_data()->set_dtype(codecs::to_message(param.state()->element_dtype));
      codecs::write(param.state()->element_shape, *declared.mutable_handle_data(0)->mutable_shape());
    }
  }

 private:
  Frame frame_for(Sheet::Nodes& nodes, bool is_function, Frame* parent = nullptr, Captures* captures = nullptr) const {
    const auto is_taken = [this](const std::string& name) {
      return graph_.find(name) != nullptr ||
             std::ranges::any_of(survey_.kept, [&](const Survey::Kept& kept) { return kept.names.contains(name); });
    };
    return {Sheet(nodes, is_function, is_taken), parent, captures};
  }

  void repeat(Frame& root, proto::GraphDef& imported) {
    for (proto::NodeDef& original : *imported.mutable_node()) {
      proto::NodeDef& def = *out_.file.add_node() = std::move(original);
      const Node* node = graph_.find(def.name());
      if (node == nullptr) continue;
      if (node->op->name == "Const") write_attr(node->attrs.get<Array>("value"), (*def.mutable_attr())["value"]);
      root.names[node] = def.name();
      for (int i = 0; const Tensor& output : node->outputs) {
        root.values[output.state()] = {&def, i == 0 ? "" : fmt::format(":{}", i),
                                       is_handle(output.dtype()) ? DType::kResource : output.dtype()};
        ++i;
      }
    }
    auto& library = *out_.file.mutable_library();
    library.mutable_gradient()->MergeFrom(imported.library().gradient());
    for (proto::FunctionDef& function : *imported.mutable_library()->mutable_function()) {
      if (!has_function(function.signature().name())) *library.add_function() = std::move(function);
    }
    proto::VersionDef& versions = *out_.file.mutable_versions();
    versions.set_producer(std::min(versions.producer(), imported.versions().producer()));
  }

  bool has_function(const std::string& name) const {
    return std::ranges::any_of(out_.file.library().function(),
                               [&](const auto& function) { return function.signature().name() == name; });
  }

  // Values, and what comes first

  std::optional<Value> find(Frame& frame, const void* key) {
    if (const auto found = frame.values.find(key); found != frame.values.end()) return found->second;
    const std::optional<Value> outer = frame.parent == nullptr ? std::nullopt : find(*frame.parent, key);
    if (!outer) return std::nullopt;
    Values& taken = frame.captures->values;
    const size_t index = std::ranges::find(taken, outer->edge(), &Value::edge) - taken.begin();
    if (index == taken.size()) taken.push_back(*outer);
    return frame.values[key] = argument("outer", index, outer->dtype);
  }

  void wait_for(Frame& frame, const Node* node, Names& controls) {
    for (const Node* owner = node; owner != nullptr; owner = owner->region->owner) {
      if (const auto found = frame.names.find(owner); found != frame.names.end())
        return controls.push_back(found->second);
    }
    if (frame.parent != nullptr) wait_for(*frame.parent, node, frame.captures->controls);
  }

  /// For a ref that is written as a resource, that is its handle.
  Value value(Frame& frame, const TensorState& tensor) {
    const TensorState* state = &tensor;
    if (tensor.ref != nullptr && survey_.is_resource(*tensor.ref)) {
      for (; state->node->op->name == "RefIdentity"; state = &state->node->input(0)) {
        for (const Node* control : state->node->control_inputs) wait_for(frame, control, frame.sheet.controls);
      }
      if (state != tensor.ref) wait_for(frame, state->node, frame.sheet.controls);
      state = tensor.ref;
    }
    const Node* node = state->node;
    const bool is_small = node != nullptr && node->op->name == "Const" && node->control_inputs.empty() &&
                          state->value.size() <= kMaxRepeatedElements;
    if (!is_small || frame.values.contains(state)) {
      if (const std::optional<Value> found = find(frame, state)) return *found;
    }
    if (state->value && !is_handle(state->dtype)) {
      const Scoped unconditional(frame.sheet.controls, {});
      return frame.values[state] = frame.sheet.constant(state->value);
    }
    // A random op's writer looks at its stream itself.
    if (state->is_eager && state->dtype == DType::kResource &&
        dynamic_cast<VariableState*>(state->value.storage().get()) == nullptr)
      return {};
    return stand_in(frame, "a variable, table or tensor that the graph does not hold", state->dtype);
  }

  Value read(Frame& frame, const Tensor& tensor) {
    const Value found = value(frame, *tensor.state());
    // A value that leaves an inlined call comes after all of the call's effects.
    for (const Region* home = tensor.is_eager() ? nullptr : tensor.state()->node->region;
         home != nullptr && home->owner != nullptr; home = home->parent) {
      if (frame.names.contains(home->owner) && is_inlined(*home->owner))
        frame.sheet.controls.push_back(frame.names[home->owner]);
    }
    const bool is_handle_of_ref = found.dtype == DType::kResource && !is_handle(tensor.dtype());
    return is_handle_of_ref ? frame.sheet("ReadVariableOp", {found}, {{"dtype", tensor.dtype()}}) : found;
  }

  /// The results of a function, each from a node of its own.
  Values read_all(Frame& frame, const Tensors& tensors) {
    Values all;
    for (const Tensor& tensor : tensors) {
      frame.sheet.stem = "returned";
      frame.sheet.controls = {};
      const Value found = read(frame, tensor);
      all.push_back(frame.sheet("Identity", {found}));
    }
    frame.sheet.controls = {};
    return all;
  }

  Value stand_in(Frame& frame, const std::string& what, DType dtype) {
    out_.unwritten.push_back(fmt::format("{}, at '{}'", what, frame.sheet.stem));
    const Scoped stem(frame.sheet.stem, frame.sheet.stem + "/runs_only_on_eddyflow");
    return frame.sheet("Placeholder", {}, {{"dtype", dtype}, {"_eddyflow_op", what}});
  }

  // Regions

  void write_region(Frame& frame, const Region& region, const Names& first = {}) {
    // In an ordered region, an effect comes after the one before and after all the reads since.
    Names last_effect;
    Names reads;
    for (const Node* node : region.nodes) {
      if (!survey_.needs(*node) || survey_.keeps(*node) != nullptr || node->op->name == "LoopVariable") continue;
      if (!node->outputs.empty() && frame.values.contains(&node->output())) continue;
      const bool is_ordered = region.ordered && (node->has_effects || touches_state(*node));
      frame.sheet.stem = node->name;
      frame.sheet.controls =
          is_ordered ? joined(first, joined(last_effect, node->has_effects ? reads : Names())) : first;
      for (const Node* control : node->control_inputs) wait_for(frame, control, frame.sheet.controls);
      write_node(frame, *node);
      if (is_ordered) (node->has_effects ? (reads = {}, last_effect = {}) : reads).push_back(node->name);
    }
    frame.effects = joined(std::move(frame.effects), last_effect);
    for (const Node* saved : survey_.stacks_of(&region)) {
      frame.sheet.stem = saved->name;
      frame.sheet.controls = {};
      frame.sheet("StackPushV2", {*find(frame, saved), read(frame, saved->inputs[0])});
      frame.effects.push_back(frame.sheet.last().name());
    }
  }

  void write_node(Frame& frame, const Node& node) {
    Sheet& sheet = frame.sheet;
    for (const Node* saved : survey_.stacks_of(&node))
      frame.values[saved] = sheet("StackV2", {-1}, {{"elem_type", saved->output().dtype}});
    const int before = sheet.size();
    Values outputs;
    try {
      outputs = is_loop(node)     ? write_loop(frame, node)
                : is_branch(node) ? write_branch(frame, node)
                                  : write_plain(frame, node);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnimplemented) throw;
      for (const Tensor& output : node.outputs) outputs.push_back(stand_in(frame, error.message(), output.dtype()));
      if (outputs.empty()) stand_in(frame, error.message(), float32);
    }
    sheet.stem = node.name;
    const bool is_last = sheet.size() > before && std::ranges::all_of(outputs, [&](const Value& output) {
                           return output.node == &sheet.last();
                         });
    if (!is_last || (!outputs.empty() && find_attr(sheet.last(), "_eddyflow_op") != nullptr) ||
        (outputs.size() == 1 && outputs[0].suffix == ":1")) {
      outputs = sheet.add(outputs.empty()       ? "NoOp"
                          : outputs.size() == 1 ? "Identity"
                                                : "IdentityN",
                          {outputs.begin(), outputs.end()});
    }
    proto::NodeDef& def = sheet.last();
    def.set_name(frame.names[&node] = node.name);
    def.set_device(node.device);
    if (node.rule && !is_unimplemented(node))
      write_attr(std::string("CustomGradient"), (*def.mutable_attr())["_gradient_op_type"]);
    std::vector<Shape> shapes;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      frame.values[node.outputs[i].state()] = outputs.at(i);
      shapes.push_back(outputs[i].dtype == DType::kResource ? Shape{} : node.outputs[i].shape());
    }
    if (with_shapes_ && node.regions.empty() && !shapes.empty())
      write_attr(shapes, (*def.mutable_attr())["_output_shapes"]);
  }

  Values write_saved(Frame& frame, const Node& node) {
    const Survey::Stack stack = Survey::stack_for(node);
    if (stack.home == nullptr) fail(ErrorCode::kUnimplemented, "a loop's second derivative or Jacobian");
    if (stack.first == nullptr) return {read(frame, node.inputs[0])};
    wait_for(frame, stack.first, frame.sheet.controls);
    const Value top = frame.sheet("StackPopV2", {*find(frame, &node)}, {{"elem_type", node.output().dtype}});
    frame.effects.push_back(node.name);
    return {top};
  }

  Values write_plain(Frame& frame, const Node& node) {
    const std::string& op = node.op->name;
    if (is_saved(node)) return write_saved(frame, node);
    if (is_unimplemented(node)) fail(ErrorCode::kUnimplemented, "{}", shown_type(node));
    Writing writing{node, {}, frame.sheet};
    for (int i = 0, count = ignores_inputs(node) ? 0 : static_cast<int>(node.inputs.size()); i < count; ++i) {
      const bool is_variable = node.op->input(i, count).role == graph::Role::kVariable;
      writing.inputs.push_back(is_variable ? value(frame, node.input(i)) : read(frame, node.inputs[i]));
    }
    const TensorState* ref = node.outputs.empty() ? nullptr : node.output().ref;
    if (ref == nullptr || !survey_.is_resource(*ref)) return write_op(writing);
    if (op == "RefOfHandle") return writing.inputs;
    if (op == "VariableV2")
      return {writing("VarHandleOp", {},
                      {{"dtype", ref->dtype}, {"shape", ref->element_shape}, {"shared_name", node.name}})};
    if (op != "RefIdentity") {
      write_op(writing);
      frame.sheet.controls = {frame.sheet.last().name()};
    }
    return {writing("ReadVariableOp", {writing[0]}, {{"dtype", ref->dtype}})};
  }

  proto::FunctionDef& add_function(const char* kind) {
    std::string name;
    for (int i = out_.file.library().function_size(); name.empty() || has_function(name); ++i)
      name = fmt::format("{}_{}_{}", kind, i, serial_);
    proto::FunctionDef& function = *out_.file.mutable_library()->add_function();
    function.mutable_signature()->set_name(name);
    return function;
  }

  static void refer_to(const proto::FunctionDef& function, const char* attr, Sheet& sheet) {
    (*sheet.last().mutable_attr())[attr].mutable_func()->set_name(function.signature().name());
  }

  /// TensorFlow's gradient expects a counter and a limit to come first.
  Values write_loop(Frame& frame, const Node& loop) {
    Values initial{frame.sheet.constant(Array::scalar(int32, 0)), frame.sheet.constant(Array::scalar(int32, -1))};
    std::vector<Shape> shapes(initial.size());
    const size_t own = initial.size();
    const Tensors& params = loop.regions[1]->params;
    for (size_t i = 0; i < params.size(); ++i) {
      initial.push_back(read(frame, loop.inputs[i]));
      shapes.push_back(params[i].shape());
    }
    Values carried;
    for (const Value& value : initial) carried.push_back(argument("carried", carried.size(), value.dtype));

    Captures captures;
    const std::array functions{&add_function("while_cond"), &add_function("while_body")};
    std::array<Values, 2> results;
    std::array<Names, 2> effects;
    for (int i = 0; i < 2; ++i) {
      const Region& region = *loop.regions[i];
      Frame inner = frame_for(*functions[i]->mutable_node_def(), /*is_function=*/true, &frame, &captures);
      for (size_t j = 0; j < region.params.size(); ++j) inner.values[region.params[j].state()] = carried[own + j];
      write_region(inner, region);
      results[i] = read_all(inner, region.results);
      inner.sheet.stem = "counter";
      if (i == 0 && is_backward_loop(loop))
        results[0] = {inner.sheet("Less", {carried[0], read(inner, loop.inputs.back())})};
      if (i == 1) results[1] = joined({inner.sheet("Add", {carried[0], 1}), carried[1]}, results[1]);
      effects[i] = std::move(inner.effects);
    }
    const Values outer = arguments_for(captures);
    sign(*functions[0], joined(carried, outer), results[0], effects[0]);
    sign(*functions[1], joined(carried, outer), joined(results[1], outer), effects[1]);

    frame.sheet.controls = joined(std::move(frame.sheet.controls), captures.controls);
    const Values inputs = joined(initial, captures.values);
    shapes.resize(inputs.size(), Shape::unknown_rank());
    const Values all = frame.sheet.add("While", {inputs.begin(), inputs.end()},
                                       {{"output_shapes", shapes}, {"parallel_iterations", int64_t{1}}});
    refer_to(*functions[0], "cond", frame.sheet);
    refer_to(*functions[1], "body", frame.sheet);
    return joined(Values(all.begin() + own, all.begin() + std::ssize(initial)), {frame.sheet.cast(all[0], int64)});
  }

  Values write_inlined(Frame& frame, const Node& branch) {
    const Names outer = std::exchange(frame.effects, {});
    const Names first = frame.sheet.controls;
    write_region(frame, *branch.regions[0], first);
    frame.sheet.stem = branch.name;
    frame.sheet.controls = joined(first, frame.effects);
    const bool keeps_effects = !survey_.stacks_of(branch.regions[0]).empty() || branch.region->owner != nullptr;
    frame.effects = keeps_effects ? joined(outer, frame.effects) : outer;
    return frame.sheet.add("NoOp", {});
  }

  /// What is used outside an arm is one more result, for which the other arm gives anything.
  Values write_branch(Frame& frame, const Node& branch) {
    if (is_inlined(branch)) return write_inlined(frame, branch);
    const Value predicate = read(frame, branch.inputs[0]);
    const Tensors leaks = joined(survey_.leaks(*branch.regions[0]), survey_.leaks(*branch.regions[1]));
    Captures captures;
    const std::array functions{&add_function("cond_true"), &add_function("cond_false")};
    std::array<Values, 2> results;
    std::array<Names, 2> effects;
    for (int i = 0; i < 2; ++i) {
      const Region& arm = *branch.regions[i];
      Frame inner = frame_for(*functions[i]->mutable_node_def(), /*is_function=*/true, &frame, &captures);
      write_region(inner, arm);
      Tensors returned = arm.results;
      for (const Tensor& leak : leaks) {
        const DType dtype = leak.dtype();
        if (is_handle(dtype)) fail(ErrorCode::kUnimplemented, "a TensorArray that is used outside its branch");
        const bool is_own = arm.encloses(*leak.state()->node->region);
        returned.push_back(is_own ? leak
                                  : graph::eager_tensor(dtype == DType::kString ? Array::of_strings({}, {""})
                                                                                : Array::zeros(dtype, {})));
      }
      results[i] = read_all(inner, returned);
      effects[i] = std::move(inner.effects);
    }
    for (int i = 0; i < 2; ++i) sign(*functions[i], arguments_for(captures), results[i], effects[i]);

    frame.sheet.controls = joined(std::move(frame.sheet.controls), captures.controls);
    std::vector<int64_t> dtypes;
    for (const Value& result : results[0]) dtypes.push_back(static_cast<int64_t>(result.dtype));
    std::vector<Shape> shapes(dtypes.size(), Shape::unknown_rank());
    std::ranges::transform(branch.outputs, shapes.begin(), &Tensor::shape);
    const Values inputs = joined({predicate}, captures.values);
    Values outputs =
        frame.sheet.add("If", {inputs.begin(), inputs.end()}, {{"Tout", dtypes}, {"output_shapes", shapes}});
    refer_to(*functions[0], "then_branch", frame.sheet);
    refer_to(*functions[1], "else_branch", frame.sheet);
    for (size_t i = branch.outputs.size(); const Tensor& leak : leaks) frame.values[leak.state()] = outputs[i++];
    return outputs;
  }

  Export& out_;
  const graph::Graph& graph_;
  Survey survey_;
  bool with_shapes_;
  /// Tells this graph's functions from those of another that TensorFlow is given with it.
  int64_t serial_ = graph_.nodes().empty() ? 0 : graph_.nodes().back()->id;
};

}  // namespace

Export::Export() { file.mutable_versions()->set_producer(kProducer); }

void Export::add_graph(const graph::Graph& graph, bool with_shapes) {
  GraphWriter(*this, graph, {}, std::nullopt, with_shapes).write_graph();
}

void Export::add_function(const std::string& name, const graph::Graph& graph, const Tensors& params,
                          const Tensors& results) {
  proto::FunctionDef& function = *file.mutable_library()->add_function();
  function.mutable_signature()->set_name(name);
  GraphWriter(*this, graph, params, results, /*with_shapes=*/false).write_function(function, params, results);
}

}  // namespace eddyflow::models
