#pragma once

// The usual cases of managing memory, which compiled code handles by itself.

#include "codegen/emitter.h"
#include "tensor/shortcut.h"

namespace eddyflow::codegen {

/// Whether the place's size can be computed with no fear of overflow.
bool has_plain_size(const plan::Plan& plan, const plan::Place& place);
llvm::Value* emit_byte_size(Emitter& emitter, const plan::Place& place);

/// As Buffer::has_room_for. `thread` is what a buffer that is lent to this thread says.
llvm::Value* emit_has_room(Emitter& emitter, const plan::Place& place, llvm::Value* thread);

/// Whether nobody else holds a buffer, and it has room for this many bytes.
llvm::Value* emit_is_reusable(Emitter& emitter, llvm::Value* buffer, int64_t bytes);

/// Whether the buffer that an object points to at `offset` now holds a tensor. A small one is copied there if it can
/// be.
llvm::Value* emit_write_through(Emitter& emitter, llvm::Value* object, size_t offset, const plan::Place& tensor);

/// Stores a small tensor as a row of a RowStore, and then emits `stored`, or else `refused`.
void emit_store_row(Emitter& emitter, llvm::Value* store, llvm::Value* index, const plan::Place& row, const Dims& dims,
                    absl::FunctionRef<void()> stored, absl::FunctionRef<void()> refused);

}  // namespace eddyflow::codegen
