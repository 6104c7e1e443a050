#include "models/reading.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "autodiff/backprop.h"
#include "codecs/tensors.h"
#include "graph/control.h"

namespace eddyflow::models {
namespace {

using graph::Node;

// Before this version, an empty shape meant an unknown one.
constexpr int kScalarShapesSince = 22;
constexpr int kMaxCallDepth = 100;
// Functions are built anew for each call, so a small file could otherwise stand for any number.
constexpr int64_t kMaxNodes = 4'000'000;

auto& readers() {
  static auto& all = *new absl::flat_hash_map<std::string, Reader>;
  return all;
}

std::string as_text(const proto::AttrValue& value) {
  if (value.has_b()) return value.b() ? "true" : "false";
  if (value.has_i()) return std::to_string(value.i());
  return value.s() + absl::StrJoin(value.list().i(), ",") + absl::StrJoin(value.list().type(), ",");
}

graph::Attrs attrs_of(const proto::NodeDef& def, const OpSignature& signature) {
  for (const auto& [name, wanted] : signature.fixed) {
    const proto::AttrValue* value = find_attr(def, name);
    if (value != nullptr && as_text(*value) != wanted)
      fail(ErrorCode::kUnimplemented, "{} with {}={}", def.op(), name, as_text(*value));
  }
  graph::Attrs attrs;
  for (const std::string& name : signature.attrs) {
    const proto::AttrValue* value = find_attr(def, name);
    if (auto attr = value == nullptr ? std::nullopt : read_attr(*value)) attrs.add(name, std::move(*attr));
  }
  return attrs;
}

Node& add_named(const char* op, Tensors inputs, graph::Attrs attrs, const std::string& name) {
  return *apply_op(graph::find_op(op), std::move(inputs), std::move(attrs), name + "/").node;
}

/// A TensorArray's flow is a float in a file. Arithmetic on it only says what comes first.
void turn_flows_into_floats(const proto::NodeDef& def, const OpSignature& signature, Tensors& inputs) {
  const std::string& op = def.op();
  if (op.starts_with("TensorArray") || op.starts_with("Identity") || op.ends_with("NextIteration") ||
      op == "StopGradient" || op.ends_with("While") || op.ends_with("If") || op.ends_with("Call"))
    return;
  const std::vector<proto::DataType> types = types_of(signature.inputs, def);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != DType::kVariant || types[i] != proto::DT_FLOAT || inputs[i].is_eager()) continue;
    const Scoped after(graph::current_graph()->control_inputs, {inputs[i].state()->node});
    inputs[i] = make_constant(Array::scalar(float32, 0));
  }
}

Node& build_by_reader(const Reader& reader, Reading& reading, const std::string& name) {
  graph::Graph& graph = *graph::current_graph();
  const size_t first = graph.region->nodes.size();
  Tensors outputs = reader(reading);
  std::vector<Node*> controls = graph.control_inputs;
  std::ranges::copy_if(std::span(graph.region->nodes).subspan(first), std::back_inserter(controls), &Node::has_effects);
  if (outputs.empty()) {
    for (const Tensor& input : reading.inputs) {
      if (!input.is_eager()) controls.push_back(input.state()->node);
    }
  }
  const Scoped after(graph.control_inputs, controls);
  const graph::Attrs attrs{{"N", std::ssize(outputs)}, {"op", reading.def.op()}};
  const char* op = outputs.empty() ? "NoOp" : outputs.size() == 1 ? "Identity" : "IdentityN";
  return add_named(op, std::move(outputs), attrs, name);
}

/// A restore checks its values against their variables before any is assigned.
void expect_from_restore(const Node& assign) {
  const graph::Attr* validates = assign.attrs.find("validate_shape");
  if (validates != nullptr && !assign.attrs.get<bool>("validate_shape")) return;
  const graph::TensorState* value = &assign.input(1);
  while (value->node != nullptr && value->node->op->name == "Identity") value = &value->node->input(0);
  const Shape& shape = assign.input(0).variable()->element_shape;
  if (value->node != nullptr && value->node->op->name == "RestoreV2" && value->shape.is_compatible_with(shape))
    value->node->output(value->index).shape = value->shape.merge_with(shape);
}

Node& build_as_it_stands(Reading& reading, const std::string& name) {
  const std::string& op = reading.def.op();
  const char* built = op == "Variable" ? "VariableV2" : op.c_str();
  graph::Attrs attrs;
  if ((op == "Variable" || (op == "Placeholder" && reading.state.library.producer < kScalarShapesSince)) &&
      reading.attr("shape").shape().dim().empty())
    attrs.add("shape", Shape::unknown_rank());
  if (op == "Placeholder") attrs.add("element_dtype", float32);
  if (op == "IdentityN") attrs.add("N", std::ssize(reading.inputs));
  if (op == "Identity" && reading[0].state()->is_ref && name.ends_with("/read")) built = "RefIdentity";
  for (const auto& [key, value] : reading.attrs) attrs.add(key, value);
  Node& node = add_named(built, reading.inputs, std::move(attrs), name);
  if (op == "Assign" || op == "AssignVariableOp") expect_from_restore(node);
  return node;
}

Node& build_known(const Vertex& vertex, Tensors inputs, const std::string& name, ImportState& state) {
  const proto::NodeDef& def = *vertex.def;
  Reading reading{def, std::move(inputs), {}, state};
  if (const proto::AttrValue* lost = find_attr(def, "_eddyflow_op"))
    fail(ErrorCode::kUnimplemented, "{}, which Eddyflow could not write to this file", lost->s());
  if (state.library.find(def.op()) != nullptr) {
    proto::NameAttrList function;
    function.set_name(def.op());
    *function.mutable_attr() = def.attr();
    return build_by_reader([&](Reading& r) { return r.call(function, r.inputs); }, reading, name);
  }
  const OpSignature* signature = find_signature(def.op());
  if (signature == nullptr) fail(ErrorCode::kUnimplemented, "the op {}", def.op());
  reading.attrs = attrs_of(def, *signature);
  turn_flows_into_floats(def, *signature, reading.inputs);
  if (def.op().starts_with("TensorList") && signature->inputs[0].dtype == DType::kVariant &&
      reading[0].state()->element_dtype == kOpaque) {
    const DType dtype = find_attr(def, "element_dtype") == nullptr ? kOpaque : reading.dtype("element_dtype");
    if (dtype != DType::kVariant) reading.inputs[0] = variant_as(reading[0], dtype, /*is_list=*/true);
  }
  const Reader* reader = find_reader(def.op());
  return reader != nullptr ? build_by_reader(*reader, reading, name) : build_as_it_stands(reading, name);
}

}  // namespace

void take_recorded_shapes(const proto::NodeDef& def, const Node& node) {
  const proto::AttrValue* recorded = find_attr(def, "_output_shapes");
  const int count = recorded == nullptr ? 0 : std::min<int>(recorded->list().shape_size(), std::ssize(node.outputs));
  for (int i = 0; i < count && node.op->name != "Placeholder"; ++i) {
    graph::TensorState& output = node.output(i);
    const Shape shape = codecs::read_shape(recorded->list().shape(i));
    if (!is_handle(output.dtype) && output.ref == nullptr && output.shape.is_compatible_with(shape))
      output.shape = output.shape.merge_with(shape);
  }
}

const proto::AttrValue& Reading::attr(const std::string& name) const {
  const proto::AttrValue* found = find_attr(def, name);
  return found == nullptr ? proto::AttrValue::default_instance() : *found;
}

DType Reading::dtype(const std::string& name) const { return codecs::read_dtype(attr(name).type()); }

Tensors Reading::call(const proto::NameAttrList& function, const Tensors& arguments) const {
  const proto::FunctionDef* called = state.library.find(function.name());
  if (called == nullptr) fail(ErrorCode::kUnimplemented, "the function {}, which is not in the file", function.name());
  if (std::cmp_not_equal(called->signature().input_arg_size(), arguments.size()))
    fail(ErrorCode::kValue, "{} takes {} tensors, but is given {}", function.name(),
         called->signature().input_arg_size(), arguments.size());
  const Scoped deeper(state.call_depth, state.call_depth + 1);
  if (state.call_depth > kMaxCallDepth)
    fail(ErrorCode::kResourceExhausted, "calls may be nested at most {} deep, and not without end", kMaxCallDepth);
  proto::NodeDef instance;
  *instance.mutable_attr() = function.attr();
  const Outline& outline = state.library.outline(function.name(), instance);
  // Names would grow with the depth of the calls.
  const std::string prefix = graph::current_graph()->name_scope.substr(0, 200);
  return build_outline(outline, arguments, choose_names(outline, prefix), state);
}

Tensor variant_as(const Tensor& x, DType dtype, bool is_list) {
  return call_op("VariantAs", {x}, {{"dtype", dtype}, {"is_list", is_list}});
}

const Reader* find_reader(const std::string& op) {
  const auto found = readers().find(op);
  return found == readers().end() ? nullptr : &found->second;
}

void add_readers(const char* ops, const Reader& reader) {
  for (const absl::string_view op : absl::StrSplit(ops, ' ')) readers()[op] = reader;
}

Node& build_op(const Vertex& vertex, Tensors inputs, const std::string& name, ImportState& state) {
  if (++state.nodes > kMaxNodes)
    fail(ErrorCode::kResourceExhausted, "a model may have at most {} ops, counting each call anew", kMaxNodes);
  Node* node = nullptr;
  try {
    node = &build_known(vertex, inputs, name, state);
  } catch (const Error& error) {
    const bool is_lacking = error.code() == ErrorCode::kUnimplemented;
    if (error.code() == ErrorCode::kResourceExhausted || error.code() == ErrorCode::kInternal) throw;
    if (!is_lacking && !state.has_gaps)
      fail(ErrorCode::kValue, "cannot import the {} '{}': {}", vertex.def->op(), vertex.def->name(), error.message());
    const bool is_named = error.message().find(vertex.def->op()) != std::string::npos || error.op().empty();
    node = &build_gap(vertex, std::move(inputs), name,
                      is_named ? error.message() : vertex.def->op() + ": " + error.message(), state);
  }
  node->is_imported = true;
  take_recorded_shapes(*vertex.def, *node);
  if (const proto::AttrValue* own = find_attr(*vertex.def, "_gradient_op_type");
      own != nullptr && own->s().starts_with("CustomGradient")) {
    node->rule = std::make_shared<graph::GradientRule>([](autodiff::Backprop& b) {
      fail(ErrorCode::kUnimplemented, "'{}' had a custom gradient, which is not loaded from a file", b.node.name);
    });
  }
  return *node;
}

Node& build_gap(const Vertex& vertex, Tensors inputs, const std::string& name, const std::string& reason,
                ImportState& state) {
  const proto::NodeDef& def = *vertex.def;
  const OpSignature* signature = find_signature(def.op());
  std::vector<proto::DataType> types = signature == nullptr ? vertex.used_as : types_of(signature->outputs, def);
  types.resize(std::max({types.size(), vertex.used_as.size(), size_t{1}}));
  std::vector<int64_t> dtypes;
  for (proto::DataType type : types) {
    for (const char* guess : {"dtype", "out_type", "T"}) {
      if (const proto::AttrValue* attr = find_attr(def, guess); attr != nullptr && type == proto::DT_INVALID)
        type = attr->type();
    }
    try {
      dtypes.push_back(static_cast<int64_t>(codecs::read_dtype(type)));
    } catch (const Error&) {
      dtypes.push_back(static_cast<int64_t>(float32));
    }
  }
  state.has_gaps = true;
  Node& gap =
      add_named("Unimplemented", std::move(inputs), {{"op", def.op()}, {"reason", reason}, {"Tout", dtypes}}, name);
  gap.rule = std::make_shared<graph::GradientRule>([](autodiff::Backprop& b) {
    fail(ErrorCode::kUnimplemented, "the gradient needs what Eddyflow lacks: {}", b.attr<std::string>("reason"));
  });
  return gap;
}

const Node* made_by(const Tensor& tensor, std::string_view op) {
  const Node* node = tensor.state()->node;
  if (node != nullptr && node->op->name.starts_with("Identity") && node->attrs.find("op") != nullptr)
    node = node->input(tensor.state()->index).node;
  return node != nullptr && node->op->name == op ? node : nullptr;
}

std::string_view shown_type(const Node& node) {
  if (node.attrs.find("op") != nullptr) return node.attrs.get<std::string>("op");
  if (node.op->name == "LoopVariable") return node.region->kind == graph::Region::Kind::kTest ? "Merge" : "Identity";
  return node.op->name == "RefIdentity" ? "Identity" : std::string_view(node.op->name);
}

}  // namespace eddyflow::models
