#include "codegen/memory.h"

namespace eddyflow::codegen {
namespace {

llvm::Value* field(Emitter& emitter, llvm::Type* type, llvm::Value* object, size_t offset) {
  llvm::IRBuilder<>& ir = emitter.ir;
  return ir.CreateLoad(type, ir.CreateConstGEP1_64(ir.getInt8Ty(), object, offset));
}

llvm::Value* has_references(Emitter& emitter, llvm::Value* object, int count) {
  llvm::IRBuilder<>& ir = emitter.ir;
  auto* references = llvm::cast<llvm::LoadInst>(field(emitter, ir.getInt32Ty(), object, Buffer::layout().references));
  references->setAtomic(llvm::AtomicOrdering::Acquire);
  return ir.CreateICmpEQ(references, ir.getInt32(count));
}

}  // namespace

bool has_plain_size(const plan::Plan& plan, const plan::Place& place) {
  // One size may vary. It is a sum of a few that fit in memory.
  double fixed = size_of(place.dtype);
  int varying = 0;
  for (const plan::Slot dim : place.dims)
    plan.is_constant(dim) ? void(fixed *= static_cast<double>(plan.constants[dim])) : void(++varying);
  return varying == 0 ? fixed < Buffer::kMaxBytes : varying == 1 && fixed <= 1 << 14;
}

llvm::Value* emit_is_reusable(Emitter& emitter, llvm::Value* buffer, int64_t bytes) {
  llvm::IRBuilder<>& ir = emitter.ir;
  llvm::Value* capacity = field(emitter, ir.getInt64Ty(), buffer, Buffer::layout().capacity);
  return ir.CreateAnd(has_references(emitter, buffer, 1), ir.CreateICmpUGE(capacity, ir.getInt64(bytes)));
}

llvm::Value* emit_write_through(Emitter& emitter, llvm::Value* object, size_t offset, const plan::Place& tensor) {
  llvm::IRBuilder<>& ir = emitter.ir;
  llvm::Value* buffer = field(emitter, ir.getPtrTy(), object, offset);
  if (!tensor.is_inline()) return ir.CreateICmpEQ(buffer, emitter.object(tensor.slot));
  llvm::Value* is_own = has_references(emitter, buffer, 1);
  emitter.branch(is_own, [&] {
    ir.CreateMemCpy(emitter.advance(buffer, uint8, ir.getInt64(Buffer::kDataOffset)), llvm::Align(8),
                    emitter.data(tensor), llvm::Align(8), tensor.inline_bytes);
  });
  return is_own;
}

llvm::Value* emit_byte_size(Emitter& emitter, const plan::Place& place) {
  Size bytes = emitter.literal(size_of(place.dtype));
  for (const plan::Slot dim : place.dims) bytes = bytes * emitter(dim);
  return bytes.value;
}

llvm::Value* emit_has_room(Emitter& emitter, const plan::Place& place, llvm::Value* thread) {
  llvm::IRBuilder<>& ir = emitter.ir;
  llvm::Value* buffer = emitter.object(place.slot);
  llvm::Value* is_lent = ir.CreateICmpEQ(field(emitter, ir.getPtrTy(), buffer, Buffer::layout().lender), thread);
  llvm::Value* is_exclusive =
      ir.CreateOr(has_references(emitter, buffer, 1), ir.CreateAnd(is_lent, has_references(emitter, buffer, 2)));
  llvm::Value* capacity = field(emitter, ir.getInt64Ty(), buffer, Buffer::layout().capacity);
  return ir.CreateAnd(is_exclusive, ir.CreateICmpULE(emit_byte_size(emitter, place), capacity));
}

void emit_store_row(Emitter& emitter, llvm::Value* store, llvm::Value* index, const plan::Place& row, const Dims& dims,
                    absl::FunctionRef<void()> stored, absl::FunctionRef<void()> refused) {
  llvm::IRBuilder<>& ir = emitter.ir;
  const auto opening = [&](llvm::Type* type, size_t member) {
    return field(emitter, type, store, RowStore::opening_offset() + member);
  };
  using Opening = RowStore::Opening;
  llvm::BasicBlock* otherwise = emitter.new_block("refused");
  llvm::BasicBlock* after = emitter.new_block("stored");
  emitter.expect(has_references(emitter, store, 1), otherwise);
  emitter.expect(ir.CreateICmpULT(index, opening(ir.getInt64Ty(), offsetof(Opening, rows))), otherwise);
  emitter.expect(
      ir.CreateICmpEQ(opening(ir.getInt64Ty(), offsetof(Opening, shape)), ir.getInt64(RowStore::key_of(dims))),
      otherwise);
  llvm::Value* slab = opening(ir.getPtrTy(), offsetof(Opening, slab));
  emitter.expect(has_references(emitter, slab, 1), otherwise);
  llvm::Value* present = emitter.advance(opening(ir.getPtrTy(), offsetof(Opening, present)), uint8, index);
  emitter.expect(ir.CreateIsNull(ir.CreateLoad(ir.getInt8Ty(), present)), otherwise);

  llvm::Value* count = opening(ir.getPtrTy(), offsetof(Opening, count));
  ir.CreateStore(ir.CreateAdd(ir.CreateLoad(ir.getInt64Ty(), count), ir.getInt64(1)), count);
  ir.CreateStore(ir.getInt8(1), present);
  llvm::Value* offset =
      ir.CreateAdd(ir.CreateMul(index, ir.getInt64(row.inline_bytes)), ir.getInt64(Buffer::kDataOffset));
  ir.CreateMemCpy(emitter.advance(slab, uint8, offset), llvm::Align(1), emitter.data(row), llvm::Align(1),
                  row.inline_bytes);
  stored();
  ir.CreateBr(after);
  ir.SetInsertPoint(otherwise);
  refused();
  ir.CreateBr(after);
  ir.SetInsertPoint(after);
}

}  // namespace eddyflow::codegen
