#include "codegen/spares.h"

#include "codegen/memory.h"

namespace eddyflow::codegen {
namespace {

// A larger tensor takes far longer than its allocation, and is better off in the buffer of one that it reads.
constexpr int64_t kMaxBytes = 4096;

}  // namespace

void Spares::note(const plan::Place& place) {
  by_slot_.erase(place.slot);
  const auto is_fixed = [&](plan::Slot dim) { return emitter_.plan.is_constant(dim); };
  if (place.kind != plan::Place::Kind::kBuffer || !std::ranges::all_of(place.dims, is_fixed) ||
      !has_plain_size(emitter_.plan, place))
    return;
  const int64_t bytes = *Size{&emitter_, emit_byte_size(emitter_, place)}.known();
  if (bytes > kMaxBytes) return;
  llvm::Value*& spare = by_size_[bytes];
  if (spare == nullptr) spare = emitter_.local(llvm::ConstantPointerNull::get(emitter_.ir.getPtrTy()));
  by_slot_[place.slot] = {spare, bytes};
}

void Spares::allocate(const plan::Place& place, absl::FunctionRef<void()> otherwise) {
  note(place);
  const auto spare = by_slot_.find(place.slot);
  if (spare == by_slot_.end()) return otherwise();
  llvm::IRBuilder<>& ir = emitter_.ir;
  llvm::Value* buffer = ir.CreateLoad(ir.getPtrTy(), spare->second.local);
  ir.CreateStore(llvm::ConstantPointerNull::get(ir.getPtrTy()), spare->second.local);
  ir.CreateStore(buffer, emitter_.word_address(place.slot));
  emitter_.branch(ir.CreateIsNull(buffer), otherwise);
}

void Spares::release(plan::Slot slot) {
  llvm::IRBuilder<>& ir = emitter_.ir;
  llvm::Value* object = emitter_.object(slot);
  ir.CreateStore(ir.getInt64(0), emitter_.word_address(slot));
  const auto spare = by_slot_.find(slot);
  // A reference that a call has taken leaves nothing to release.
  emitter_.branch(ir.CreateIsNotNull(object), [&] {
    if (spare == by_slot_.end()) return call_release(object);
    llvm::Value* keeps = ir.CreateAnd(emit_is_reusable(emitter_, object, spare->second.bytes),
                                      ir.CreateIsNull(ir.CreateLoad(ir.getPtrTy(), spare->second.local)));
    emitter_.branch(keeps, [&] { ir.CreateStore(object, spare->second.local); }, [&] { call_release(object); });
  });
}

void Spares::release_all() {
  for (const auto& [bytes, spare] : by_size_) {
    llvm::Value* buffer = emitter_.ir.CreateLoad(emitter_.ir.getPtrTy(), spare);
    emitter_.branch(emitter_.ir.CreateIsNotNull(buffer), [&] { call_release(buffer); });
  }
}

void Spares::call_release(llvm::Value* object) {
  llvm::IRBuilder<>& ir = emitter_.ir;
  const auto function = +[](Object* held) { held->release(); };
  ir.CreateCall(llvm::FunctionType::get(ir.getVoidTy(), {ir.getPtrTy()}, false),
                emitter_.address(reinterpret_cast<const void*>(function)), {object});
}

}  // namespace eddyflow::codegen
