#pragma once

#include <map>

#include "codegen/emitter.h"

namespace eddyflow::codegen {

/// Keeps one released buffer of each small size for the next tensor of that size, which then takes no call.
class Spares {
 public:
  explicit Spares(Emitter& emitter) : emitter_(emitter) {}

  /// Emits `otherwise` too, for when there is no spare.
  void allocate(const plan::Place& place, absl::FunctionRef<void()> otherwise);
  /// Says what a place holds, so that its release may keep the buffer.
  void note(const plan::Place& place);
  void release(plan::Slot slot);
  /// Before the function returns.
  void release_all();

 private:
  struct Spare {
    llvm::Value* local;
    int64_t bytes;
  };
  void call_release(llvm::Value* object);

  Emitter& emitter_;
  /// A local for each size in bytes, and the same by the slots of that size.
  std::map<int64_t, llvm::Value*> by_size_;
  absl::flat_hash_map<plan::Slot, Spare> by_slot_;
};

}  // namespace eddyflow::codegen
