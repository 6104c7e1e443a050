#include "base/settings.h"

#include <absl/strings/numbers.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "base/error.h"

namespace eddyflow {
namespace {

constexpr int kMaxThreads = 1024;
constexpr std::array<std::string_view, 3> kJitModeNames{"auto", "always", "off"};

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

int usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

Settings from_environment() {
  Settings result;
  result.jit = parse_jit_mode(variable("EDDYFLOW_JIT", "auto"));
  result.threads = usable_cores();
  const std::string threads = variable("EDDYFLOW_THREADS", "");
  if (!threads.empty() &&
      (!absl::SimpleAtoi(threads, &result.threads) || result.threads < 1 || result.threads > kMaxThreads)) {
    fail(ErrorCode::kValue, "EDDYFLOW_THREADS must be a number from 1 to {}, not '{}'", kMaxThreads, threads);
  }

  const std::string isa = variable("EDDYFLOW_ISA", "avx512");
  if (isa != "avx2" && isa != "avx512") fail(ErrorCode::kValue, "EDDYFLOW_ISA must be avx2 or avx512, not '{}'", isa);
  result.allow_avx512 = isa == "avx512";

  result.loop_memory = std::min(int64_t{1} << 30, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 8);
  const std::string memory = variable("EDDYFLOW_LOOP_MEMORY", "");
  if (!memory.empty() && (!absl::SimpleAtoi(memory, &result.loop_memory) || result.loop_memory < 1))
    fail(ErrorCode::kValue, "EDDYFLOW_LOOP_MEMORY must be a positive number of bytes, not '{}'", memory);
  result.dump = variable("EDDYFLOW_DUMP", "0") != "0";
  return result;
}

}  // namespace

std::string_view name_of(JitMode mode) { return kJitModeNames.at(static_cast<size_t>(mode)); }

JitMode parse_jit_mode(std::string_view name) {
  const auto* found = std::ranges::find(kJitModeNames, name);
  if (found == kJitModeNames.end()) fail(ErrorCode::kValue, "EDDYFLOW_JIT must be auto, always or off, not '{}'", name);
  return static_cast<JitMode>(found - kJitModeNames.begin());
}

Settings& settings() {
  static Settings instance = from_environment();
  return instance;
}

}  // namespace eddyflow
