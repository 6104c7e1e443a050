#pragma once

#include <eddyflow/error.h>
#include <fmt/core.h>

#include <string_view>

namespace eddyflow {

/// Reports a mistake of the user's.
template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

/// Reports a mistake of ours.
[[noreturn]] void fail_internal(std::string_view what, SourceLocation where = SourceLocation::current());

inline void ensure(bool holds, std::string_view what, SourceLocation where = SourceLocation::current()) {
  if (!holds) fail_internal(what, where);
}

/// A copy of `path` that lives as long as the process, for a SourceLocation.
const char* intern_path(std::string_view path);

/// The op that a piece of a program came from.
struct Site {
  std::string op;
  SourceLocation location;
};

}  // namespace eddyflow
