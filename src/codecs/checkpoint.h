#pragma once

// Checkpoints: an index `PREFIX.index` and its shards `PREFIX.data-00000-of-0000N`, or the older single files.

#include <map>
#include <optional>

#include "codecs/checkpoint.pb.h"
#include "codecs/files.h"
#include "tensor/array.h"

namespace eddyflow::codecs {

/// A box within a tensor.
struct Part {
  Dims whole;
  Dims start;
  Dims size;

  static Part all_of(const Dims& whole) { return {whole, Dims(whole.size()), whole}; }
  /// From the whole shape and each axis's start and length, as in "5 2 3,2:-". None for an empty text.
  static std::optional<Part> parse(const std::string& text);
  static Part of(const Dims& whole, const proto::TensorSliceProto& slice);
  bool operator==(const Part&) const = default;
};

/// The key in an index under which a part of a tensor lies.
std::string key_of(const std::string& name, const proto::TensorSliceProto& slice);
std::string shard_path(const std::string& prefix, int shard, int shards);
/// Goes over the lengths of a tensor's strings, as its checksums begin.
Checksum checksum_of_lengths(std::span<const uint64_t> lengths);

class CheckpointReader {
 public:
  struct Piece {
    Part part;
    /// Where it lies, or in the older form, its value.
    proto::BundleEntryProto place;
    Array value;
  };
  struct Entry {
    proto::DataType dtype;
    Dims dims;
    std::vector<Piece> pieces;
  };

  explicit CheckpointReader(std::string prefix);
  CheckpointReader(const CheckpointReader&) = delete;
  CheckpointReader(CheckpointReader&&) = default;

  const std::string& prefix() const { return prefix_; }
  const std::map<std::string, Entry>& entries() const { return entries_; }
  /// Raises if there is none.
  const Entry& entry(const std::string& name) const;

  /// A part need not be one that was saved.
  Array read(const std::string& name, const std::optional<Part>& part = std::nullopt) const;
  /// Raises if `read` would, in little memory.
  void verify(const std::string& name, const std::optional<Part>& part) const;
  /// As `read`, into a tensor of the right dtype and shape that does not hold strings.
  void read_into(const std::string& name, const std::optional<Part>& part, const Array& out) const;

 private:
  void read_index(const InputFile& index);
  void read_old_form(const InputFile& file);
  /// The pieces that a part needs, once they have been seen to be there.
  std::vector<const Piece*> pieces_for(const std::string& name, const Part& part) const;
  const InputFile& shard(const Piece& piece) const;
  Array read_piece(const std::string& name, const Piece& piece) const;
  /// Without `out`, it only checks them.
  void read_bytes(const std::string& name, const Piece& piece, char* out) const;

  std::string prefix_;
  std::map<std::string, Entry> entries_;
  int shard_count_ = 0;
  mutable std::map<int, InputFile> shards_;
};

struct SavedTensor {
  std::string name;
  std::optional<Part> part;
  Array value;
};

/// If the process dies or the disk fills up, what was at `prefix` before is still whole.
void write_checkpoint(const std::string& prefix, std::span<const SavedTensor> tensors);

}  // namespace eddyflow::codecs
