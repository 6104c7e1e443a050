#include <filesystem>

#include "codecs/checkpoint.h"
#include "codecs/sorted_table.h"
#include "codecs/tensors.h"

namespace eddyflow::codecs {
namespace {

namespace fs = std::filesystem;
using Entries = std::map<std::string, proto::BundleEntryProto>;

// Small enough that the write finds in the cache what the checksum has read.
constexpr size_t kChunkBytes = 256 << 10;

uint32_t write_strings(const std::vector<std::string>& strings, OutputFile& data) {
  std::vector<uint64_t> lengths;
  std::string head;
  for (const std::string& string : strings) append_varint(head, lengths.emplace_back(string.size()));
  Checksum sum = checksum_of_lengths(lengths);
  const uint32_t of_lengths = sum.masked();
  data.write(head.append(bytes_of(of_lengths)));
  sum.add(bytes_of(of_lengths));
  for (const std::string& string : strings) {
    sum.add(string);
    data.write(string);
  }
  return sum.masked();
}

uint32_t write_bytes(std::string_view bytes, OutputFile& data) {
  Checksum sum;
  for (size_t done = 0; done < bytes.size(); done += kChunkBytes) {
    sum.add(bytes.substr(done, kChunkBytes));
    data.write(bytes.substr(done, kChunkBytes));
  }
  return sum.masked();
}

/// Lists a part under its tensor's name, and gives the part's own key.
std::string add_part(const SavedTensor& tensor, const Part& part, Entries& entries) {
  proto::BundleEntryProto& whole = entries[tensor.name];
  if (!whole.has_shape()) {
    whole.set_dtype(to_message(tensor.value.dtype()));
    write(to_shape(part.whole), *whole.mutable_shape());
  } else if (whole.slices().empty() || read_dims(whole.shape()) != part.whole ||
             whole.dtype() != to_message(tensor.value.dtype())) {
    fail(ErrorCode::kInvalidArgument, "the parts of '{}' do not belong to one tensor", tensor.name);
  }
  proto::TensorSliceProto& slice = *whole.add_slices();
  for (size_t axis = 0; axis < part.size.size(); ++axis) {
    auto& extent = *slice.add_extent();
    extent.set_start(part.start[axis]);
    extent.set_length(part.size[axis]);
  }
  return key_of(tensor.name, slice);
}

void add(const SavedTensor& tensor, OutputFile& data, Entries& entries) {
  const auto& [name, part, value] = tensor;
  if (name.empty() || name[0] == '\0') fail(ErrorCode::kInvalidArgument, "a tensor in a checkpoint needs a name");
  if (is_handle(value.dtype()))
    fail(ErrorCode::kUnimplemented, "saving '{}', a {}, is not implemented", name, name_of(value.dtype()));
  if (part && part->size != value.dims())
    fail(ErrorCode::kInvalidArgument, "'{}' has shape {}, which is not that of its slice", name,
         value.shape().to_string());
  const auto [entry, is_new] =
      entries.try_emplace(part && part->size != part->whole ? add_part(tensor, *part, entries) : name);
  if (!is_new) fail(ErrorCode::kInvalidArgument, "a checkpoint cannot hold two tensors named '{}'", name);
  proto::BundleEntryProto& place = entry->second;
  place.set_dtype(to_message(value.dtype()));
  write(value.shape(), *place.mutable_shape());
  place.set_offset(static_cast<int64_t>(data.size()));
  place.set_crc32c(value.dtype() == DType::kString
                       ? write_strings(value.strings(), data)
                       : write_bytes({bytes_in(value).data(), bytes_in(value).size()}, data));
  place.set_size(static_cast<int64_t>(data.size()) - place.offset());
}

void write_index(const Entries& entries, int shards, OutputFile& index) {
  proto::BundleHeaderProto header;
  header.set_num_shards(shards);
  header.mutable_version()->set_producer(1);
  std::map<std::string, std::string> table{{"", header.SerializeAsString()}};
  for (const auto& [key, entry] : entries) table[key] = entry.SerializeAsString();
  index.write(make_table(table));
  index.close();
}

/// That of the checkpoint that is at `prefix` now. 0 if there is none to keep whole.
int shards_at(const std::string& prefix) {
  proto::BundleHeaderProto header;
  try {
    for_each_entry(InputFile(prefix + ".index"), [&](const std::string& key, std::string_view value) {
      if (key.empty()) header.ParseFromString(std::string(value));
    });
  } catch (const Error&) {
    return 0;
  }
  return header.num_shards();
}

}  // namespace

void write_checkpoint(const std::string& prefix, std::span<const SavedTensor> tensors) {
  make_folders_for(prefix);
  const std::string data_path = shard_path(prefix, 0, 1);
  const std::string index_path = prefix + ".index";
  OutputFile data(data_path);
  Entries entries;
  for (const SavedTensor& tensor : tensors) add(tensor, data, entries);
  data.close();
  OutputFile index(index_path);
  write_index(entries, 1, index);

  int old_shards = shards_at(prefix);
  std::error_code error;
  if (old_shards == 1) {
    // Two files cannot be replaced in one step. So for a moment the new data is the first of two shards, whose name
    // differs, and replacing the index is all that it takes to switch.
    OutputFile detour(index_path);
    write_index(entries, old_shards = 2, detour);
    data.publish(shard_path(prefix, 0, 2));
    detour.publish(index_path);
    fs::remove(data_path, error);
    fs::create_hard_link(shard_path(prefix, 0, 2), data_path, error);
    if (error) return write_file(shard_path(prefix, 1, 2), "");
  } else {
    data.publish(data_path);
  }
  index.publish(index_path);
  for (int shard = 0; shard < old_shards && fs::remove(shard_path(prefix, shard, old_shards), error); ++shard) {
  }
}

}  // namespace eddyflow::codecs
