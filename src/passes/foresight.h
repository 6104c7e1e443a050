#pragma once

#include <absl/container/flat_hash_set.h>

#include "ir/program.h"

namespace eddyflow::passes {

/// What can be known of a loop's later iterations before the earlier ones have run.
class Foresight {
 public:
  explicit Foresight(const ir::Instr& loop);

  /// Whether the number of iterations can, and nobody could tell if work were done early.
  bool counts_iterations() const { return counts_iterations_; }
  /// Whether it depends only on what the loop does not change, and on scalars that it counts with.
  bool is_known(const ir::Value* value) const;
  bool is_known(const ir::Instr& instr) const { return known_.contains(&instr); }
  /// Whether it is known, and a few scalar operations are all that it takes.
  bool is_light(const ir::Instr& instr) const { return light_.contains(&instr); }
  /// Whether it is known, and is or needs more than a pass over some elements.
  bool is_heavy(const ir::Instr* instr) const { return heavy_.contains(instr); }

 private:
  void classify(const ir::Instr& instr);

  const ir::Instr& loop_;
  bool counts_iterations_ = false;
  absl::flat_hash_set<const ir::Value*> counters_;
  absl::flat_hash_set<const ir::Instr*> known_;
  absl::flat_hash_set<const ir::Instr*> light_;
  absl::flat_hash_set<const ir::Instr*> heavy_;
};

}  // namespace eddyflow::passes
