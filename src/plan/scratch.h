#pragma once

#include <absl/container/flat_hash_map.h>

#include "plan/plan.h"

namespace eddyflow::plan {

/// The tensors that are too large for registers, but small and brief enough to need no buffer: one
/// kernel or product makes each, and only others read it. Those that are never live together share a place.
struct Scratch {
  /// In words, each a multiple of a cache line.
  absl::flat_hash_map<const ir::Value*, Slot> offsets;
  Slot size = 0;
};

inline constexpr Slot kWordsPerLine = 8;

Scratch find_scratch(const ir::Program& program);

}  // namespace eddyflow::plan
