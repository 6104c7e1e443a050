#include "models/graph_def.h"

#include "base/overloaded.h"
#include "codecs/graph.pb.h"
#include "graph/control.h"

namespace eddyflow::models {
namespace {

// TensorFlow 1.15's version of the format.
constexpr int kProducer = 134;

void write(const Shape& shape, proto::TensorShapeProto& out) {
  out.set_unknown_rank(!shape.has_rank());
  for (const int64_t dim : shape.dims()) out.add_dim()->set_size(dim);
}

void write(const Array& array, proto::TensorProto& out) {
  out.set_dtype(static_cast<int>(array.dtype()));
  write(array.shape(), *out.mutable_tensor_shape());
  if (array.dtype() == DType::kString) out.mutable_string_val()->Add(array.strings().begin(), array.strings().end());
  if (is_plain(array.dtype())) out.set_tensor_content(array.buffer().data(), array.view().byte_size());
}

void write(const graph::Attr& attr, proto::AttrValue& out) {
  std::visit(Overloaded{[&](bool value) { out.set_b(value); }, [&](int64_t value) { out.set_i(value); },
                        [&](double value) { out.set_f(static_cast<float>(value)); },
                        [&](const std::string& value) { out.set_s(value); },
                        [&](DType value) { out.set_type(static_cast<int>(value)); },
                        [&](const Shape& value) { write(value, *out.mutable_shape()); },
                        [&](const std::vector<int64_t>& value) {
                          out.mutable_list()->mutable_i()->Add(value.begin(), value.end());
                        },
                        [&](const Array& value) { write(value, *out.mutable_tensor()); }},
             attr);
}

class GraphWriter {
 public:
  std::string run(const graph::Graph& graph) {
    for (const graph::Node* node : graph.nodes()) {
      if (!is_abandoned(*node->region)) add(*node);
    }
    out_.mutable_versions()->set_producer(kProducer);
    if (out_.ByteSizeLong() > std::numeric_limits<int>::max())
      fail(ErrorCode::kValue, "a GraphDef cannot be larger than 2 GB");
    return out_.SerializeAsString();
  }

 private:
  static bool is_abandoned(const graph::Region& region) {
    return region.owner != nullptr && (region.owner->id == 0 || is_abandoned(*region.parent));
  }

  /// An eager tensor is drawn as a placeholder that stands for it.
  std::string edge_from(const Tensor& tensor) {
    const graph::TensorState& state = *tensor.state();
    if (state.node != nullptr) return state.index == 0 ? state.node->name : tensor.name();
    const auto [entry, is_new] = captures_.try_emplace(&state, fmt::format("captured.{}", captures_.size()));
    if (is_new) {
      proto::NodeDef& def = *out_.add_node();
      def.set_name(entry->second);
      def.set_op("Placeholder");
      write(state.dtype, (*def.mutable_attr())["dtype"]);
    }
    return entry->second;
  }

  void add(const graph::Node& node) {
    Tensors inputs = node.inputs;
    for (const graph::Region* region : node.regions)
      inputs.insert(inputs.end(), region->results.begin(), region->results.end());
    if (!node.outputs.empty()) {
      if (const auto index = param_index(node.output())) inputs = {node.region->owner->inputs[*index]};
    }
    proto::NodeDef def;
    def.set_name(node.name);
    def.set_op(std::string(shown_type(node)));
    def.set_device(node.device);
    for (const Tensor& input : inputs) def.add_input(edge_from(input));
    for (const graph::Node* input : node.control_inputs) def.add_input("^" + input->name);

    auto& attrs = *def.mutable_attr();
    for (const auto& [name, value] : node.attrs) write(value, attrs[name]);
    const int count = static_cast<int>(node.inputs.size());
    for (int i = 0; i < count && node.regions.empty(); ++i) {
      if (node.op->input(i, count).role == graph::Role::kSame) write(node.input(i).dtype, attrs["T"]);
    }
    for (const Tensor& output : node.outputs)
      write(output.shape(), *attrs["_output_shapes"].mutable_list()->add_shape());
    *out_.add_node() = std::move(def);
  }

  proto::GraphDef out_;
  absl::flat_hash_map<const graph::TensorState*, std::string> captures_;
};

}  // namespace

std::string_view shown_type(const graph::Node& node) {
  if (node.op->name == "LoopVariable") return node.region->kind == graph::Region::Kind::kTest ? "Merge" : "Identity";
  return node.op->name == "RefIdentity" ? "Identity" : std::string_view(node.op->name);
}

std::string describe_graph(const graph::Graph& graph) { return GraphWriter().run(graph); }

}  // namespace eddyflow::models
