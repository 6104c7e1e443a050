#include "models/import.h"

#include "codecs/files.h"
#include "graph/control.h"
#include "models/reading.h"

namespace eddyflow::models {
namespace {

/// The graph as it is now named. Its constants' values are left out, since their nodes hold them.
proto::GraphDef renamed(const proto::GraphDef& source, const Outline& outline, const std::vector<std::string>& names,
                        const std::map<std::string, std::string>& new_names, const ImportOptions& options) {
  proto::GraphDef graph;
  *graph.mutable_library() = source.library();
  *graph.mutable_versions() = source.versions();
  for (int i = 0; i < outline.size(); ++i) {
    const proto::NodeDef& old = *outline[i].def;
    proto::NodeDef& node = *graph.add_node();
    node.set_name(names[i]);
    node.set_op(old.op());
    node.set_device(old.device());
    for (const Edge edge : outline[i].inputs)
      node.add_input(edge.is_given()   ? options.input_map[edge.index].second.name()
                     : edge.index == 0 ? names[edge.node]
                                       : fmt::format("{}:{}", names[edge.node], edge.index));
    for (const int control : outline[i].controls) node.add_input("^" + names[control]);
    const graph::Node* built = graph::current_graph()->find(names[i]);
    for (const auto& [name, value] : old.attr()) {
      if (name == "value" && built != nullptr && built->op->name == "Const") continue;
      proto::AttrValue& copy = (*node.mutable_attr())[name] = value;
      if ((name == "frame_name" || name == "shared_name") && !value.s().empty()) copy.set_s(options.prefix + value.s());
      if (name != "_class") continue;
      copy.mutable_list()->clear_s();
      for (const std::string& place : value.list().s()) {
        const auto found = new_names.find(place.substr(place.find('@') + 1));
        if (found != new_names.end()) copy.mutable_list()->add_s("loc:@" + found->second);
      }
    }
  }
  return graph;
}

graph::Graph& target_graph() {
  graph::Graph* graph = graph::current_graph();
  if (graph == nullptr) fail(ErrorCode::kRuntime, "a model is imported into a graph, and there is none");
  return *graph;
}

/// What replaces a tensor of the file.
Tensor replacement(const Outline& outline, const std::string& name, const Tensor& given) {
  const auto [node_name, index] = split_tensor_name(name);
  const proto::NodeDef& node = *outline[outline.find(node_name, "input_map")].def;
  const OpSignature* signature = find_signature(node.op());
  if (signature == nullptr) return given;
  if (given.dtype() == DType::kResource && node.op().starts_with("Variable")) return call_op("RefOfHandle", {given});
  const std::vector<proto::DataType> types = types_of(signature->outputs, node);
  if (std::cmp_greater_equal(index, types.size()))
    fail(ErrorCode::kValue, "input_map names '{}', which is not in the graph", name);
  if (types[index] != proto::DT_INVALID && types[index] != static_cast<int>(given.dtype()) &&
      !is_handle(given.dtype())) {
    fail(ErrorCode::kValue, "input_map gives {} for '{}', which is {}", name_of(given.dtype()), name,
         proto::DataType_Name(types[index]));
  }
  return given;
}

}  // namespace

Library::Library(const proto::GraphDef& graph) : producer(graph.versions().producer()) {
  for (const proto::FunctionDef& function : graph.library().function())
    functions_[function.signature().name()] = &function;
}

const proto::FunctionDef* Library::find(const std::string& name) const {
  const auto found = functions_.find(name);
  return found == functions_.end() ? nullptr : found->second;
}

const Outline& Library::outline(const std::string& name, const proto::NodeDef& call) {
  const proto::FunctionDef* function = find(name);
  if (function == nullptr) fail(ErrorCode::kUnimplemented, "the function {}, which is not in the file", name);
  if (function->signature().attr_size() > 0) return instances_.emplace_back(*function, functions_, call);
  return outlines_.try_emplace(name, *function, functions_, call).first->second;
}

std::vector<std::string> choose_names(const Outline& outline, const std::string& prefix) {
  graph::Graph& graph = target_graph();
  const Scoped top(graph.name_scope, "");
  std::vector<std::string> names(outline.size());
  // A file may have names that differ only in case, which new names do not.
  for (int i = 0; i < outline.size(); ++i) {
    const std::string name = prefix + outline[i].def->name();
    if (name.ends_with('/')) fail(ErrorCode::kValue, "'{}' is not a valid name for an op", name);
    if (graph.unique_name(name, /*mark_as_used=*/false) == name) names[i] = name;
  }
  for (const std::string& name : names) graph.unique_name(name);
  for (int i = 0; i < outline.size(); ++i) {
    if (names[i].empty()) names[i] = graph.unique_name(prefix + outline[i].def->name());
  }
  return names;
}

std::map<std::string, std::string> import_graph(const proto::GraphDef& source, const ImportOptions& options) {
  graph::Graph& graph = target_graph();
  std::vector<std::string> replaced;
  for (const auto& [name, tensor] : options.input_map) replaced.push_back(name);
  const Outline outline(source, replaced);
  const std::vector<std::string> names = choose_names(outline, options.prefix);
  Tensors given;
  for (const auto& [name, tensor] : options.input_map) given.push_back(replacement(outline, name, tensor));

  Library library(source);
  ImportState state{library};
  const int64_t begin = graph::next_node_id();
  // Of a graph, only what is needed runs. Where all effects do, a branch that is always taken keeps it so.
  const auto build = [&](int arm) {
    graph.region->ordered = false;
    return arm == 0 ? build_outline(outline, given, names, state) : Tensors();
  };
  graph.region->ordered ? void(build_branch(graph, make_constant(Array::scalar(boolean, true)), build))
                        : void(build(0));

  std::map<std::string, std::string> new_names;
  for (int i = 0; i < outline.size(); ++i) new_names[outline[i].def->name()] = names[i];
  const auto is_plain_input = [&](const Tensor& tensor) {
    return !tensor.is_eager() && tensor.state()->node->region == graph.region && !is_handle(tensor.dtype());
  };
  if (!graph.is_function() && graph.region->owner == nullptr && graph.control_inputs.empty() &&
      std::ranges::all_of(given, is_plain_input))
    graph.imports.push_back(
        {begin, graph::next_node_id(), codecs::serialize(renamed(source, outline, names, new_names, options))});
  return new_names;
}

Tensors import_call(Library& library, const std::string& function, const Tensors& arguments) {
  const graph::NameScope scope(&target_graph(), "StatefulPartitionedCall");
  ImportState state{library};
  proto::NameAttrList called;
  called.set_name(function);
  return Reading{proto::NodeDef::default_instance(), {}, {}, state}.call(called, arguments);
}

}  // namespace eddyflow::models
