#pragma once

#include <exception>
#include <string>

namespace eddyflow {

/// A place in the user's program. `file` lives as long as the process.
struct SourceLocation {
  const char* file = nullptr;
  int line = 0;

  static constexpr SourceLocation current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

/// Below 100, TensorFlow's status codes. From 100, mistakes found while a graph is built.
enum class ErrorCode {
  kCancelled = 1,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kDataLoss = 15,
  kValue = 100,
  kType,
  kLookup,
  kRuntime,
  kEscaped,
};

/// The one exception that Eddyflow throws.
class Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message);

  ErrorCode code() const { return code_; }
  /// What went wrong, without the place.
  const std::string& message() const { return message_; }
  /// The op at fault, or empty.
  const std::string& op() const { return op_; }
  /// Where the user built that op.
  SourceLocation location() const { return location_; }
  const char* what() const noexcept override { return text_.c_str(); }

  /// Names the op at fault, unless one is named already.
  Error& at(const std::string& op, SourceLocation location);
  Error& set_code(ErrorCode code);

 private:
  ErrorCode code_;
  std::string message_;
  std::string op_;
  SourceLocation location_;
  std::string text_;
};

}  // namespace eddyflow
