#pragma once

#include <absl/container/flat_hash_set.h>

#include "ir/program.h"

namespace eddyflow::ir {

/// Visits the values that `instr` reads, in its regions too. Dimensions are left out.
void for_each_deep_use(const Instr& instr, absl::FunctionRef<void(Value*)> visit);
/// The same with dimensions: all that must exist before `instr`, and some of what it makes itself.
void for_each_needed(const Instr& instr, absl::FunctionRef<void(Value*)> visit);

/// The first `count` of `instrs`, and those of the others that depend on them.
absl::flat_hash_set<const Instr*> dependents(std::span<Instr* const> instrs, size_t count = 1);

/// Visits, once each, the values that `instr` needs and that are made before it.
void for_each_capture(const Instr& instr, absl::FunctionRef<void(Value*)> visit);

/// Whether it writes a variable or reaches the host. Without that, nobody can tell how far a run got before it failed.
bool has_visible_effects(const Instr& instr);

/// Visits the operands whose buffers the results may take over. A later read turns that into a copy.
void for_each_overwritten(const Instr& instr, absl::FunctionRef<void(Value*)> visit);

/// How often each value is read or yielded, by its id.
std::vector<int> count_uses(const Program& program);

}  // namespace eddyflow::ir
