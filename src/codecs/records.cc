#include "codecs/records.h"

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <cstring>

#include "base/error.h"
#include "codecs/files.h"

namespace eddyflow::codecs {
namespace {

namespace io = google::protobuf::io;

constexpr uint64_t kMaxRecordBytes = std::numeric_limits<int>::max();
constexpr size_t kSumBytes = sizeof(uint32_t);
constexpr size_t kHeaderBytes = sizeof(uint64_t) + kSumBytes;
constexpr int kBufferBytes = 1 << 16;

bool compresses(const std::string& compression) {
  if (!compression.empty() && compression != "GZIP" && compression != "ZLIB")
    fail(ErrorCode::kValue, "the compression must be '', 'GZIP' or 'ZLIB', but is '{}'", compression);
  return !compression.empty();
}

int open_file(const std::string& path, int flags, std::string_view action) {
  const int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_on_file(action, path);
  return descriptor;
}

}  // namespace

struct RecordWriter::Streams {
  explicit Streams(int descriptor) : file(descriptor, kBufferBytes) { file.SetCloseOnDelete(true); }
  io::FileOutputStream file;
  std::optional<io::GzipOutputStream> packer;

  void check(bool worked, const std::string& path) const {
    errno = file.GetErrno();
    if (!worked) fail_on_file("write to", path);
  }
};

RecordWriter::RecordWriter(const std::string& path, const std::string& compression, bool appends) : path_(path) {
  const bool packs = compresses(compression);
  streams_ =
      std::make_unique<Streams>(open_file(path, O_WRONLY | O_CREAT | (appends ? O_APPEND : O_TRUNC), "write to"));
  io::GzipOutputStream::Options options;
  options.format = compression == "GZIP" ? io::GzipOutputStream::GZIP : io::GzipOutputStream::ZLIB;
  if (packs) streams_->packer.emplace(&streams_->file, options);
}

RecordWriter::~RecordWriter() = default;

RecordWriter::Streams& RecordWriter::open() const {
  if (!streams_) fail(ErrorCode::kFailedPrecondition, "the writer of {} is closed", path_);
  return *streams_;
}

void RecordWriter::write(std::string_view record) {
  if (record.size() > kMaxRecordBytes)
    fail(ErrorCode::kInvalidArgument, "a record of {} bytes is above the limit of 2 GB", record.size());
  Streams& streams = open();
  io::CodedOutputStream out(streams.packer ? static_cast<io::ZeroCopyOutputStream*>(&*streams.packer) : &streams.file);
  const uint64_t length = record.size();
  for (const std::string_view part : {bytes_of(length), record}) {
    out.WriteRaw(part.data(), static_cast<int>(part.size()));
    out.WriteLittleEndian32(Checksum().add(part).masked());
  }
  streams.check(!out.HadError(), path_);
}

void RecordWriter::flush() { open().check(open().file.Flush(), path_); }

void RecordWriter::close() {
  if (const auto streams = std::move(streams_))
    streams->check((!streams->packer || streams->packer->Close()) && streams->file.Flush(), path_);
}

struct RecordReader::Streams {
  explicit Streams(int descriptor) : file(descriptor, kBufferBytes) { file.SetCloseOnDelete(true); }
  io::FileInputStream file;
  std::optional<io::GzipInputStream> unpacker;
};

RecordReader::RecordReader(const std::string& path, const std::string& compression, bool is_log)
    : path_(InputFile(path).path()), is_log_(is_log) {
  streams_ = std::make_unique<Streams>(open_file(path, O_RDONLY, "read"));
  if (compresses(compression)) streams_->unpacker.emplace(&streams_->file);
}

RecordReader::~RecordReader() = default;

bool RecordReader::fill(uint64_t size) {
  auto& [file, unpacker] = *streams_;
  io::ZeroCopyInputStream& in = unpacker ? static_cast<io::ZeroCopyInputStream&>(*unpacker) : file;
  const void* data = nullptr;
  for (int count = 0; pending_.size() < size && in.Next(&data, &count);) {
    const auto taken = static_cast<int>(std::min<uint64_t>(count, size - pending_.size()));
    pending_.append(static_cast<const char*>(data), taken);
    in.BackUp(count - taken);
  }
  if (pending_.size() >= size) return true;
  errno = file.GetErrno();
  if (errno != 0) fail_on_file("read", path_);
  if (unpacker && unpacker->ZlibErrorMessage() != nullptr)
    fail(ErrorCode::kDataLoss, "{} is corrupt, or is not compressed: {}", path_, unpacker->ZlibErrorMessage());
  if (!pending_.empty() && !is_log_)
    fail(ErrorCode::kDataLoss, "{} is cut off in the record at byte {}", path_, offset_);
  return false;
}

void RecordReader::check(size_t start, size_t size) const {
  const std::string_view bytes = pending_;
  if (bytes.substr(start + size, kSumBytes) == bytes_of(Checksum().add(bytes.substr(start, size)).masked())) return;
  fail(ErrorCode::kDataLoss, "corrupted record at byte {} of {}{}", offset_, path_,
       offset_ == 0 && !streams_->unpacker ? "; if the file is compressed, give its compression type" : "");
}

std::optional<std::string> RecordReader::next() {
  if (!fill(kHeaderBytes)) return std::nullopt;
  check(0, sizeof(uint64_t));
  uint64_t size = 0;
  std::memcpy(&size, pending_.data(), sizeof(size));
  if (size > kMaxRecordBytes)
    fail(ErrorCode::kDataLoss, "the record at byte {} of {} is above the limit of 2 GB", offset_, path_);
  if (!fill(kHeaderBytes + size + kSumBytes)) return std::nullopt;
  check(kHeaderBytes, size);
  std::string record = pending_.substr(kHeaderBytes, size);
  offset_ += pending_.size();
  pending_.clear();
  return record;
}

}  // namespace eddyflow::codecs
