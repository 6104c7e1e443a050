#include "tensor/array.h"

#include <cstring>
#include <numeric>

namespace eddyflow {
namespace {

struct Strings final : Object {
  explicit Strings(std::vector<std::string> strings) : values(std::move(strings)) {}
  std::vector<std::string> values;
};

int64_t product(const Dims& dims) { return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies()); }

}  // namespace

int64_t byte_size(DType dtype, const Dims& dims) {
  // An empty tensor is bounded too, so that no stride over its other dimensions overflows.
  int64_t bound = size_of(dtype);
  bool empty = false;
  for (const int64_t dim : dims) {
    empty |= dim == 0;
    if (dim < 0 || __builtin_mul_overflow(bound, std::max<int64_t>(dim, 1), &bound) || bound > Buffer::kMaxBytes) {
      fail(ErrorCode::kResourceExhausted, "a tensor of shape {} is too large to allocate", to_shape(dims).to_string());
    }
  }
  return empty ? 0 : bound;
}

Shape to_shape(const Dims& dims) { return Shape(std::vector<int64_t>(dims.begin(), dims.end())); }

Dims to_dims(const Shape& shape) { return {shape.dims().begin(), shape.dims().end()}; }

bool fits(const Shape& shape, const Array& array) {
  const auto allows = [](int64_t wanted, int64_t got) { return wanted == kUnknown || wanted == got; };
  return !shape.has_rank() || std::ranges::equal(shape.dims(), array.dims(), allows);
}

int64_t ArrayView::size() const { return product(dims); }

int64_t Array::size() const { return product(dims_); }

Array Array::uninitialized(DType dtype, Dims dims) {
  if (dims.size() > kMaxRank)
    fail(ErrorCode::kInvalidArgument, "rank {} is above the limit of {}", dims.size(), kMaxRank);
  if (!has_bytes(dtype)) fail(ErrorCode::kUnimplemented, "this is not implemented for {} tensors", name_of(dtype));
  Ref<Buffer> buffer = Buffer::allocate(byte_size(dtype, dims));
  return {dtype, std::move(dims), std::move(buffer)};
}

Array Array::zeros(DType dtype, Dims dims) {
  Array array = uninitialized(dtype, std::move(dims));
  std::memset(array.buffer().data(), 0, array.size() * size_of(dtype));
  return array;
}

Array Array::copy_of(const ArrayView& view) {
  Array array = uninitialized(view.dtype, view.dims);
  if (view.size() > 0) std::memcpy(array.buffer().data(), view.bytes, view.byte_size());
  return array;
}

Array Array::of_strings(Dims dims, std::vector<std::string> strings) {
  ensure(product(dims) == std::ssize(strings), "strings fill their shape");
  return {DType::kString, std::move(dims), make<Strings>(std::move(strings))};
}

Array Array::of_integers(DType dtype, Dims dims, std::span<const int64_t> values) {
  Array array = uninitialized(dtype, std::move(dims));
  ensure(array.size() == std::ssize(values), "values fill their shape");
  visit_dtype(dtype, [&]<class T>(T) {
    std::ranges::transform(values, array.elements<T>().begin(), [](int64_t value) { return static_cast<T>(value); });
  });
  return array;
}

const std::vector<std::string>& Array::strings() const { return static_cast<Strings&>(*storage_).values; }

int64_t Array::integer(int64_t index) const {
  return visit_dtype(dtype_, [&]<class T>(T) { return static_cast<int64_t>(elements<T>()[index]); });
}

}  // namespace eddyflow
