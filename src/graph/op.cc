#include "graph/op.h"

#include <absl/container/flat_hash_map.h>

#include "graph/graph.h"

namespace eddyflow::graph {
namespace {

auto& registry() {
  static auto& ops = *new absl::flat_hash_map<std::string_view, std::unique_ptr<OpDef>, std::hash<std::string_view>>;
  return ops;
}

std::string describe(DTypeSet types) {
  std::string text;
  for (const DType dtype : {float32, float64, int32, int64, uint8, boolean}) {
    if ((types & bit(dtype)) != 0) text += (text.empty() ? "" : ", ") + std::string(name_of(dtype));
  }
  return text;
}

void check_count(const OpDef& op, size_t count) {
  // Only a list that gives the op its dtype must have an element.
  const auto may_be_absent = [](const InputDef& def) {
    return def.count == InputDef::Count::kOptional || (def.count == InputDef::Count::kMany && def.role == Role::kAny);
  };
  const size_t least = op.inputs.size() - std::ranges::count_if(op.inputs, may_be_absent);
  if (count < least ||
      (count > op.inputs.size() && std::ranges::count(op.inputs, InputDef::Count::kMany, &InputDef::count) == 0)) {
    fail(ErrorCode::kValue, "expected at least {} inputs, but got {}", least, count);
  }
}

}  // namespace

constinit Evaluator evaluate = nullptr;

int OpDef::input_position(int index, int count) const {
  const int size = static_cast<int>(inputs.size());
  for (int i = 0; i < size && i <= index; ++i) {
    if (inputs[i].count == InputDef::Count::kMany) return std::max(i, index - (count - size));
  }
  return std::min(index, size - 1);
}

OpDef& add_op(const std::string& name) {
  auto op = std::make_unique<OpDef>();
  op->name = name;
  const std::string_view key = op->name;
  const auto [entry, added] = registry().emplace(key, std::move(op));
  ensure(added, "an op has one record");
  return *entry->second;
}

const OpDef& find_op(std::string_view name) {
  const auto found = registry().find(name);
  if (found == registry().end()) fail(ErrorCode::kUnimplemented, "the op {} is not implemented", name);
  return *found->second;
}

std::vector<const OpDef*> all_ops() {
  std::vector<const OpDef*> ops;
  for (const auto& [name, op] : registry()) ops.push_back(op.get());
  std::ranges::sort(ops, {}, &OpDef::name);
  return ops;
}

void check_inputs(const OpDef& op, const Tensors& inputs) {
  check_count(op, inputs.size());
  const int count = static_cast<int>(inputs.size());
  std::optional<std::pair<DType, std::string_view>> shared;
  for (int i = 0; i < count; ++i) {
    const InputDef& def = op.input(i, count);
    const TensorState& input = *inputs[i].state();
    const auto expect = [&](bool holds, std::string_view wanted) {
      if (!holds) fail(ErrorCode::kType, "`{}` must be {}, but has dtype {}", def.name, wanted, name_of(input.dtype));
    };
    if (def.role == Role::kIndex) expect(input.dtype == int32 || input.dtype == int64, "int32 or int64");
    if (def.role == Role::kBool) expect(input.dtype == boolean, "bool");
    if (def.role == Role::kVariable) expect(input.is_ref || input.dtype == DType::kResource, "a variable");
    if (def.role == Role::kList) expect(input.dtype == DType::kVariant, "a TensorArray");
    if (def.role != Role::kSame && def.role != Role::kVariable && def.role != Role::kList) continue;

    const DType dtype = def.role == Role::kSame ? input.dtype : input.value_dtype();
    if (!shared) shared = {dtype, def.name};
    if (dtype != shared->first) {
      fail(ErrorCode::kType, "`{}` has dtype {}, which does not match the {} of `{}`; cast one to the other", def.name,
           name_of(dtype), name_of(shared->first), shared->second);
    }
    if ((op.types & bit(dtype)) != 0) continue;
    if (dtype == DType::kString) fail(ErrorCode::kUnimplemented, "this op is not implemented for strings");
    if (is_only_stored(dtype))
      fail(ErrorCode::kUnimplemented, "this op is not implemented for {} tensors", name_of(dtype));
    fail(ErrorCode::kType, "`{}` has dtype {}, but must be one of {}", def.name, name_of(dtype), describe(op.types));
  }
}

}  // namespace eddyflow::graph
