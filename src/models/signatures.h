#pragma once

// How TensorFlow's ops look in a file.

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "codecs/graph.pb.h"
#include "graph/attrs.h"

namespace eddyflow::models {

struct OpSignature {
  /// One tensor, or a list of them.
  struct Argument {
    std::string name;
    /// A dtype, or else the attribute that holds one, or for a mixed list, one for each tensor.
    std::optional<DType> dtype;
    std::string type_attr;
    bool is_mixed = false;
    /// The attribute that says how many there are, if they are a list of one dtype.
    std::string count_attr;
  };
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  /// Those that the op's record has under the same name.
  std::vector<std::string> attrs;
  /// Those of which one value alone is implemented, as text.
  std::vector<std::pair<std::string, std::string>> fixed;
};

/// Null for an op that is neither read nor written.
const OpSignature* find_signature(std::string_view op);

/// Null if the node lacks it.
const proto::AttrValue* find_attr(const proto::NodeDef& node, const std::string& name);
int64_t count_of(const OpSignature::Argument& argument, const proto::NodeDef& node);
/// The dtype of each tensor, which is DT_INVALID if the node leaves it to a default.
std::vector<proto::DataType> types_of(std::span<const OpSignature::Argument> arguments, const proto::NodeDef& node);

/// None for a kind of value that no record has.
std::optional<graph::Attr> read_attr(const proto::AttrValue& value);
void write_attr(const graph::Attr& attr, proto::AttrValue& out);

}  // namespace eddyflow::models
