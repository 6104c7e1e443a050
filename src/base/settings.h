#pragma once

#include <cstdint>
#include <string_view>

namespace eddyflow {

enum class JitMode { kAuto, kAlways, kOff };
std::string_view name_of(JitMode mode);
JitMode parse_jit_mode(std::string_view name);

/// The process's settings, read once from the EDDYFLOW_* environment variables.
struct Settings {
  JitMode jit = JitMode::kAuto;
  int threads = 1;
  bool allow_avx512 = true;
  /// The bytes that a loop may save for its gradient, before it turns to checkpoints.
  int64_t loop_memory = 0;
  bool dump = false;
};

Settings& settings();

}  // namespace eddyflow
