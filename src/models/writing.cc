#include "models/writing.h"

#include <absl/strings/str_split.h>

#include "ops/record.h"
#include "runtime/random_state.h"

namespace eddyflow::models {
namespace {

auto& writers() {
  static auto& all = *new absl::flat_hash_map<std::string, Writer>;
  return all;
}

std::string resource_form(const std::string& op) {
  if (op == "IsVariableInitialized") return "VarIsInitializedOp";
  return op.starts_with("Assign") ? op + "VariableOp" : "Resource" + op;
}

/// Gives each batch's coordinates their place in the batch as the first ones.
Value with_batch_coordinates(const Writing& w, const Value& indices, int64_t batch_dims) {
  const Value outer = w.sizes(indices, 0, -1);
  const Value places = w("Where", {w("Fill", {outer, w.sheet.constant(Array::scalar(boolean, true))})});
  const Value leading = w("Slice", {places, w.sheet.integers({0, 0}), w.sheet.integers({-1, batch_dims})});
  return w("ConcatV2", {w("Reshape", {leading, w.join({outer, w.vector({batch_dims})})}), indices, -1});
}

/// Of equal indices only the last gets its value, and the others zeros.
Value gather_last(const Writing& w) {
  const Value all = w("GatherNd", w.terms());
  const Value places = w("Reshape", {w.range(w("Size", {all})), w.shape(all)});
  const Value last = w("GatherNd", {w("TensorScatterUpdate", {w("Fill", {w.shape(w[0]), 0}), w[1], places}), w[1]});
  return w("Select", {w("Equal", {last, places}), all, w("ZerosLike", {all})});
}

/// A function's random op has its stream as an input. In a file, the op has the stream's seeds.
graph::Attrs take_seeds(Writing& w) {
  const bool has_stream = w.node.op->inputs.back().name == "stream" && w.node.inputs.size() == w.node.op->inputs.size();
  if (!has_stream) return {{"seed", w.attr<int64_t>("seed")}, {"seed2", w.attr<int64_t>("seed2")}};
  const auto* stream = dynamic_cast<const RandomState*>(w.node.inputs.back().state()->value.storage().get());
  if (stream == nullptr) fail(ErrorCode::kUnimplemented, "the gradient of a call with random ops");
  w.inputs.pop_back();
  return {{"seed", stream->seeds().first}, {"seed2", stream->seeds().second}};
}

Values write_shuffle(Writing& w) {
  const graph::Attrs seeds = take_seeds(w);
  if (w.node.inputs[0].shape() == Shape{}) return {w[0], w.sheet.integers({0}, int64)};
  const Value order = w("RandomShuffle", {w.sheet.cast(w.range(w("GatherV2", {w.shape(w[0]), 0, 0})), int64)}, seeds);
  return {w("GatherV2", {w[0], order, 0}), order};
}

Values write_print(Writing& w) {
  const std::vector<std::string> ends =
      absl::StrSplit(w.attr<std::string>("template"), w.attr<std::string>("placeholder"));
  const auto text = [&](int i) { return w.sheet.constant(Array::of_strings({}, {ends[i]})); };
  const Value line = w.node.attrs.find("verbatim") != nullptr ? w("StringJoin", {text(0), w[0], text(1)})
                                                              : w.like_node("StringFormat", w.terms())[0];
  return w.sheet.add("PrintV2", {line},
                     {{"output_stream", w.attr<std::string>("output_stream")}, {"end", std::string()}});
}

const ops::Family kFamily([] {
  add_writer("Exit Merge Barrier RefIdentity", [](Writing& w) { return w("Identity", {w[0]}); });
  // With all its inputs, so that a gradient taken from the file meets the custom one that is not there.
  add_writers("IdentityN", [](Writing& w) { return w.sheet.add("IdentityN", w.terms()); });
  add_writers("VarHandleOp HashTableV2 MutableHashTableV2",
              [](Writing& w) { return w.like_node(w.node.op->name, {}, {{"shared_name", w.node.name}}); });
  add_writer("RequireInitialized", [](Writing& w) {
    return w("Rank",
             {w[0].dtype == DType::kResource ? w("ReadVariableOp", {w[0]}, {{"dtype", w.node.input(0).value_dtype()}})
                                             : w[0]});
  });
  add_writer("UninitializedNames",
             [](Writing& w) { return w("GatherNd", {w[0], w("Where", {w("LogicalNot", {w[1]})})}); });
  add_writer("ZerosLike OnesLike", [](Writing& w) {
    if (ignores_inputs(w.node)) return empty_list_gradient(w);
    return w(w.node.op->name,
             {w[0].dtype == DType::kResource ? w("ReadVariableOp", {w[0]}, {{"dtype", w.node.output().dtype}}) : w[0]});
  });

  add_writers(
      "RandomUniform RandomStandardNormal TruncatedNormal RandomUniformInt Multinomial RandomGamma RandomPoissonV2",
      [](Writing& w) {
        const graph::Attrs seeds = take_seeds(w);
        return w.like_node(w.node.op->name, w.terms(), seeds);
      });
  add_writers("RandomShuffle", write_shuffle);
  add_writers(
      "StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal StatelessMultinomial "
      "StatelessRandomUniformInt "
      "StatelessRandomGammaV2 StatelessRandomPoisson",
      [](Writing& w) {
        if (w.attr<bool>("seed_is_state")) fail(ErrorCode::kUnimplemented, "a draw from a Generator");
        if (w.node.op->name != "StatelessMultinomial")
          std::rotate(w.inputs.begin() + 1, w.inputs.end() - 1, w.inputs.end());
        return w.like_node(w.node.op->name, w.terms());
      });

  add_writers("PrintV2", write_print);
  add_writers("Assert",
              [](Writing& w) { return w.like_node("Assert", w.inputs.size() > 1 ? w.terms() : Terms{w[0], w[0]}); });
  add_writers("ParseExampleV2", [](Writing& w) {
    using None = std::vector<int64_t>;
    return w.like_node("ParseExampleV2", w.terms(),
                       {{"num_sparse", std::ssize(w.attr<None>("sparse_types"))},
                        {"ragged_value_types", None()},
                        {"ragged_split_types", None()}});
  });
});

}  // namespace

Values Writing::like_node(const std::string& op, const Terms& terms, graph::Attrs attrs) const {
  const OpSignature* signature = find_signature(op);
  if (signature == nullptr) fail(ErrorCode::kUnimplemented, "{}", op);
  for (const std::string& name : signature->attrs) {
    const graph::Attr* value = node.attrs.find(name);
    if (value != nullptr && (name != "dilations" || op.starts_with("Conv"))) attrs.add(name, *value);
  }
  const auto& outputs = signature->outputs;
  if (outputs.size() == 1 && !outputs[0].dtype && !outputs[0].is_mixed && !node.outputs.empty())
    attrs.add(outputs[0].type_attr, node.output().dtype);
  return sheet.add(op, terms, attrs);
}

Value Writing::sizes(const Value& x, const Term& begin, const Term& end) const {
  const auto bound = [&](const Term& axis) {
    const Value* value = std::get_if<Value>(&axis);
    return value != nullptr ? vector({*value}) : sheet.integers({std::get<int64_t>(axis)});
  };
  return sheet("StridedSlice", {shape(x), bound(begin), bound(end), sheet.integers({1})});
}

Value Writing::join(Terms vectors) const {
  vectors.emplace_back(0);
  return sheet("ConcatV2", vectors);
}

void add_writers(const char* ops, const Writer& writer) {
  for (const absl::string_view op : absl::StrSplit(ops, ' ')) writers()[op] = writer;
}

Values write_op(Writing& w) {
  const graph::OpDef& op = *w.node.op;
  if (const auto found = writers().find(op.name); found != writers().end()) return found->second(w);
  if (const graph::Attr* batch_dims = w.node.attrs.find("batch_dims");
      batch_dims != nullptr && std::get<int64_t>(*batch_dims) > 0)
    w.inputs[1] = with_batch_coordinates(w, w[1], std::get<int64_t>(*batch_dims));
  const bool wants_ref = !op.inputs.empty() && op.inputs[0].name == "ref";
  const bool is_resource = wants_ref && w[0].dtype == DType::kResource;
  if (op.name == "GatherNdLast") return {gather_last(w)};
  return w.like_node(is_resource ? resource_form(op.name) : op.name, w.terms());
}

}  // namespace eddyflow::models
