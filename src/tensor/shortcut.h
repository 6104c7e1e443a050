#pragma once

#include "tensor/call.h"

namespace eddyflow {

/// A routine that gives its first operand, an object, the elements of its second, a tensor of the shape that it has.
/// Compiled code needs no call if those are in the object's buffer already, or nobody else holds that.
struct WriteThrough {
  Routine routine;
  /// Where the object keeps its Buffer*.
  size_t offset;

  void operator()(Call& call) const { routine(call); }
};

/// A routine that moves one small tensor into or out of an object, with a plain function for its
/// usual case that compiled code calls directly.
///
/// The operands are the object, then perhaps an int64 index, then perhaps the tensor. The result
/// is either the tensor, or the object, which the routine then always takes.
struct Shortcut {
  /// Does all that the routine would, or else changes nothing and returns false. It never throws.
  using Attempt = bool (*)(Object& object, int64_t index, const Dims& dims, std::byte* elements);

  Routine routine;
  Attempt attempt;
  /// The tensor's, which are the same in every run.
  Dims dims;
  /// Whether the object is a RowStore, and the tensor becomes its row at the index.
  bool stores_row = false;

  void operator()(Call& call) const { routine(call); }
};

/// An object whose absent rows compiled code may fill in with no call at all, while it and its slab
/// have one owner each.
class RowStore : public Object {
 public:
  struct Opening {
    /// How many rows it covers. None if it is closed.
    int64_t rows = 0;
    uint64_t shape = 0;
    Buffer* slab = nullptr;
    /// A byte for each row, and how many of those are set.
    uint8_t* present = nullptr;
    int64_t* count = nullptr;
  };

  RowStore() = default;
  /// A copy starts out closed.
  RowStore(const RowStore& other) : Object(other) {}
  RowStore& operator=(const RowStore&) = delete;

  /// Differs for any two small shapes, and is 0 for any other.
  static uint64_t key_of(const Dims& dims) {
    uint64_t key = 1;
    for (const int64_t dim : dims) key = key == 0 || key >> 55 != 0 || dim >= 512 ? 0 : key << 9 | dim;
    return key;
  }
  static size_t opening_offset() {
    const RowStore sample;
    return reinterpret_cast<size_t>(&sample.opening_) - reinterpret_cast<size_t>(&sample);
  }

 protected:
  Opening opening_;
};

}  // namespace eddyflow
