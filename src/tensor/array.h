#pragma once

#include <absl/container/inlined_vector.h>
#include <eddyflow/shape.h>

#include <span>
#include <string>
#include <vector>

#include "tensor/buffer.h"
#include "tensor/dtype.h"

namespace eddyflow {

using Dims = absl::InlinedVector<int64_t, 4>;

inline constexpr int kMaxRank = 32;

/// The bytes of a tensor with these dimensions. Refuses a size that no machine could hold.
int64_t byte_size(DType dtype, const Dims& dims);
Shape to_shape(const Dims& dims);
Dims to_dims(const Shape& shape);

/// Plain elements in row-major order, owned by someone else.
struct ArrayView {
  DType dtype;
  Dims dims;
  std::byte* bytes;

  int64_t size() const;
  int64_t byte_size() const { return size() * size_of(dtype); }
  template <class T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(bytes), static_cast<size_t>(size())};
  }
};

/// A concrete value: plain elements, strings, or a handle to an object. Copies share storage,
/// which is never written while it is shared.
class Array {
 public:
  Array() = default;
  Array(DType dtype, Dims dims, Ref<Object> storage)
      : dtype_(dtype), dims_(std::move(dims)), storage_(std::move(storage)) {}

  static Array uninitialized(DType dtype, Dims dims);
  static Array zeros(DType dtype, Dims dims);
  static Array copy_of(const ArrayView& view);
  static Array of_strings(Dims dims, std::vector<std::string> strings);
  /// `value`, converted to `dtype`.
  template <class T>
  static Array scalar(DType dtype, T value) {
    Array array = uninitialized(dtype, {});
    visit_dtype(dtype, [&]<class U>(U) { array.elements<U>()[0] = static_cast<U>(value); });
    return array;
  }
  static Array of_integers(DType dtype, Dims dims, std::span<const int64_t> values);

  explicit operator bool() const { return static_cast<bool>(storage_); }
  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  Shape shape() const { return to_shape(dims_); }
  int64_t size() const;

  const Ref<Object>& storage() const { return storage_; }
  Ref<Object> take_storage() { return std::move(storage_); }
  Buffer& buffer() const { return static_cast<Buffer&>(*storage_); }
  ArrayView view() const { return {dtype_, dims_, buffer().data()}; }
  template <class T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(buffer().data()), static_cast<size_t>(size())};
  }
  const std::vector<std::string>& strings() const;
  /// An element of an integer or boolean array.
  int64_t integer(int64_t index) const;

 private:
  DType dtype_ = float32;
  Dims dims_;
  Ref<Object> storage_;
};

using Arrays = absl::InlinedVector<Array, 3>;

/// Whether `array` has all that is known of `shape`.
bool fits(const Shape& shape, const Array& array);

/// Calls `visit(index, row)` for each slice along the first axis.
template <class Visit>
void for_each_row(const ArrayView& rows, Visit visit) {
  ArrayView row{rows.dtype, {rows.dims.begin() + 1, rows.dims.end()}, rows.bytes};
  for (int64_t i = 0; i < rows.dims[0]; ++i, row.bytes += row.byte_size()) visit(i, row);
}

/// An array whose rank a program does not know, or one of strings.
struct BoxedArray final : Object {
  explicit BoxedArray(Array value) : array(std::move(value)) {}
  Array array;
};

}  // namespace eddyflow
