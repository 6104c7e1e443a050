#include "models/freeze.h"

#include <absl/strings/strip.h>

#include "codecs/tensors.h"
#include "models/outline.h"

namespace eddyflow::models {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeDef>;
/// What used to be variables, and the dtypes of their values.
using Frozen = std::map<Edge, proto::DataType>;

constexpr int kMaxCallDepth = 100;

void become(proto::NodeDef& node, const char* op,
            std::initializer_list<std::pair<const char*, proto::DataType>> types) {
  node.set_op(op);
  node.clear_attr();
  for (const auto& [name, type] : types) (*node.mutable_attr())[name].set_type(type);
}

class Freezer {
 public:
  explicit Freezer(proto::GraphDef& graph) : library_(*graph.mutable_library()) {
    for (const proto::FunctionDef& function : library_.function()) functions_[function.signature().name()] = &function;
  }

  void follow(const Outline& outline, Nodes& nodes, Frozen& frozen, proto::FunctionDef* function = nullptr) {
    for (const int index : outline.order()) {
      proto::NodeDef& node = nodes[index];
      std::map<int, proto::DataType> inputs;
      for (int i = 0; const Edge edge : outline[index].inputs) {
        if (frozen.contains(edge)) inputs[i] = frozen[edge];
        ++i;
      }
      if (inputs.empty()) continue;
      const std::string op(absl::StripPrefix(node.op(), "Ref"));
      const proto::DataType type = inputs.begin()->second;
      if (op == "Enter" || op == "Switch" || (op == "Identity" && node.attr().at("T").type() == proto::DT_RESOURCE)) {
        node.set_op(op);
        (*node.mutable_attr())["T"].set_type(type);
        frozen[{index, 0}] = frozen[{index, 1}] = type;
      } else if (op.ends_with("While") || op.ends_with("If") || op.ends_with("Case") ||
                 op.ends_with("PartitionedCall")) {
        pass_into(node, inputs);
        for (const auto& [i, each] : op.ends_with("While") ? inputs : decltype(inputs)()) frozen[{index, i}] = each;
      } else {
        read_from(node, type, nodes, function);
      }
    }
  }

 private:
  /// In a function, an edge names the output that it comes from.
  static void rename_output(const std::string& node, const char* old, proto::FunctionDef* function) {
    const auto rename = [&](std::string& edge) {
      if (edge == node + old) edge = node + ":output:0";
    };
    if (function == nullptr) return;
    for (proto::NodeDef& user : *function->mutable_node_def()) std::ranges::for_each(*user.mutable_input(), rename);
    for (auto& [name, edge] : *function->mutable_ret()) rename(edge);
  }

  static void read_from(proto::NodeDef& node, proto::DataType type, Nodes& nodes, proto::FunctionDef* function) {
    const std::string op = node.op();
    const auto type_of = [&](const char* attr) { return (*node.mutable_attr())[attr].type(); };
    if (op == "ReadVariableOp") {
      become(node, "Identity", {{"T", type}});
      rename_output(node.name(), ":value:0", function);
    } else if (op == "ResourceGather" && (*node.mutable_attr())["batch_dims"].i() == 0) {
      become(node, "GatherV2", {{"Tparams", type}, {"Tindices", type_of("Tindices")}, {"Taxis", proto::DT_INT32}});
      proto::NodeDef& axis = *nodes.Add();
      axis.set_name(node.name() + "/frozen_axis");
      become(axis, "Const", {{"dtype", proto::DT_INT32}});
      write_attr(Array::scalar(int32, 0), (*axis.mutable_attr())["value"]);
      node.add_input(axis.name() + (function == nullptr ? "" : ":output:0"));
      std::rotate(node.mutable_input()->begin() + 2, node.mutable_input()->end() - 1, node.mutable_input()->end());
    } else if (op == "ResourceGatherNd") {
      become(node, "GatherNd", {{"Tparams", type}, {"Tindices", type_of("Tindices")}});
    } else if (op.starts_with("Resource") || op.find("Var") != std::string::npos || op.starts_with("Assign") ||
               op.starts_with("Scatter") || op.find("Apply") != std::string::npos) {
      if (op != "ScatterNd")
        fail(ErrorCode::kValue, "the graph cannot be frozen, since the {} '{}' needs a variable", op, node.name());
    }
  }

  /// Gives a call copies of its functions, which take values where they took handles.
  void pass_into(proto::NodeDef& call, const std::map<int, proto::DataType>& inputs) {
    const bool is_loop = call.op().ends_with("While");
    const int first = call.op().ends_with("If") || call.op().ends_with("Case") ? 1 : 0;
    auto& attrs = *call.mutable_attr();
    Frozen arguments;
    for (const auto& [i, type] : inputs) {
      if (i < first) continue;
      attrs[is_loop ? "T" : "Tin"].mutable_list()->set_type(i - first, type);
      arguments[{-1, i - first}] = type;
      auto& shapes = *attrs["output_shapes"].mutable_list()->mutable_shape();
      if (is_loop && i < shapes.size()) (shapes[i] = {}).set_unknown_rank(true);
    }
    if (call.op().ends_with("Call")) attrs.erase("output_shapes");
    attrs.erase("_output_shapes");
    attrs.erase("_read_only_resource_inputs");
    for (auto& [name, attr] : attrs) {
      if (attr.has_func()) specialize(*attr.mutable_func(), arguments, name == "body");
      for (int i = 0; i < attr.list().func_size(); ++i)
        specialize(*attr.mutable_list()->mutable_func(i), arguments, false);
    }
  }

  void specialize(proto::NameAttrList& callee, Frozen frozen, bool returns_them) {
    const auto original = functions_.find(callee.name());
    if (original == functions_.end() || ++depth_ > kMaxCallDepth)
      fail(ErrorCode::kValue, "the function {} is missing, or calls itself", callee.name());
    proto::FunctionDef& function = *library_.add_function() = *original->second;
    proto::OpDef& signature = *function.mutable_signature();
    callee.set_name(fmt::format("{}_frozen_{}", callee.name(), library_.function_size()));
    signature.set_name(callee.name());
    function.mutable_attr()->erase("_input_shapes");
    function.clear_resource_arg_unique_id();
    for (const auto& [edge, type] : frozen) {
      if (edge.index >= signature.input_arg_size() || (returns_them && edge.index >= signature.output_arg_size()))
        fail(ErrorCode::kValue, "{} does not take the tensors that it is given", callee.name());
      function.mutable_arg_attr()->erase(edge.index);
      for (auto* argument : {signature.mutable_input_arg(edge.index),
                             returns_them ? signature.mutable_output_arg(edge.index) : nullptr}) {
        if (argument == nullptr) continue;
        argument->set_type(type);
        argument->clear_handle_data();
      }
    }
    follow(Outline(*original->second, functions_, {}), *function.mutable_node_def(), frozen, &function);
    --depth_;
  }

  proto::FunctionDefLibrary& library_;
  Outline::Functions functions_;
  int depth_ = 0;
};

}  // namespace

proto::GraphDef extract_sub_graph(const proto::GraphDef& graph, const std::vector<std::string>& nodes) {
  absl::flat_hash_map<std::string, const proto::NodeDef*> unneeded;
  for (const proto::NodeDef& node : graph.node()) unneeded[node.name()] = &node;
  for (const std::string& name : nodes) {
    if (!unneeded.contains(name)) fail(ErrorCode::kValue, "{} is not in graph", name);
  }
  for (std::vector<std::string> pending = nodes; !pending.empty();) {
    const auto found = unneeded.extract(split_tensor_name(pending.back()).first);
    pending.pop_back();
    if (found) pending.insert(pending.end(), found.mapped()->input().begin(), found.mapped()->input().end());
  }
  proto::GraphDef part;
  *part.mutable_library() = graph.library();
  *part.mutable_versions() = graph.versions();
  for (const proto::NodeDef& node : graph.node()) {
    if (!unneeded.contains(node.name())) *part.add_node() = node;
  }
  return part;
}

void freeze(proto::GraphDef& graph, const std::map<std::string, Array>& values) {
  const Outline outline(graph, {});
  Frozen frozen;
  for (const auto& [name, value] : values) {
    const int index = outline.find(name, "a variable");
    proto::NodeDef& node = *graph.mutable_node(index);
    become(node, "Const", {{"dtype", frozen[{index, 0}] = codecs::to_message(value.dtype())}});
    write_attr(value, (*node.mutable_attr())["value"]);
  }
  Freezer(graph).follow(outline, *graph.mutable_node(), frozen);
}

}  // namespace eddyflow::models
