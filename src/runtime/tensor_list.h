#pragma once

#include "tensor/array.h"

namespace eddyflow {

/// The contents of a TensorArray. While the elements share a shape they lie in one buffer, so a
/// write allocates nothing and a stack copies nothing.
class TensorList final : public Object {
 public:
  struct Rules {
    bool dynamic_size = false;
    bool clear_after_read = false;
    bool write_once = false;
    /// Whether the first write fixes the shape of every element.
    bool infer_shape = true;
    /// Whether a write is seen through every handle, as it is in eager mode.
    bool shared = false;
  };

  TensorList(DType dtype, int64_t size, Shape element_shape, Rules rules);
  /// `list` if a write to it would surprise nobody, or else a copy.
  static Ref<TensorList> writable(Ref<Object> list);

  int64_t size() const { return std::ssize(states_); }
  void write(int64_t index, const ArrayView& value);
  /// Writes each row of `value` at its own index.
  void unstack(const ArrayView& value);
  /// The view lasts until the next call. An element never written is zeros, if its shape is known
  /// here or from `hint`.
  ArrayView read(int64_t index, const Shape& hint);
  Array stack(const Shape& hint);

 private:
  enum class State : uint8_t { kUnwritten, kWritten, kCleared };

  void check_index(int64_t index, bool writing) const;
  void grow(int64_t size);
  void adopt_shape(const Dims& dims);
  ArrayView element(int64_t index) const;
  ArrayView peek(int64_t index, const Shape& hint);
  Dims shape_of_zeros(const Shape& hint, int64_t index) const;

  DType dtype_;
  Rules rules_;
  Shape element_shape_;
  std::vector<State> states_;
  Dims slab_dims_;
  int64_t element_bytes_ = 0;
  Ref<Buffer> slab_;
  /// Takes the place of the slab once two elements differ in shape.
  std::vector<Array> ragged_;
  Array zeros_;
};

}  // namespace eddyflow
