#pragma once

#include <absl/container/flat_hash_map.h>
#include <llvm/IR/IRBuilder.h>

#include "plan/native.h"

namespace eddyflow::codegen {

/// How many elements one operation takes, and with `mask`, which of them exist.
struct Lanes {
  int count = 1;
  llvm::Value* mask = nullptr;
};

/// An int64 in the function being emitted. Equal ones are provably equal.
struct Size {
  class Emitter* emitter;
  llvm::Value* value;

  std::optional<int64_t> known() const;
  bool operator==(const Size&) const = default;
  Size operator*(Size other) const;
};

/// The LLVM function being written, and its view of the frame.
class Emitter {
 public:
  /// With `promote`, inline values get stack slots of their own, which LLVM turns into registers.
  Emitter(llvm::Function& function, const plan::Plan& plan, llvm::Value* frame, int vector_bytes, bool promote);

  llvm::IRBuilder<> ir;
  const plan::Plan& plan;
  const int vector_bytes;

  llvm::Function& function() const { return function_; }
  llvm::Value* frame() const { return frame_; }
  llvm::BasicBlock* new_block(const char* name);
  /// A stack slot, allocated once for the function.
  llvm::AllocaInst* local(llvm::Type* type);
  /// The same, with the value that it has when the function begins.
  llvm::AllocaInst* local(llvm::Constant* initial);
  llvm::Constant* address(const void* pointer);

  /// A boolean is an i1 in registers, and a byte in memory.
  llvm::Type* type(DType dtype, int lanes = 1);
  llvm::Value* splat(llvm::Value* scalar, int lanes);
  llvm::Constant* constant(DType dtype, Word word);
  llvm::Value* apply(TypedFn fn, std::array<llvm::Value*, 3> operands);

  llvm::Value* word_address(plan::Slot slot);
  llvm::Value* object(plan::Slot slot) { return ir.CreateLoad(ir.getPtrTy(), word_address(slot)); }
  llvm::Value* read(plan::Slot slot, DType dtype);
  void write(plan::Slot slot, DType dtype, llvm::Value* value);
  llvm::Value* data(const plan::Place& place);
  llvm::Value* data(const plan::Access& access);
  /// Copy an inline value between its stack slot and the frame.
  void spill(plan::Slot slot, int bytes);
  void reload(plan::Slot slot, int bytes);

  /// Reads sizes for plan::Nest.
  Size operator()(plan::Slot slot);
  Size literal(int64_t value) { return {this, ir.getInt64(value)}; }
  Size multiply(Size a, Size b);
  /// Sizes are read once for each step, so that equal ones are seen to be.
  void begin_step();

  /// The first `count` of `width` lanes. It may be any number.
  Lanes first_lanes(llvm::Value* count, int width);
  llvm::Value* advance(llvm::Value* pointer, DType dtype, llvm::Value* elements);
  llvm::Value* load(llvm::Value* pointer, DType dtype, Lanes lanes, int64_t stride = 1);
  llvm::Value* gather(llvm::Value* pointer, DType dtype, llvm::Value* positions, Lanes lanes);
  void store(llvm::Value* value, llvm::Value* pointer, DType dtype, Lanes lanes, int64_t stride = 1);

  /// for (i = begin; i < end; i += step). With constant bounds it may be unrolled.
  void loop(llvm::Value* begin, llvm::Value* end, int64_t step, bool unroll,
            absl::FunctionRef<void(llvm::Value*)> body);
  /// Goes on only if `condition` holds, which it nearly always does.
  void expect(llvm::Value* condition, llvm::BasicBlock* otherwise);
  void branch(llvm::Value* condition, absl::FunctionRef<void()> taken, absl::FunctionRef<void()> otherwise = [] {});

 private:
  llvm::Type* stored_type(DType dtype, int lanes = 1);
  llvm::Value* home(plan::Slot slot, int bytes);
  llvm::Value* lane_addresses(llvm::Value* pointer, DType dtype, int lanes, int64_t stride);

  llvm::Function& function_;
  llvm::Value* frame_;
  bool promote_;
  /// Writes at the end of the entry block.
  llvm::IRBuilder<> entry_;
  absl::flat_hash_map<plan::Slot, llvm::Value*> homes_;
  absl::flat_hash_map<plan::Slot, llvm::Value*> sizes_;
  absl::flat_hash_map<std::pair<llvm::Value*, llvm::Value*>, llvm::Value*> products_;
};

}  // namespace eddyflow::codegen
