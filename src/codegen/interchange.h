#pragma once

#include "codegen/emitter.h"

namespace eddyflow::codegen {

/// Emits a loop whose elements are independent with its two loops interchanged: a few vectors of
/// elements at a time go through many iterations, in registers.
class InterchangedLoop {
 public:
  InterchangedLoop(const plan::Loop& loop, int vector_bytes);

  llvm::Value* elements(Emitter& emitter) const;
  /// How many pieces threads may share the elements in.
  llvm::Value* pieces(Emitter& emitter) const;
  /// About how many simple operations one element takes in one iteration.
  int cost() const { return cost_; }

  /// Runs these pieces for as many iterations as the loop's `count` says, from the scalars in the frame.
  void emit(Emitter& emitter, llvm::Value* begin, llvm::Value* end) const;

 private:
  void emit_piece(Emitter& emitter, llvm::Value* piece) const;

  const plan::Loop& loop_;
  std::vector<plan::Place> tensors_;
  int cost_ = 1;
  int width_;
  int vectors_;
};

/// Whether the step makes or moves a scalar.
bool is_scalar_step(const plan::Step& step);

}  // namespace eddyflow::codegen
