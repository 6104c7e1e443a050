#include "codecs/sorted_table.h"

#include <snappy.h>

#include <cstring>
#include <utility>

#include "base/error.h"

namespace eddyflow::codecs {
namespace {

constexpr uint64_t kMagic = 0xdb4775248b80fb57;
constexpr size_t kFooterBytes = 48;
// After each block: how it is compressed, and a checksum of the block and that byte.
constexpr size_t kTrailerBytes = 5;
constexpr char kSnappy = 1;
constexpr size_t kBlockBytes = 1 << 18;

using Visit = absl::FunctionRef<void(const std::string&, std::string_view)>;

template <class T>
T last(std::string_view bytes) {
  T value;
  std::memcpy(&value, bytes.data() + bytes.size() - sizeof(T), sizeof(T));
  return value;
}

class TableReader {
 public:
  explicit TableReader(const InputFile& file) : file_(file) {}

  void read(Visit visit) {
    const std::string footer = file_.size() < kFooterBytes ? "" : file_.read(file_.size() - kFooterBytes, kFooterBytes);
    if (footer.empty() || last<uint64_t>(footer) != kMagic)
      fail(ErrorCode::kDataLoss, "{} is cut off, or is not a checkpoint: it does not end as one does", file_.path());
    std::string_view places = footer;
    number(places);
    number(places);
    uint64_t read_to = 0;
    read_block(places, [&](const std::string& /*last_key*/, std::string_view place) {
      // Blocks that overlap could make a small file take any time.
      std::string_view ahead = place;
      const uint64_t offset = number(ahead);
      check(std::exchange(read_to, offset + number(ahead)) <= offset);
      read_block(place, visit);
    });
  }

 private:
  void check(bool holds) const {
    if (!holds) fail(ErrorCode::kDataLoss, "{} is corrupt", file_.path());
  }

  uint64_t number(std::string_view& bytes) const {
    uint64_t value = 0;
    check(take_varint(bytes, value));
    return value;
  }

  void read_block(std::string_view place, Visit visit) const {
    const uint64_t offset = number(place);
    const uint64_t size = number(place);
    file_.require(offset, size);
    std::string block = file_.read(offset, size + kTrailerBytes);
    check(Checksum().add({block.data(), size + 1}).masked() == last<uint32_t>(block));
    if (block[size] == kSnappy) {
      const std::string packed = std::move(block);
      block.clear();
      check(snappy::IsValidCompressedBuffer(packed.data(), size) && snappy::Uncompress(packed.data(), size, &block));
    } else {
      check(block[size] == 0);
      block.resize(size);
    }
    // The block ends with the offsets at which a search may start, and their number.
    check(block.size() >= sizeof(uint32_t) && last<uint32_t>(block) < block.size() / sizeof(uint32_t));
    std::string_view rest(block.data(), block.size() - (last<uint32_t>(block) + size_t{1}) * sizeof(uint32_t));
    for (std::string key; !rest.empty();) {
      const uint64_t shared = number(rest);
      const uint64_t own = number(rest);
      const uint64_t length = number(rest);
      check(shared <= key.size() && own <= rest.size() && length <= rest.size() - own);
      key.replace(shared, std::string::npos, rest.substr(0, own));
      visit(key, rest.substr(own, length));
      rest.remove_prefix(own + length);
    }
  }

  const InputFile& file_;
};

/// Its keys share nothing, so a search may start at each.
class Block {
 public:
  size_t size() const { return entries_.size(); }

  void add(std::string_view key, std::string_view value) {
    starts_ += bytes_of(static_cast<uint32_t>(entries_.size()));
    for (const size_t number : {size_t{0}, key.size(), value.size()}) append_varint(entries_, number);
    entries_.append(key).append(value);
  }

  /// Gives its place in the table, and starts again.
  std::string append_to(std::string& table) {
    if (starts_.empty()) starts_ = bytes_of(uint32_t{0});
    std::string block = std::exchange(entries_, "") + starts_;
    block += bytes_of(static_cast<uint32_t>(std::exchange(starts_, "").size() / sizeof(uint32_t)));
    std::string place;
    append_varint(place, table.size());
    append_varint(place, block.size());
    block += '\0';
    table.append(block).append(bytes_of(Checksum().add(block).masked()));
    return place;
  }

 private:
  std::string entries_;
  std::string starts_;
};

}  // namespace

void for_each_entry(const InputFile& table, Visit visit) { TableReader(table).read(visit); }

std::string make_table(const std::map<std::string, std::string>& entries) {
  std::string table;
  Block block;
  Block index;
  for (size_t left = entries.size(); const auto& [key, value] : entries) {
    block.add(key, value);
    if (--left == 0 || block.size() >= kBlockBytes) index.add(key, block.append_to(table));
  }
  std::string footer = Block().append_to(table);
  footer += index.append_to(table);
  footer.resize(kFooterBytes - sizeof(kMagic));
  return table.append(footer).append(bytes_of(kMagic));
}

}  // namespace eddyflow::codecs
