#include "base/error.h"

#include <mutex>
#include <set>

namespace eddyflow {

Error::Error(ErrorCode code, std::string message) : code_(code), message_(std::move(message)), text_(message_) {}

Error& Error::at(const std::string& op, SourceLocation location) {
  if (!op_.empty() && location_.file != nullptr) return *this;
  if (op_.empty()) op_ = op;
  location_ = location;
  text_ = op_.empty() ? message_ : fmt::format("{}: {}", op_, message_);
  if (location.file != nullptr) text_ += fmt::format("\n  built at {}:{}", location.file, location.line);
  return *this;
}

Error& Error::set_code(ErrorCode code) {
  code_ = code;
  return *this;
}

void fail_internal(std::string_view what, SourceLocation where) {
  fail(ErrorCode::kInternal, "a fault in Eddyflow, please report it: {} ({}:{})", what, where.file, where.line);
}

const char* intern_path(std::string_view path) {
  static std::mutex mutex;
  static auto& paths = *new std::set<std::string, std::less<>>;
  const std::lock_guard lock(mutex);
  return paths.emplace(path).first->c_str();
}

}  // namespace eddyflow
