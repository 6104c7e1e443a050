#pragma once

// TFRecord files, which is also what TensorBoard's logs are.

#include <fstream>
#include <optional>
#include <string>

namespace eddyflow::codecs {

class RecordWriter {
 public:
  /// Appends to the file.
  explicit RecordWriter(std::string path);
  /// The record has left the process when this returns.
  void write(std::string_view record);

 private:
  std::string path_;
  std::ofstream file_;
};

class RecordReader {
 public:
  explicit RecordReader(std::string path);
  /// Empty at the end, which a record that is still being written counts as.
  std::optional<std::string> next();

 private:
  /// `size` bytes, once the checksum after them has been found right.
  std::optional<std::string> read_checked(uint64_t size);

  std::string path_;
  std::ifstream file_;
  uint64_t offset_ = 0;
};

}  // namespace eddyflow::codecs
