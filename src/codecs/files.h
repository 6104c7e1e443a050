#pragma once

// Files that are read with their bounds checked, and files that appear whole or not at all.

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace google::protobuf {
class Message;
}

namespace eddyflow::codecs {

/// Raises what `errno` says, as in "cannot write to PATH: No space left on device".
[[noreturn]] void fail_on_file(std::string_view action, const std::string& path);

/// CRC-32C, of bytes that may come in pieces.
class Checksum {
 public:
  Checksum& add(std::string_view bytes);
  /// The form that files hold, in which data that holds checksums still checks well.
  uint32_t masked() const;

 private:
  uint32_t state_ = ~0U;
};

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

void append_varint(std::string& out, uint64_t value);
/// Takes it from the front of `bytes`. False if there is none.
bool take_varint(std::string_view& bytes, uint64_t& value);

class InputFile {
 public:
  /// Raises for a Git LFS pointer too, since it is not the file that was meant.
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  /// Raises unless the file reaches this far.
  void require(uint64_t offset, uint64_t size) const;
  void read(uint64_t offset, std::span<char> out) const;
  std::string read(uint64_t offset, uint64_t size) const;
  std::string read_all() const { return read(0, size_); }

 private:
  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  uint64_t size_ = 0;
};

/// A file under a temporary name beside `path`. Unless it is published, it goes with this object.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  uint64_t size() const { return size_; }
  void write(std::string_view bytes);
  /// Raises now if not all could be written.
  void close();
  /// Replaces a file in one step.
  void publish(const std::string& path);

 private:
  std::string path_;
  std::string temporary_;
  std::FILE* file_ = nullptr;
  uint64_t size_ = 0;
};

/// Makes the folders that lead to `path`.
void make_folders_for(const std::string& path);
/// Writes a whole file, in one step.
void write_file(const std::string& path, std::string_view bytes);

/// Reads a message in its binary form or as text.
void read_message(const std::string& path, google::protobuf::Message& message);
void write_message(const std::string& path, const google::protobuf::Message& message, bool as_text);
/// Raises past the format's limit of 2 GB. Equal messages give equal bytes.
std::string serialize(const google::protobuf::Message& message);

}  // namespace eddyflow::codecs
