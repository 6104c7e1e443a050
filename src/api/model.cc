#include <absl/container/flat_hash_set.h>
#include <eddyflow/model.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <set>

#include "api/runner.h"
#include "codecs/files.h"
#include "graph/building.h"
#include "graph/control.h"
#include "models/import.h"
#include "models/model_files.h"

namespace eddyflow {
namespace {

namespace fs = std::filesystem;
/// From the names that callers use to those of the graph's tensors.
using Names = std::map<std::string, std::string>;

struct Signature {
  Names inputs;
  Names outputs;
};

Names names_in(const google::protobuf::Map<std::string, proto::TensorInfo>& tensors) {
  Names names;
  for (const auto& [key, info] : tensors) {
    if (!info.has_coo_sparse()) {
      names[key] = info.name();
      continue;
    }
    names[key + "/indices"] = info.coo_sparse().indices_tensor_name();
    names[key + "/values"] = info.coo_sparse().values_tensor_name();
    names[key + "/dense_shape"] = info.coo_sparse().dense_shape_tensor_name();
  }
  return names;
}

/// From a graph's placeholders to what nothing uses.
Signature ends_of(const proto::GraphDef& file, const graph::Graph& graph) {
  absl::flat_hash_set<std::string> used;
  for (const proto::NodeDef& node : file.node()) {
    for (const std::string& input : node.input()) used.insert(models::split_tensor_name(input).first);
  }
  Signature ends;
  for (const proto::NodeDef& def : file.node()) {
    const graph::Node* node = graph.find(def.name());
    if (node == nullptr || node->region->owner != nullptr || node->outputs.empty()) continue;
    const bool is_value =
        !is_handle(node->output().dtype) && !node->has_effects && node->output().ref == nullptr && !def.input().empty();
    if (def.op() == "Placeholder") ends.inputs[def.name()] = def.name();
    if (is_value && !used.contains(def.name()) && !def.name().starts_with("save"))
      ends.outputs[def.name()] = def.name();
  }
  return ends;
}

std::string keys_of(const auto& map) {
  std::vector<std::string> keys;
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys.empty() ? "none" : fmt::format("{}", fmt::join(keys, ", "));
}

/// Names come from the file, and must not steer a terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c != '\n' && std::iscntrl(c) != 0; }, '?');
  return text;
}

}  // namespace

struct Model::State {
  std::string path;
  graph::Graph graph;
  std::map<std::string, Signature> signatures;
  proto::SaverDef saver;
  models::Start start;
  std::once_flag started;
  std::shared_ptr<api::Resources> resources = std::make_shared<api::Resources>();
  std::mutex mutex;
  /// By the feeds, a null, and the fetches.
  std::map<std::vector<const void*>, api::Runner> runners;

  const graph::Node& node(const std::string& name) const {
    const graph::Node* found = graph.find(models::split_tensor_name(name).first);
    if (found == nullptr) fail(ErrorCode::kNotFound, "{} has nothing named '{}'", path, name);
    return *found;
  }

  Tensor tensor(const std::string& name) const {
    const Tensors& outputs = node(name).outputs;
    const size_t index = models::split_tensor_name(name).second;
    if (index >= outputs.size()) fail(ErrorCode::kNotFound, "{} has no tensor named '{}'", path, name);
    return outputs[index];
  }

  const Signature& signature(const std::string& key) const {
    const auto found = key.empty() && signatures.size() == 1 ? signatures.begin()
                                                             : signatures.find(key.empty() ? "serving_default" : key);
    if (found == signatures.end())
      fail(ErrorCode::kNotFound, "{} has no signature '{}'; it has {}", path, key.empty() ? "serving_default" : key,
           keys_of(signatures));
    return found->second;
  }

  Tensor input(const std::string& name, const std::string& key) const {
    const bool has_one = !key.empty() || signatures.size() == 1 || signatures.contains("serving_default");
    const Names& known = has_one ? signature(key).inputs : Names();
    if (known.contains(name)) return tensor(known.at(name));
    if (graph.find(models::split_tensor_name(name).first) == nullptr)
      fail(ErrorCode::kNotFound, "{} has no input '{}'; it has {}", path, name, keys_of(known));
    return tensor(name);
  }

  void run_op(const std::string& name, const Names& fed) const {
    lower::Signature run{.graph = &graph, .targets = {&node(name)}};
    Arrays values;
    for (const auto& [feed, text] : fed) {
      run.feeds.push_back(tensor(feed));
      values.push_back(Array::of_strings({}, {text}));
    }
    api::Runner(std::move(run), resources).run(std::move(values));
  }

  void make_ready() {
    std::call_once(started, [&] {
      if (!start.checkpoint.empty())
        run_op(saver.restore_op_name(), {{saver.filename_tensor_name(), start.checkpoint}});
      if (!start.init_op.empty()) run_op(start.init_op, start.assets);
    });
  }

  Named run(const Names& outputs, const Named& inputs, const std::string& key) {
    make_ready();
    lower::Signature wanted{.graph = &graph};
    Arrays arguments;
    for (const auto& [name, value] : inputs) {
      wanted.feeds.push_back(input(name, key));
      arguments.push_back(api::value_of(value));
    }
    std::vector<const void*> ids;
    std::ranges::transform(wanted.feeds, std::back_inserter(ids), &Tensor::state);
    ids.push_back(nullptr);
    for (const auto& [name, tensor_name] : outputs) {
      const bool is_op = node(tensor_name).outputs.empty();
      is_op ? wanted.targets.push_back(&node(tensor_name)) : wanted.fetches.push_back(tensor(tensor_name));
      ids.push_back(is_op ? static_cast<const void*>(wanted.targets.back()) : wanted.fetches.back().state());
    }
    api::Runner& runner = [&]() -> api::Runner& {
      const std::lock_guard lock(mutex);
      return runners.try_emplace(std::move(ids), std::move(wanted), resources).first->second;
    }();
    Arrays values = runner.run(std::move(arguments));
    Named results;
    for (const auto& [name, tensor_name] : outputs) {
      if (!node(tensor_name).outputs.empty()) results[name] = graph::eager_tensor(std::move(values[results.size()]));
    }
    return results;
  }
};

Model::Model(const std::string& path, const std::vector<std::string>& tags) : state_(std::make_shared<State>()) {
  State& state = *state_;
  state.path = path;
  proto::MetaGraphDef meta;
  std::error_code ignored;
  const bool is_inside = fs::path(path).stem() == "saved_model" && fs::is_regular_file(path, ignored);
  if (is_inside || fs::is_directory(path, ignored)) {
    const std::string folder = is_inside ? fs::absolute(path).parent_path().string() : path;
    meta = models::read_saved_model(folder, tags.empty() ? std::nullopt : std::optional(tags));
    state.start = models::start_of(meta, folder);
  } else if (path.ends_with(".meta")) {
    meta = models::read_meta_graph(path);
    if (meta.has_saver_def()) state.start.checkpoint = fs::path(path).replace_extension();
  } else {
    codecs::read_message(path, *meta.mutable_graph_def());
    if (meta.graph_def().node().empty()) fail(ErrorCode::kDataLoss, "{} holds no nodes, and so is no GraphDef", path);
  }
  try {
    const Scoped current(graph::thread_graph(), &state.graph);
    models::import_graph(meta.graph_def());
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", path, error.message());
  }
  state.graph.imports.clear();
  state.saver = meta.saver_def();
  for (const auto& [key, signature] : meta.signature_def()) {
    if (!key.starts_with("__saved_model"))
      state.signatures[key] = {names_in(signature.inputs()), names_in(signature.outputs())};
  }
  if (state.signatures.empty() && !meta.has_object_graph_def())
    state.signatures["serving_default"] = ends_of(meta.graph_def(), state.graph);
}

Model::Named Model::run(const Named& inputs, const std::string& signature) const {
  for (const auto& [name, tensor] : state_->signature(signature).inputs) {
    if (!inputs.contains(name) && !inputs.contains(tensor) &&
        state_->input(name, signature).state()->node->op->name == "Placeholder")
      fail(ErrorCode::kValue, "the model needs the input '{}'", name);
  }
  return state_->run(state_->signature(signature).outputs, inputs, signature);
}

Model::Named Model::fetch(const std::vector<std::string>& outputs, const Named& inputs,
                          const std::string& signature) const {
  Names names;
  for (const std::string& name : outputs) names[name] = name;
  return state_->run(names, inputs, signature);
}

DType Model::input_dtype(const std::string& name, const std::string& signature) const {
  return state_->input(name, signature).dtype();
}

std::string Model::describe() const {
  std::string text;
  const auto add_line = [&](std::string_view kind, const std::string& name, DType dtype, const Shape& shape) {
    text += fmt::format("  {}{}: {} {}\n", kind, name, name_of(dtype), shape.to_string());
  };
  for (const auto& [key, signature] : state_->signatures) {
    text += fmt::format("signature {}\n", key);
    for (const auto& [kind, names] : {std::pair("input ", &signature.inputs), {"output ", &signature.outputs}}) {
      for (const auto& [name, tensor_name] : *names) {
        const graph::Node* node = state_->graph.find(models::split_tensor_name(tensor_name).first);
        if (node != nullptr && !node->outputs.empty())
          add_line(kind, name, state_->tensor(tensor_name).dtype(), state_->tensor(tensor_name).shape());
      }
    }
  }
  std::set<std::string> lacking;
  for (bool is_first = true; const graph::Node* node : state_->graph.nodes()) {
    if (is_unimplemented(*node)) lacking.insert(node->attrs.get<std::string>("reason"));
    if (node->op->name != "VariableV2" && node->op->name != "VarHandleOp") continue;
    if (std::exchange(is_first, false)) text += "variables\n";
    add_line("", node->name, node->output().value_dtype(), node->output().element_shape);
  }
  if (!lacking.empty()) text += fmt::format("not implemented\n  {}\n", fmt::join(lacking, "\n  "));
  return printable(std::move(text));
}

}  // namespace eddyflow
