// Saving and restoring, and other ops on files.

#include "ops/checkpoint.h"

#include <filesystem>

#include "codecs/tensors.h"
#include "ops/record.h"
#include "runtime/variable_state.h"

namespace eddyflow::ops {
namespace {

using codecs::CheckpointReader;
using codecs::Part;

void check_fit(const CheckpointReader& reader, const std::string& name, const std::optional<Part>& part, DType dtype,
               const Shape& shape) {
  const CheckpointReader::Entry& entry = reader.entry(name);
  const DType stored = codecs::read_dtype(entry.dtype);
  const Shape given = to_shape(part ? part->size : entry.dims);
  if (stored == dtype && shape.covers(given)) return;
  fail(ErrorCode::kInvalidArgument, "'{}' in {} is {} of shape {}, but is restored to {} of shape {}", name,
       reader.prefix(), name_of(stored), given.to_string(), name_of(dtype), shape.to_string());
}

const std::vector<std::string>& strings_for(const Array& array, size_t tensors) {
  if (array.dtype() != DType::kString || array.strings().size() != tensors)
    fail(ErrorCode::kInvalidArgument, "there must be one name and one slice for each of the {} tensors", tensors);
  return array.strings();
}

Arrays save(const Arrays& inputs, const Attrs& /*attrs*/) {
  const size_t count = inputs.size() - 3;
  std::vector<codecs::SavedTensor> tensors;
  tensors.reserve(count);
  for (size_t i = 0; i < count; ++i)
    tensors.push_back({strings_for(inputs[1], count)[i], Part::parse(strings_for(inputs[2], count)[i]), inputs[3 + i]});
  write_checkpoint(only_string(inputs[0], "prefix"), tensors);
  return {};
}

/// It checks its outputs' static shapes, so that no assignment fails after others have been made.
void lower_restore(Lowering& l) {
  const graph::DTypes dtypes = dtypes_in(l.node.attrs, "dtypes");
  std::vector<Shape> shapes(dtypes.size(), Shape::unknown_rank());
  std::ranges::transform(l.node.outputs, shapes.begin(), &Tensor::shape);
  lower_as_call(l, [dtypes, shapes](const Arrays& inputs, const Attrs& /*attrs*/) {
    const CheckpointReader reader(only_string(inputs[0], "prefix"));
    Arrays values;
    for (size_t i = 0; i < dtypes.size(); ++i) {
      const std::string& name = strings_for(inputs[1], dtypes.size())[i];
      const auto part = Part::parse(strings_for(inputs[2], dtypes.size())[i]);
      check_fit(reader, name, part, dtypes[i], shapes[i]);
      values.push_back(reader.read(name, part));
    }
    return values;
  });
}

Arrays merge(const Arrays& inputs, const Attrs& attrs) {
  const std::vector<std::string>& prefixes = strings_for(inputs[0], inputs[0].size());
  const std::string& merged = only_string(inputs[1], "destination_prefix");
  std::vector<codecs::SavedTensor> tensors;
  for (const std::string& prefix : prefixes) {
    const CheckpointReader reader(prefix);
    for (const auto& [name, entry] : reader.entries()) {
      for (const auto& piece : entry.pieces) tensors.push_back({name, piece.part, reader.read(name, piece.part)});
    }
  }
  write_checkpoint(merged, tensors);
  for (std::error_code ignored; const std::string& prefix : prefixes) {
    if (prefix == merged) continue;
    for (const std::string& path : {prefix + ".index", codecs::shard_path(prefix, 0, 1)})
      std::filesystem::remove(path, ignored);
    // Only an empty folder goes.
    if (attrs.get<bool>("delete_old_dirs"))
      std::filesystem::remove(std::filesystem::path(prefix).parent_path(), ignored);
  }
  return {};
}

Record with_names(const char* name) {
  return op(name).input("prefix", Role::kAny).input("tensor_names", Role::kAny).input("shape_and_slices", Role::kAny);
}

const Family kFamily([] {
  with_names("SaveV2").input_list("tensors", Role::kAny).effects(Effects::kSaves).no_output().computes(save);
  with_names("RestoreV2")
      .effects(Effects::kOrdered)
      .outputs([](const Node& node) { return dtypes_in(node.attrs, "dtypes"); })
      .infer([](Node& /*node*/) {})
      .lower(lower_restore);
  op("MergeV2Checkpoints")
      .input("checkpoint_prefixes", Role::kAny)
      .input("destination_prefix", Role::kAny)
      .attr("delete_old_dirs", true)
      .effects(Effects::kSaves)
      .no_output()
      .computes(merge);
  op("ShardedFilename")
      .input("basename", Role::kAny)
      .input("shard", Role::kIndex)
      .input("num_shards", Role::kIndex)
      .outputs({{DType::kString, {}}})
      .computes([](const Arrays& in, const Attrs& /*attrs*/) {
        if (in[1].size() != 1 || in[2].size() != 1)
          fail(ErrorCode::kInvalidArgument, "`shard` and `num_shards` must be scalars");
        return Arrays{Array::of_strings({}, {fmt::format("{}-{:05}-of-{:05}", only_string(in[0], "basename"),
                                                         in[1].integer(0), in[2].integer(0))})};
      });
  op("ReadFile")
      .input("filename", Role::kAny)
      .effects(Effects::kOrdered)
      .outputs({{DType::kString, {}}})
      .computes([](const Arrays& in, const Attrs& /*attrs*/) {
        return Arrays{Array::of_strings({}, {codecs::InputFile(only_string(in[0], "filename")).read_all()})};
      });
  op("WriteFile")
      .input("filename", Role::kAny)
      .input("contents", Role::kAny)
      .effects(Effects::kSaves)
      .no_output()
      .computes([](const Arrays& in, const Attrs& /*attrs*/) {
        codecs::write_file(only_string(in[0], "filename"), only_string(in[1], "contents"));
        return Arrays();
      });
});

void restore(const CheckpointReader& reader, const Restored& restored) {
  const graph::TensorState& handle = *restored.variable.state();
  auto& variable = static_cast<VariableState&>(*handle.value.storage());
  if (has_bytes(handle.element_dtype) && handle.element_shape.is_fully_defined() && variable.read()) {
    VariableState::Loan loan;
    // Unless something else still holds the old value, the new one takes its memory.
    if (const Array old = loan.begin(variable); old.buffer().references() == 2)
      return reader.read_into(restored.name, restored.part, old);
  }
  variable.write(reader.read(restored.name, restored.part), handle.element_shape);
}

}  // namespace

void restore_variables(const CheckpointReader& reader, std::span<const Restored> all) {
  for (const auto& [name, part, variable] : all)
    check_fit(reader, name, part, variable.state()->element_dtype, variable.state()->element_shape);
  for (const Restored& restored : all) reader.verify(restored.name, restored.part);
  for (const Restored& restored : all) restore(reader, restored);
}

}  // namespace eddyflow::ops
