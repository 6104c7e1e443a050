// What reading and writing a checkpoint share.

#include "codecs/checkpoint.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <bit>

namespace eddyflow::codecs {
namespace {

/// A code in which the order of the bytes is that of the numbers: as many ones as it has bytes, and then the number.
void append_ordered(std::string& key, int64_t number) {
  const auto magnitude = static_cast<uint64_t>(number < 0 ? ~number : number);
  const int length = static_cast<int>(std::bit_width(magnitude)) / 7 + 1;
  const __uint128_t ones = ((__uint128_t{1} << length) - 1) << 7 * length;
  const __uint128_t code = static_cast<__uint128_t>(__int128_t{number}) ^ ones;
  for (int byte = length; byte-- > 0;) key += static_cast<char>(code >> 8 * byte);
}

}  // namespace

Part Part::of(const Dims& whole, const proto::TensorSliceProto& slice) {
  Part part = all_of(whole);
  bool fits = std::cmp_equal(slice.extent_size(), whole.size());
  for (int axis = 0; fits && axis < slice.extent_size(); ++axis) {
    const auto& extent = slice.extent(axis);
    if (!extent.has_length()) continue;
    part.start[axis] = extent.start();
    part.size[axis] = extent.length();
    fits = extent.start() >= 0 && extent.length() >= 0 && extent.length() <= whole[axis] - extent.start();
  }
  if (!fits)
    fail(ErrorCode::kInvalidArgument, "the slice {{{}}} is not in shape {}", slice.ShortDebugString(),
         to_shape(whole).to_string());
  return part;
}

std::optional<Part> Part::parse(const std::string& text) {
  if (text.empty()) return std::nullopt;
  const auto number = [&](absl::string_view digits) {
    int64_t value = 0;
    if (!absl::SimpleAtoi(digits, &value) || value < 0)
      fail(ErrorCode::kInvalidArgument, "'{}' is not a shape and a slice, such as '5 2 3,2:-'", text);
    return value;
  };
  const std::vector<absl::string_view> words = absl::StrSplit(text, ' ');
  Dims whole;
  std::transform(words.begin(), words.end() - 1, std::back_inserter(whole), number);
  proto::TensorSliceProto slice;
  for (const absl::string_view range : absl::StrSplit(words.back(), ':', absl::SkipEmpty())) {
    auto& extent = *slice.add_extent();
    if (range == "-") continue;
    const std::pair<absl::string_view, absl::string_view> numbers = absl::StrSplit(range, ',');
    extent.set_start(number(numbers.first));
    extent.set_length(number(numbers.second));
  }
  return of(whole, slice);
}

std::string key_of(const std::string& name, const proto::TensorSliceProto& slice) {
  std::string key(1, '\0');
  for (const char c : name) {
    key += c;
    if (c == '\0' || c == '\xff') key += static_cast<char>(~c);
  }
  key += {'\0', '\1'};
  key += slice.extent().empty() ? std::string(1, '\0') : std::string{'\1', static_cast<char>(slice.extent_size())};
  for (const auto& extent : slice.extent()) {
    append_ordered(key, extent.start());
    append_ordered(key, extent.has_length() ? extent.length() : -1);
  }
  return key;
}

std::string shard_path(const std::string& prefix, int shard, int shards) {
  return fmt::format("{}.data-{:05}-of-{:05}", prefix, shard, shards);
}

Checksum checksum_of_lengths(std::span<const uint64_t> lengths) {
  Checksum sum;
  for (const uint64_t& length : lengths) sum.add(bytes_of(length).substr(0, length >> 32 == 0 ? 4 : 8));
  return sum;
}

}  // namespace eddyflow::codecs
