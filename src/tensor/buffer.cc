#include "tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <new>

#include "base/error.h"
#include "tensor/buffer_pool.h"

namespace eddyflow {
namespace {

constexpr int64_t kSmallest = 256;
constexpr int64_t kMaxPooledBytes = int64_t{256} << 20;

// Four size classes to each doubling, so rounding up wastes at most a fifth.
int64_t round_up(int64_t bytes) {
  if (bytes <= kSmallest) return kSmallest;
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes - 1)) / 4);
  return (bytes + step - 1) & -step;
}

int size_class(int64_t capacity) {
  const int top = static_cast<int>(std::bit_width(static_cast<uint64_t>(capacity))) - 1;
  return 4 * top + static_cast<int>(capacity >> (top - 2) & 3);
}

void* fresh_memory(int64_t bytes) {
  void* memory = std::aligned_alloc(Buffer::kDataOffset, bytes);
#ifdef MADV_HUGEPAGE
  // Touching small pages for the first time costs more than most kernels do.
  constexpr int64_t kHugePage = int64_t{2} << 20;
  if (memory != nullptr && bytes >= 2 * kHugePage) {
    const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(memory) % kHugePage);
    madvise(static_cast<std::byte*>(memory) + skipped, bytes - skipped, MADV_HUGEPAGE);
  }
#endif
  return memory;
}

}  // namespace

// Trivially destructible, since buffers in static objects outlive the thread's destructors.
struct BufferPool {
  struct SizeClass {
    Buffer* head;
    /// How many it has handed out and not seen again. It keeps no more, or it would fill with what other threads make.
    int64_t lent;
  };
  std::array<SizeClass, 192> classes;
  int64_t bytes;
  enum class State : uint8_t { kUnused, kOpen, kClosed } state;

  Buffer* take(int64_t capacity) {
    auto& [head, lent] = classes[size_class(capacity)];
    ++lent;
    if (head == nullptr) return nullptr;
    bytes -= capacity;
    return std::exchange(head, head->next_free_);
  }

  void give(Buffer* buffer) {
    if (state == State::kUnused) open();
    auto& [head, lent] = classes[size_class(buffer->capacity_)];
    if (state == State::kClosed || lent == 0 || buffer->capacity_ > kMaxPooledBytes) return std::free(buffer);
    --lent;
    // A full pool holds sizes that are no longer asked for.
    if (bytes + buffer->capacity_ > kMaxPooledBytes) drain();
    buffer->next_free_ = std::exchange(head, buffer);
    bytes += buffer->capacity_;
  }

  void drain() {
    for (auto& [head, lent] : classes) {
      while (head != nullptr) std::free(std::exchange(head, head->next_free_));
    }
    bytes = 0;
  }

  void open() {
    struct Closer {
      BufferPool* pool;
      ~Closer() {
        pool->drain();
        pool->state = State::kClosed;
      }
    };
    thread_local const Closer closer{this};
    state = State::kOpen;
  }
};

namespace {
thread_local constinit BufferPool pool{};
}

Ref<Buffer> Buffer::allocate(int64_t bytes) {
  static_assert(sizeof(Buffer) <= kDataOffset);
  void* memory = nullptr;
  int64_t capacity = 0;
  if (bytes >= 0 && bytes <= kMaxBytes) {
    capacity = round_up(bytes);
    memory = pool.take(capacity);
    if (memory == nullptr) memory = fresh_memory(kDataOffset + capacity);
  }
  if (memory == nullptr) fail(ErrorCode::kResourceExhausted, "out of memory when allocating {} bytes", bytes);
  return Ref<Buffer>::adopt(new (memory) Buffer(capacity));
}

void release_pooled_buffers() { pool.drain(); }

void Buffer::destroy() { pool.give(this); }

const void* Buffer::this_thread() { return &pool; }

Buffer::Layout Buffer::layout() {
  const Buffer sample(0);
  const auto offset = [&](const void* field) {
    return reinterpret_cast<size_t>(field) - reinterpret_cast<size_t>(&sample);
  };
  return {offset(&sample.references_), offset(&sample.capacity_), offset(&sample.lender_)};
}

void reserve(Ref<Buffer>& buffer, int64_t kept, int64_t bytes) {
  if (buffer->has_room_for(bytes)) return;
  Ref<Buffer> larger = Buffer::allocate(buffer->is_exclusive() ? std::max(bytes, 2 * buffer->capacity()) : bytes);
  std::memcpy(larger->data(), buffer->data(), std::min(kept, bytes));
  buffer = std::move(larger);
}

}  // namespace eddyflow
