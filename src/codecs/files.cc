#include "codecs/files.h"

#include <absl/strings/strip.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <isa-l/crc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <filesystem>
#include <random>

#include "base/error.h"

namespace eddyflow::codecs {
namespace {

namespace io = google::protobuf::io;

static_assert(std::endian::native == std::endian::little);
constexpr uint64_t kMaxMessageBytes = std::numeric_limits<int>::max();
constexpr int kMaxTextNesting = 100;
constexpr std::string_view kLfsPointer = "version https://git-lfs.";

struct FirstError final : io::ErrorCollector {
  std::string text;
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, message);
  }
};

bool is_text(std::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, 4096), [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; });
}

}  // namespace

void fail_on_file(std::string_view action, const std::string& path) {
  const int number = errno;
  ErrorCode code = ErrorCode::kFailedPrecondition;
  if (number == ENOENT || number == ENOTDIR) code = ErrorCode::kNotFound;
  if (number == EACCES || number == EPERM || number == EROFS) code = ErrorCode::kPermissionDenied;
  if (number == ENOSPC || number == EDQUOT || number == EFBIG) code = ErrorCode::kResourceExhausted;
  fail(code, "cannot {} {}: {}", action, path, std::generic_category().message(number));
}

Checksum& Checksum::add(std::string_view bytes) {
  constexpr size_t kPiece = size_t{1} << 30;
  for (; !bytes.empty(); bytes.remove_prefix(std::min(kPiece, bytes.size()))) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the library only reads it.
    state_ = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())),
                         static_cast<int>(std::min(kPiece, bytes.size())), state_);
  }
  return *this;
}

uint32_t Checksum::masked() const { return std::rotr(~state_, 15) + 0xa282ead8U; }

void append_varint(std::string& out, uint64_t value) {
  std::array<uint8_t, 10> bytes{};
  out.append(bytes.data(), io::CodedOutputStream::WriteVarint64ToArray(value, bytes.data()));
}

bool take_varint(std::string_view& bytes, uint64_t& value) {
  io::CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(std::min<size_t>(bytes.size(), 10)));
  if (!in.ReadVarint64(&value)) return false;
  bytes.remove_prefix(in.CurrentPosition());
  return true;
}

InputFile::InputFile(std::string path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe"), std::fclose) {
  struct stat status{};
  if (!file_ || fstat(fileno(file_.get()), &status) != 0) fail_on_file("read", path_);
  if (!S_ISREG(status.st_mode)) fail(ErrorCode::kFailedPrecondition, "cannot read {}: it is not a file", path_);
  size_ = status.st_size;
  if (size_ >= kLfsPointer.size() && read(0, kLfsPointer.size()) == kLfsPointer)
    fail(ErrorCode::kDataLoss, "{} is only a Git LFS pointer; get the real file with `git lfs pull`", path_);
}

void InputFile::require(uint64_t offset, uint64_t size) const {
  if (offset > size_ || size > size_ - offset)
    fail(ErrorCode::kDataLoss, "{} is cut off or corrupt: it has {} bytes, and should have {} from byte {} on", path_,
         size_, size, offset);
}

void InputFile::read(uint64_t offset, std::span<char> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(fileno(file_.get()), out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_on_file("read", path_);
    if (count == 0) fail(ErrorCode::kDataLoss, "{} is cut off at byte {}", path_, offset);
    out = out.subspan(count);
    offset += count;
  }
}

std::string InputFile::read(uint64_t offset, uint64_t size) const {
  require(offset, size);
  std::string bytes(size, '\0');
  read(offset, bytes);
  return bytes;
}

OutputFile::OutputFile(const std::string& path)
    : path_(path),
      temporary_(fmt::format("{}.tmp{:08x}", path, std::random_device()())),
      file_(std::fopen(temporary_.c_str(), "wbxe")) {
  if (file_ == nullptr) fail_on_file("write to", path_);
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  std::remove(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_) != 1) fail_on_file("write to", path_);
  size_ += bytes.size();
}

void OutputFile::close() {
  if (file_ != nullptr && std::fclose(std::exchange(file_, nullptr)) != 0) fail_on_file("write to", path_);
}

void OutputFile::publish(const std::string& path) {
  close();
  if (std::rename(temporary_.c_str(), path.c_str()) != 0) fail_on_file("write to", path);
}

void make_folders_for(const std::string& path) {
  // Opening the file reports what went wrong.
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
}

void write_file(const std::string& path, std::string_view bytes) {
  make_folders_for(path);
  OutputFile file(path);
  file.write(bytes);
  file.publish(path);
}

void read_message(const std::string& path, google::protobuf::Message& message) {
  const InputFile file(path);
  const std::string& type = message.GetDescriptor()->name();
  if (file.size() > kMaxMessageBytes) fail(ErrorCode::kDataLoss, "{} is no {}, which has at most 2 GB", path, type);
  const std::string bytes = file.read_all();
  if (bytes.empty()) fail(ErrorCode::kDataLoss, "{} is empty", path);
  if (!is_text(bytes)) {
    if (!message.ParseFromString(bytes))
      fail(ErrorCode::kDataLoss, "{} is cut off or corrupt, or is no {}", path, type);
    return;
  }
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxTextNesting);
  parser.RecordErrorsTo(&error);
  const absl::string_view text = absl::StripPrefix(bytes, "\xEF\xBB\xBF");
  io::ArrayInputStream in(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&in, &message)) fail(ErrorCode::kDataLoss, "{} is no {}: {}", path, type, error.text);
}

std::string serialize(const google::protobuf::Message& message) {
  std::string bytes;
  const size_t size = message.ByteSizeLong();
  if (size > kMaxMessageBytes)
    fail(ErrorCode::kValue, "a {} cannot be larger than 2 GB", message.GetDescriptor()->name());
  bytes.resize(size);
  io::ArrayOutputStream array(bytes.data(), static_cast<int>(size));
  {
    io::CodedOutputStream out(&array);
    out.SetSerializationDeterministic(true);
    message.SerializeWithCachedSizes(&out);
  }
  return bytes;
}

void write_message(const std::string& path, const google::protobuf::Message& message, bool as_text) {
  std::string text;
  if (as_text) google::protobuf::TextFormat::PrintToString(message, &text);
  write_file(path, as_text ? text : serialize(message));
}

}  // namespace eddyflow::codecs
