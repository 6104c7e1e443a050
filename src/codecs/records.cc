#include "codecs/records.h"

#include <isa-l/crc.h>

#include <bit>
#include <cstring>
#include <filesystem>

#include "base/error.h"

namespace eddyflow::codecs {
namespace {

static_assert(std::endian::native == std::endian::little);
constexpr uint64_t kMaxRecordBytes = std::numeric_limits<int>::max();

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

/// CRC-32C, masked so that data which holds checksums still checks well.
std::string checksum(std::string_view data) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the library only reads it.
  const uint32_t crc = ~crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(data.data())),
                                    static_cast<int>(data.size()), ~0U);
  return bytes_of(std::rotr(crc, 15) + 0xa282ead8U);
}

}  // namespace

RecordWriter::RecordWriter(std::string path) : path_(std::move(path)), file_(path_, std::ios::binary | std::ios::app) {
  if (!file_) fail(ErrorCode::kNotFound, "cannot write to {}: {}", path_, std::strerror(errno));
}

void RecordWriter::write(std::string_view record) {
  if (record.size() > kMaxRecordBytes)
    fail(ErrorCode::kInvalidArgument, "a record of {} bytes is above the limit of 2 GB", record.size());
  const std::string length = bytes_of(uint64_t{record.size()});
  file_ << length << checksum(length) << record << checksum(record) << std::flush;
  if (!file_) fail(ErrorCode::kResourceExhausted, "cannot write to {}: {}", path_, std::strerror(errno));
}

RecordReader::RecordReader(std::string path) : path_(std::move(path)), file_(path_, std::ios::binary) {
  if (!file_) fail(ErrorCode::kNotFound, "cannot read {}: {}", path_, std::strerror(errno));
  if (!std::filesystem::is_regular_file(path_)) fail(ErrorCode::kFailedPrecondition, "{} is not a file", path_);
}

std::optional<std::string> RecordReader::read_checked(uint64_t size) {
  if (size > kMaxRecordBytes)
    fail(ErrorCode::kDataLoss, "the record at byte {} of {} is above the limit of 2 GB", offset_, path_);
  const uint64_t total = size + sizeof(uint32_t);
  if (static_cast<uint64_t>(file_.tellg()) + total > std::filesystem::file_size(path_)) return std::nullopt;
  std::string data(total, '\0');
  file_.read(data.data(), static_cast<std::streamsize>(total));
  const std::string stored = data.substr(size);
  data.resize(size);
  if (stored != checksum(data)) fail(ErrorCode::kDataLoss, "corrupted record at byte {} of {}", offset_, path_);
  return data;
}

std::optional<std::string> RecordReader::next() {
  file_.seekg(static_cast<std::streamoff>(offset_));
  const auto header = read_checked(sizeof(uint64_t));
  if (!header) return std::nullopt;
  uint64_t size = 0;
  std::memcpy(&size, header->data(), sizeof(size));
  auto record = read_checked(size);
  if (record) offset_ = file_.tellg();
  return record;
}

}  // namespace eddyflow::codecs
