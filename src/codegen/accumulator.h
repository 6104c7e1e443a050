#pragma once

#include "codegen/emitter.h"

namespace eddyflow::codegen {

/// Emits one reduction of a kernel: a vector of running results, in the order that fn.h states.
class Accumulator {
 public:
  Accumulator(Emitter& emitter, const ir::Output& output, DType dtype, int lanes);

  /// Takes in a term for each lane. `mask` may be null, and `position` is where the terms lie in their chunk.
  void add(llvm::Value* terms, llvm::Value* mask, llvm::Value* position);
  /// The result of each lane.
  llvm::Value* lanes() const;
  /// The result of all, if lane i took the elements at each `position` + i.
  llvm::Value* fold() const;
  /// The same for `count` terms and no others. Any further lanes repeat the first.
  llvm::Value* fold_only(llvm::Value* terms, int count);

 private:
  llvm::Value* load(llvm::AllocaInst* local) const;
  llvm::Value* identity() const;
  llvm::Value* beats(llvm::Value* terms, llvm::Value* best) const;
  llvm::Value* combine(llvm::Value* sums, llvm::Value* terms) const;
  /// Which lanes hold the best.
  llvm::Value* winners(llvm::Value* best) const;

  Emitter& emitter_;
  llvm::IRBuilder<>& ir_;
  Fn fn_;
  DType dtype_;
  int lanes_;
  llvm::AllocaInst* sums_;
  /// Null unless it locates.
  llvm::AllocaInst* positions_ = nullptr;
};

}  // namespace eddyflow::codegen
