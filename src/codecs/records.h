#pragma once

// TFRecord files, which is also what TensorBoard's logs are. `compression` is "", "GZIP" or "ZLIB".

#include <memory>
#include <optional>
#include <string>

namespace eddyflow::codecs {

class RecordWriter {
 public:
  RecordWriter(const std::string& path, const std::string& compression, bool appends);
  ~RecordWriter();
  RecordWriter(const RecordWriter&) = delete;
  RecordWriter& operator=(const RecordWriter&) = delete;

  void write(std::string_view record);
  /// Hands what has been written to the system. A compressed file is whole only once it is closed.
  void flush();
  void close();

 private:
  struct Streams;
  Streams& open() const;

  std::string path_;
  std::unique_ptr<Streams> streams_;
};

class RecordReader {
 public:
  /// A log may end in a record that is still being written. In any other file that is an error.
  RecordReader(const std::string& path, const std::string& compression, bool is_log);
  ~RecordReader();
  RecordReader(const RecordReader&) = delete;
  RecordReader& operator=(const RecordReader&) = delete;

  /// Empty at the end.
  std::optional<std::string> next();

 private:
  struct Streams;
  /// Whether `pending_` now has this many bytes. It grows only as they come.
  bool fill(uint64_t size);
  void check(size_t start, size_t size) const;

  std::string path_;
  bool is_log_;
  std::unique_ptr<Streams> streams_;
  /// What has been read of the next record, and where that starts.
  std::string pending_;
  uint64_t offset_ = 0;
};

}  // namespace eddyflow::codecs
