// Dtypes, shapes and NumPy arrays, to and from Python.

#include <nanobind/ndarray.h>

#include "bindings/bindings.h"
#include "kernels/threads.h"

namespace eddyflow::python {
namespace {

nb::dlpack::dtype numpy_dtype(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const std::string_view name = name_of(dtype);
  const auto kind = name.starts_with("float")  ? Float
                    : name.starts_with("int")  ? Int
                    : name.starts_with("uint") ? UInt
                    : dtype == boolean         ? Bool
                                               : Complex;
  return {static_cast<uint8_t>(kind), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

nb::object strings_to_numpy(const Array& array) {
  nb::list items;
  for (const std::string& item : array.strings()) items.append(nb::bytes(item.data(), item.size()));
  return nb::module_::import_("numpy").attr("array")(items, "O").attr("reshape")(from_shape(array.shape()));
}

}  // namespace

DType to_dtype(nb::handle dtype) {
  const auto result = static_cast<DType>(nb::cast<int>(dtype.attr("base_code")));
  if (has_bytes(result) || is_handle(result) || result == DType::kString) return result;
  fail(ErrorCode::kUnimplemented, "the dtype {} is not implemented", nb::cast<std::string>(dtype.attr("name")));
}

Shape to_shape(nb::handle dims) {
  if (dims.is_none()) return Shape::unknown_rank();
  std::vector<int64_t> sizes;
  for (const nb::handle dim : dims) sizes.push_back(dim.is_none() ? kUnknown : nb::cast<int64_t>(dim));
  return Shape(std::move(sizes));
}

nb::object from_shape(const Shape& shape) {
  if (!shape.has_rank()) return nb::none();
  nb::list dims;
  for (const int64_t dim : shape.dims()) dims.append(dim == kUnknown ? nb::none() : nb::cast(dim));
  return nb::tuple(dims);
}

Array from_numpy(nb::handle array, DType dtype) {
  if (dtype == DType::kString) {
    std::vector<std::string> strings;
    for (const nb::handle item : array.attr("flat")) {
      const auto bytes = nb::borrow<nb::bytes>(nb::bytes(item));
      strings.emplace_back(bytes.c_str(), bytes.size());
    }
    return Array::of_strings(to_dims(to_shape(array.attr("shape"))), std::move(strings));
  }
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  ensure(buffer.itemsize == size_of(dtype), "an array has been converted to its dtype");
  Array copy = Array::uninitialized(dtype, {buffer.shape, buffer.shape + buffer.ndim});
  kernels::parallel_for(
      buffer.len, buffer.len / buffer.itemsize / kernels::kStreamingDiscount, [&](int64_t begin, int64_t end) {
        std::memcpy(copy.buffer().data() + begin, static_cast<const std::byte*>(buffer.buf) + begin, end - begin);
      });
  return copy;
}

template <class... Access>
nb::object share_with_numpy(Array array) {
  const ArrayView view = array.view();
  const absl::InlinedVector<size_t, 4> dims(view.dims.begin(), view.dims.end());
  const nb::capsule owner(array.take_storage().leak(),
                          [](void* buffer) noexcept { static_cast<Object*>(buffer)->release(); });
  return nb::cast(
      nb::ndarray<nb::numpy, Access...>(view.bytes, dims.size(), dims.data(), owner, nullptr, numpy_dtype(view.dtype)));
}

nb::object to_numpy(Array array, bool writable) {
  if (array.dtype() == DType::kString) return strings_to_numpy(array);
  if (!has_bytes(array.dtype())) fail(ErrorCode::kType, "a {} tensor has no NumPy value", name_of(array.dtype()));
  if (!writable) return share_with_numpy<nb::ro>(std::move(array));
  return share_with_numpy<>(array.buffer().references() == 1 ? std::move(array) : Array::copy_of(array.view()));
}

}  // namespace eddyflow::python
