#pragma once

#include <absl/container/flat_hash_set.h>

#include "ir/program.h"

namespace eddyflow::passes {

/// The first axis whose size is not 1, or else the rank.
int leading_axis(const ir::Type& type);

/// Whether a loop's state can be cut into blocks of rows that never meet, and which values are then cut with it.
class RowBlocks {
 public:
  RowBlocks(const ir::Instr& loop, int threads);

  /// 0 if it cannot, or would not gain.
  int64_t count() const { return count_; }
  /// Whether each block has only its own part, along the leading axis. Every block computes all of any other value.
  bool is_cut(const ir::Value* value) const { return cut_.contains(value); }

 private:
  bool divides(const ir::Value* value) const;
  void cut(const ir::Value* value);
  void visit(const ir::Instr& instr);
  void visit_regions(const ir::Instr& instr);
  bool keeps_to_its_rows(const ir::Instr& instr) const;
  bool stays_in_block(const ir::Value* base, const ir::Value* part,
                      std::span<ir::Value* const> offset_and_strides) const;

  const ir::Instr& loop_;
  int64_t count_ = 0;
  absl::flat_hash_set<const ir::Value*> cut_;
};

}  // namespace eddyflow::passes
