#pragma once

#include "codegen/emitter.h"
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
  DType dtype() const { return kernel_.accesses.back().base.dtype; }
  bool reduces_rows_of_words() const;
  Size chunks();
  Pointers advance(Pointers pointers, const Axis& axis, llvm::Value* index);
  void emit_level(size_t level, const Pointers& pointers, llvm::Value* begin, llvm::Value* end);
  void for_each_vector(llvm::Value* begin, llvm::Value* end, int width,
                       absl::FunctionRef<void(llvm::Value*, Lanes)> body);
  llvm::Value* evaluate(const Pointers& pointers, Lanes lanes);
  llvm::Value* combine(llvm::Value* sums, llvm::Value* terms);
  llvm::Value* identity(int lanes);
  void reduce_chunk(const Pointers& pointers, llvm::Value* chunk);
  void reduce_across(const Pointers& pointers, llvm::Value* length, llvm::Value* out);
  void reduce_along(const Pointers& pointers, llvm::Value* length, llvm::Value* out);

  Emitter& emitter_;
  llvm::IRBuilder<>& ir_;
  const plan::Kernel& kernel_;
  plan::Nest<Size> nest_;
  int width_;
  bool unroll_;
};

}  // namespace eddyflow::codegen
