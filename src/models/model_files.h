#pragma once

// SavedModels and MetaGraphs on disk.

#include <map>
#include <optional>

#include "codecs/model.pb.h"

namespace eddyflow::models {

using Tags = std::vector<std::string>;

/// Without `tags`, the folder must hold one graph, or one for serving.
proto::MetaGraphDef read_saved_model(const std::string& folder, const std::optional<Tags>& tags);
proto::MetaGraphDef read_meta_graph(const std::string& path);

/// What makes a SavedModel's graph ready to run.
struct Start {
  /// Empty if it has no variables.
  std::string checkpoint;
  /// An op to run after they are restored, or empty.
  std::string init_op;
  /// The path to feed for each of these tensors.
  std::map<std::string, std::string> assets;
};
Start start_of(const proto::MetaGraphDef& meta, const std::string& folder);

/// Raises for a name that leads out of the model's folder.
std::string asset_path(const std::string& folder, const std::string& name);

}  // namespace eddyflow::models
