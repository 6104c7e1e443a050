// Readers of ops on variables, tables, records, checkpoints and streams.

#include "models/reading.h"
#include "ops/record.h"

namespace eddyflow::models {
namespace {

Tensor strings(std::vector<std::string> all) {
  const Dims dims{std::ssize(all)};
  return make_constant(Array::of_strings(dims, std::move(all)));
}

Tensors parse(const Reading& r, const Tensor& sparse_keys, const Tensor& dense_keys, size_t first_default) {
  std::vector<Operand> operands{r[0], strings({}), sparse_keys, dense_keys, strings({})};
  operands.insert(operands.end(), r.inputs.begin() + static_cast<int>(first_default), r.inputs.end());
  return call_op_all("ParseExampleV2", operands, r.attrs);
}

Tensors read_parse_batch(Reading& r) {
  auto next = r.inputs.begin() + 2;
  const auto keys = [&](const char* count) {
    const auto first = std::exchange(next, next + r.attr(count).i());
    return first == next ? strings({}) : stack({first, next});
  };
  const Tensor sparse_keys = keys("Nsparse");
  const Tensor dense_keys = keys("Ndense");
  return parse(r, sparse_keys, dense_keys, next - r.inputs.begin());
}

Tensors read_parse_one(Reading& r) {
  const auto keys = [&](const char* name) {
    return strings({r.attr(name).list().s().begin(), r.attr(name).list().s().end()});
  };
  return parse(r, keys("sparse_keys"), keys("dense_keys"), 1);
}

Tensors read_print(Reading& r) {
  const auto stream = r.attr_or<std::string>("output_stream", "stderr");
  if (stream.starts_with("file://"))
    fail(ErrorCode::kUnimplemented, "a PrintV2 to a file, which a model may not write");
  return call_op_all("PrintV2", {r[0]},
                     {{"template", "\1" + r.attr_or<std::string>("end", "\n")},
                      {"placeholder", std::string("\1")},
                      {"summarize", int64_t{3}},
                      {"output_stream", stream},
                      {"verbatim", true}});
}

const ops::Family kFamily([] {
  add_reader("VarIsInitializedOp", [](Reading& r) { return call_op("IsVariableInitialized", {r[0]}); });
  add_reader("VariableShape",
             [](Reading& r) { return call_op("Shape", {call_op("ReadVariableOp", {r[0]})}, r.attrs); });
  add_reader("ResourceGatherNd",
             [](Reading& r) { return call_op("GatherNd", {call_op("ReadVariableOp", {r[0]}), r[1]}); });
  add_readers("DisableCopyOnRead", [](Reading& /*r*/) { return Tensors(); });
  add_readers("InitializeTableV2", [](Reading& r) { return call_op_all("LookupTableImportV2", r.operands()); });
  add_readers("ParseExample", read_parse_batch);
  add_readers("ParseSingleExample", read_parse_one);
  add_reader("Restore RestoreSlice", [](Reading& r) {
    const Tensor slice = r.inputs.size() > 2 ? r[2] : strings({""});
    return call_op("RestoreV2", {r[0], r[1], slice}, {{"dtypes", std::vector{static_cast<int64_t>(r.dtype("dt"))}}});
  });
  add_readers("PrintV2", read_print);
});

}  // namespace
}  // namespace eddyflow::models
