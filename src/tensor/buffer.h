#pragma once

#include <cstddef>

#include "tensor/object.h"

namespace eddyflow {

/// The bytes of a tensor. Freed buffers wait in a per-thread pool, so a loop in its steady state
/// never calls the system's allocator.
class Buffer final : public Object {
 public:
  /// The data follows the object at this distance, and is aligned to it.
  static constexpr int kDataOffset = 64;
  static constexpr int64_t kMaxBytes = int64_t{1} << 46;

  static Ref<Buffer> allocate(int64_t bytes);

  std::byte* data() { return reinterpret_cast<std::byte*>(this) + kDataOffset; }
  int64_t capacity() const { return capacity_; }

  /// Whether the caller's reference is the only one that could see a write.
  bool is_exclusive() const {
    return references() == 1 || (references() == 2 && lender_.load(std::memory_order_relaxed) == this_thread());
  }
  bool has_room_for(int64_t bytes) const { return bytes <= capacity_ && is_exclusive(); }
  /// While a locked variable lends its buffer to this thread, its own reference does not count.
  void set_lent(bool lent) { lender_.store(lent ? this_thread() : nullptr, std::memory_order_relaxed); }

  static const void* this_thread();

  /// Where compiled code finds a buffer's fields. The first holds for any Object.
  struct Layout {
    size_t references, capacity, lender;
  };
  static Layout layout();

 private:
  friend struct BufferPool;
  explicit Buffer(int64_t capacity) : capacity_(capacity) {}
  ~Buffer() override = default;
  void destroy() override;

  int64_t capacity_;
  std::atomic<const void*> lender_{nullptr};
  Buffer* next_free_ = nullptr;
};

/// Makes `buffer` writable and at least `bytes` long, keeping its first `kept` bytes. It grows by
/// doubling, so that appending in a loop takes linear time.
void reserve(Ref<Buffer>& buffer, int64_t kept, int64_t bytes);

}  // namespace eddyflow
