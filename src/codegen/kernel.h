#pragma once

#include "codegen/accumulator.h"
#include "plan/nest.h"

namespace eddyflow::codegen {

/// Emits the loops of a fused kernel, with explicit vectors along the innermost.
class KernelEmitter {
 public:
  KernelEmitter(Emitter& emitter, const plan::Kernel& kernel);

  /// The code takes any innermost stride that is not known to be 1. This says whether that is so.
  llvm::Value* applies();
  /// The length of the outermost loop, which threads may share.
  Size extent();
  Size elements();
  /// The work that decides whether threads share it.
  Size shared_work();
  /// Emits a range of the outermost loop.
  void emit(llvm::Value* begin, llvm::Value* end);

 private:
  using Axis = plan::NestAxis<Size>;
  using Pointers = std::vector<llvm::Value*>;

  const Axis& vector_axis() const { return nest_.inner ? *nest_.inner : *nest_.reduced; }
  int64_t vector_stride(size_t access) const { return vector_axis().strides[access].known().value_or(1); }
  bool reduces_rows_of_words() const;
  Size chunks();
  Pointers advance(Pointers pointers, const Axis& axis, llvm::Value* index);
  void emit_level(size_t level, const Pointers& pointers, llvm::Value* begin, llvm::Value* end);
  void for_each_vector(llvm::Value* begin, llvm::Value* end, int width,
                       absl::FunctionRef<void(llvm::Value*, Lanes)> body);
  /// Stores the outputs that are not reduced, and gives the terms of those that are.
  std::vector<llvm::Value*> evaluate(const Pointers& pointers, Lanes lanes);
  std::vector<Accumulator> accumulators(int lanes);
  /// Whether threads share the columns of a reduction across rows, since it has nothing else to share.
  bool shares_columns();
  int columns_at_once() const;
  void reduce_chunk(const Pointers& pointers, llvm::Value* chunk, llvm::Value* begin, llvm::Value* end);
  void reduce_across(const Pointers& pointers, llvm::Value* length, llvm::Value* begin, llvm::Value* end);
  void reduce_along(const Pointers& pointers, llvm::Value* length);

  Emitter& emitter_;
  llvm::IRBuilder<>& ir_;
  const plan::Kernel& kernel_;
  plan::Nest<Size> nest_;
  /// The outputs that are reduced.
  std::vector<const ir::Output*> reductions_;
  int width_;
  bool unroll_;
};

}  // namespace eddyflow::codegen
