#include "models/model_files.h"

#include <fmt/ranges.h>

#include <filesystem>
#include <set>

#include "base/error.h"
#include "codecs/files.h"

namespace eddyflow::models {
namespace {

namespace fs = std::filesystem;

bool exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

template <class Strings>
std::set<std::string> as_set(const Strings& tags) {
  return {tags.begin(), tags.end()};
}

}  // namespace

proto::MetaGraphDef read_saved_model(const std::string& folder, const std::optional<Tags>& tags) {
  fs::path path = fs::path(folder) / "saved_model.pb";
  if (!models::exists(path)) path += "txt";
  if (!models::exists(path))
    fail(ErrorCode::kNotFound, "SavedModel file does not exist at: {}/{{saved_model.pbtxt|saved_model.pb}}", folder);
  proto::SavedModel model;
  codecs::read_message(path, model);
  if (model.meta_graphs().empty())
    fail(ErrorCode::kDataLoss, "{} holds no graph, and so is no SavedModel", path.string());
  std::vector<std::set<std::string>> offered;
  const std::set<std::string> wanted = as_set(tags.value_or(Tags{"serve"}));
  for (proto::MetaGraphDef& meta : *model.mutable_meta_graphs()) {
    if (offered.emplace_back(as_set(meta.meta_info_def().tags())) == wanted || (!tags && model.meta_graphs_size() == 1))
      return std::move(meta);
  }
  fail(ErrorCode::kRuntime, "MetaGraphDef associated with tags {} could not be found in {}, which has {}", wanted,
       path.string(), offered);
}

proto::MetaGraphDef read_meta_graph(const std::string& path) {
  proto::MetaGraphDef meta;
  codecs::read_message(path, meta);
  if (!meta.has_graph_def()) fail(ErrorCode::kDataLoss, "{} holds no graph, and so is no MetaGraphDef", path);
  return meta;
}

std::string asset_path(const std::string& folder, const std::string& name) {
  const fs::path path = fs::path(name).lexically_normal();
  if (path.empty() || path.is_absolute() || *path.begin() == "..")
    fail(ErrorCode::kDataLoss, "the asset '{}' is not inside {}", name, folder);
  return fs::path(folder) / "assets" / path;
}

Start start_of(const proto::MetaGraphDef& meta, const std::string& folder) {
  Start start;
  const auto& nodes = meta.graph_def().node();
  const bool has_variables = std::ranges::any_of(nodes, [](const proto::NodeDef& node) {
    return node.op().starts_with("Variable") || node.op() == "VarHandleOp";
  });
  const std::string checkpoint = fs::path(folder) / "variables" / "variables";
  if (meta.has_saver_def() && (has_variables || models::exists(checkpoint + ".index"))) start.checkpoint = checkpoint;

  const auto& collections = meta.collection_def();
  for (const char* key : {"legacy_init_op", "saved_model_main_op"}) {
    if (collections.contains(key) && !collections.at(key).node_list().value().empty())
      start.init_op = collections.at(key).node_list().value(0);
  }
  if (const auto found = meta.signature_def().find("__saved_model_init_op"); found != meta.signature_def().end()) {
    for (const auto& [name, output] : found->second.outputs()) start.init_op = output.name();
  }

  std::vector<proto::AssetFileDef> assets(meta.asset_file_def().begin(), meta.asset_file_def().end());
  if (const auto found = collections.find("saved_model_assets"); found != collections.end()) {
    for (const auto& packed : found->second.any_list().value()) assets.emplace_back().ParseFromString(packed.value());
  }
  for (const proto::AssetFileDef& asset : assets)
    start.assets[asset.tensor_info().name()] = asset_path(folder, asset.filename());
  return start;
}

}  // namespace eddyflow::models
