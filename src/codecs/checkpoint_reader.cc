#include <glob.h>

#include <cstring>
#include <filesystem>

#include "codecs/checkpoint.h"
#include "codecs/sorted_table.h"
#include "codecs/tensors.h"

namespace eddyflow::codecs {
namespace {

namespace fs = std::filesystem;

// Small enough that the checksum finds it in the cache.
constexpr int64_t kChunkBytes = 256 << 10;

Part overlap(const Part& a, const Part& b) {
  Part both = a;
  for (size_t axis = 0; axis < a.size.size(); ++axis) {
    both.start[axis] = std::max(a.start[axis], b.start[axis]);
    const int64_t end = std::min(a.start[axis] + a.size[axis], b.start[axis] + b.size[axis]);
    both.size[axis] = std::max<int64_t>(end - both.start[axis], 0);
  }
  return both;
}

int64_t count_of(const Part& part) { return byte_size(uint8, part.size); }

/// Calls `copy(from, to, count)` with the positions, in each of two parts, of each run that they share.
template <class Copy>
void for_each_run(const Part& from, const Part& to, Copy copy) {
  const Part both = overlap(from, to);
  const int64_t run = both.size.empty() ? 1 : both.size.back();
  for (int64_t first = 0, count = count_of(both); first < count; first += run) {
    const auto position_in = [&](const Part& part) {
      int64_t position = 0;
      for (int64_t axis = std::ssize(part.size), rest = first, stride = 1; axis-- > 0; stride *= part.size[axis]) {
        position += (both.start[axis] - part.start[axis] + rest % both.size[axis]) * stride;
        rest /= both.size[axis];
      }
      return position;
    };
    copy(position_in(from), position_in(to), run);
  }
}

/// The files of a checkpoint in the older form, whose name may be a pattern for its shards.
std::vector<std::string> files_matching(const std::string& pattern) {
  std::error_code ignored;
  if (fs::exists(pattern, ignored)) return {pattern};
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

template <class Message>
Message parsed(std::string_view bytes) {
  Message message;
  if (!std::in_range<int>(bytes.size()) || !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    fail(ErrorCode::kInvalidArgument, "an entry cannot be parsed");
  return message;
}

[[noreturn]] void fail_checksum(const InputFile& file, const std::string& name) {
  fail(ErrorCode::kDataLoss, "{} is corrupt: the checksum of '{}' does not match", file.path(), name);
}

}  // namespace

CheckpointReader::CheckpointReader(std::string prefix) : prefix_(std::move(prefix)) {
  std::error_code ignored;
  const bool has_index = fs::exists(prefix_ + ".index", ignored);
  const std::string stem = fs::path(prefix_).replace_extension();
  if (!has_index && fs::exists(stem + ".index", ignored) && fs::exists(prefix_, ignored))
    fail(ErrorCode::kDataLoss, "{} is one file of a checkpoint; name all of them by their prefix, {}", prefix_, stem);
  const std::vector<std::string> paths = has_index ? std::vector{prefix_ + ".index"} : files_matching(prefix_);
  if (paths.empty())
    fail(ErrorCode::kNotFound, "there is no checkpoint at {0}: neither {0}.index nor {0} exists", prefix_);
  for (const std::string& path : paths) {
    try {
      has_index ? read_index(InputFile(path)) : read_old_form(InputFile(path));
    } catch (const Error& error) {
      if (error.message().find(path) != std::string::npos) throw;
      fail(ErrorCode::kDataLoss, "cannot read {}: {}", path, error.message());
    }
  }
}

void CheckpointReader::read_index(const InputFile& index) {
  std::map<std::string, proto::BundleEntryProto> stored;
  for_each_entry(index, [&](const std::string& key, std::string_view value) {
    if (!key.empty()) return void(stored[key] = parsed<proto::BundleEntryProto>(value));
    const auto header = parsed<proto::BundleHeaderProto>(value);
    if (header.is_big_endian()) fail(ErrorCode::kUnimplemented, "a big-endian checkpoint is not implemented");
    shard_count_ = header.num_shards();
  });
  for (const auto& [name, place] : stored) {
    if (name[0] == '\0') continue;
    Entry& entry = entries_[name] = {place.dtype(), read_dims(place.shape())};
    if (place.slices().empty()) entry.pieces.push_back({Part::all_of(entry.dims), place});
    for (const auto& slice : place.slices()) {
      if (const auto piece = stored.find(key_of(name, slice)); piece != stored.end())
        entry.pieces.push_back({Part::of(entry.dims, slice), piece->second});
    }
  }
  // A later save may replace the files, and this reader then keeps to the ones that it found.
  if (std::error_code ignored; shard_count_ == 1 && fs::exists(shard_path(prefix_, 0, 1), ignored))
    shards_.emplace(0, shard_path(prefix_, 0, 1));
}

void CheckpointReader::read_old_form(const InputFile& file) {
  for_each_entry(file, [&](const std::string& /*key*/, std::string_view value) {
    auto stored = parsed<proto::SavedTensorSlices>(value);
    for (const auto& tensor : stored.meta().tensor())
      entries_.try_emplace(tensor.name(), tensor.type(), read_dims(tensor.shape()));
    if (!stored.has_data()) return;
    const auto found = entries_.find(stored.data().name());
    if (found == entries_.end()) fail(ErrorCode::kDataLoss, "'{}' is stored but not listed", stored.data().name());
    Entry& entry = found->second;
    const Part part = Part::of(entry.dims, stored.data().slice());
    if (std::cmp_greater(count_of(part), value.size())) fail(ErrorCode::kDataLoss, "'{}' lacks elements", found->first);
    proto::TensorProto& tensor = *stored.mutable_data()->mutable_data();
    tensor.set_dtype(entry.dtype);
    tensor.clear_tensor_shape();
    write(to_shape(part.size), *tensor.mutable_tensor_shape());
    entry.pieces.push_back({part, {}, read_tensor(tensor)});
  });
}

const CheckpointReader::Entry& CheckpointReader::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail(ErrorCode::kNotFound, "Key {} not found in checkpoint {}", name, prefix_);
  return found->second;
}

const InputFile& CheckpointReader::shard(const Piece& piece) const {
  const int id = piece.place.shard_id();
  return shards_.try_emplace(id, shard_path(prefix_, id, shard_count_)).first->second;
}

std::vector<const CheckpointReader::Piece*> CheckpointReader::pieces_for(const std::string& name,
                                                                         const Part& part) const {
  const Entry& stored = entry(name);
  const DType dtype = read_dtype(stored.dtype);
  if (is_handle(dtype))
    fail(ErrorCode::kUnimplemented, "'{}' in {} is a {}, which cannot be read", name, prefix_, name_of(dtype));
  if (part.whole != stored.dims) {
    fail(ErrorCode::kInvalidArgument, "'{}' has shape {} in {}, and not {}", name, to_shape(stored.dims).to_string(),
         prefix_, to_shape(part.whole).to_string());
  }
  std::vector<const Piece*> pieces;
  int64_t covered = 0;
  for (const Piece& piece : stored.pieces) {
    const int64_t shared = count_of(overlap(piece.part, part));
    if (shared == 0) continue;
    const auto meets = [&](const Piece* other) { return count_of(overlap(other->part, piece.part)) > 0; };
    const int64_t least = byte_size(dtype, piece.part.size);
    const bool is_sized =
        piece.value || piece.place.size() == least || (dtype == DType::kString && piece.place.size() > least);
    if (!is_sized || std::ranges::any_of(pieces, meets))
      fail(ErrorCode::kDataLoss, "the entry of '{}' in {} is corrupt", name, prefix_);
    if (!piece.value) shard(piece).require(piece.place.offset(), piece.place.size());
    covered += shared;
    pieces.push_back(&piece);
  }
  if (covered != count_of(part)) fail(ErrorCode::kInvalidArgument, "{} holds only some parts of '{}'", prefix_, name);
  return pieces;
}

void CheckpointReader::read_bytes(const std::string& name, const Piece& piece, char* out) const {
  const int64_t size = piece.place.size();
  std::string scratch(out == nullptr ? std::min(size, kChunkBytes) : 0, '\0');
  const InputFile& file = shard(piece);
  Checksum sum;
  for (int64_t done = 0; done < size; done += kChunkBytes) {
    const std::span chunk(out == nullptr ? scratch.data() : out + done, std::min(size - done, kChunkBytes));
    file.read(piece.place.offset() + done, chunk);
    sum.add({chunk.data(), chunk.size()});
    if (piece.place.dtype() == proto::DT_BOOL) std::ranges::replace_if(chunk, [](char c) { return c != 0; }, 1);
  }
  if (sum.masked() != piece.place.crc32c()) fail_checksum(file, name);
}

Array CheckpointReader::read_piece(const std::string& name, const Piece& piece) const {
  if (piece.value) return piece.value;
  if (const DType dtype = read_dtype(entry(name).dtype); dtype != DType::kString) {
    Array value = Array::uninitialized(dtype, piece.part.size);
    read_bytes(name, piece, bytes_in(value).data());
    return value;
  }
  const std::string stored = shard(piece).read(piece.place.offset(), piece.place.size());
  std::string_view rest = stored;
  const auto lengths = take_lengths(rest, count_of(piece.part), sizeof(uint32_t));
  if (!lengths || checksum_of_lengths(*lengths).add(rest).masked() != piece.place.crc32c())
    fail_checksum(shard(piece), name);
  return cut_strings(piece.part.size, *lengths, rest.substr(sizeof(uint32_t)));
}

void CheckpointReader::verify(const std::string& name, const std::optional<Part>& part) const {
  for (const Piece* piece : pieces_for(name, part.value_or(Part::all_of(entry(name).dims))))
    piece->value || entry(name).dtype == proto::DT_STRING ? void(read_piece(name, *piece))
                                                          : read_bytes(name, *piece, nullptr);
}

void CheckpointReader::read_into(const std::string& name, const std::optional<Part>& part, const Array& out) const {
  const Part wanted = part.value_or(Part::all_of(entry(name).dims));
  const int64_t size = size_of(out.dtype());
  for (const Piece* piece : pieces_for(name, wanted)) {
    if (piece->part == wanted && !piece->value) return read_bytes(name, *piece, bytes_in(out).data());
    const Array value = read_piece(name, *piece);
    for_each_run(piece->part, wanted, [&](int64_t from, int64_t to, int64_t count) {
      std::memcpy(out.buffer().data() + to * size, value.buffer().data() + from * size, count * size);
    });
  }
}

Array CheckpointReader::read(const std::string& name, const std::optional<Part>& part) const {
  const Part wanted = part.value_or(Part::all_of(entry(name).dims));
  const std::vector<const Piece*> pieces = pieces_for(name, wanted);
  if (pieces.size() == 1 && pieces[0]->part == wanted) return read_piece(name, *pieces[0]);
  if (const DType dtype = read_dtype(entry(name).dtype); dtype != DType::kString) {
    Array out = Array::uninitialized(dtype, wanted.size);
    read_into(name, part, out);
    return out;
  }
  std::vector<std::string> strings(count_of(wanted));
  for (const Piece* piece : pieces) {
    const Array value = read_piece(name, *piece);
    for_each_run(piece->part, wanted, [&](int64_t from, int64_t to, int64_t count) {
      std::copy_n(value.strings().begin() + from, count, strings.begin() + to);
    });
  }
  return Array::of_strings(wanted.size, std::move(strings));
}

}  // namespace eddyflow::codecs
