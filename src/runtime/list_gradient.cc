#include "runtime/list_gradient.h"

#include <cstring>

#include "kernels/vector_kernels.h"

namespace eddyflow {
namespace {

void check_same_shape(int64_t index, const Dims& held, const Dims& given) {
  if (held == given) return;
  fail(ErrorCode::kInvalidArgument, "TensorArray element {} has gradients of shapes {} and {}", index,
       to_shape(held).to_string(), to_shape(given).to_string());
}

}  // namespace

void accumulate(Elements& elements, int64_t index, Array value) {
  if (const Array before = elements.get(index)) {
    check_same_shape(index, before.dims(), value.dims());
    Array sum = Array::uninitialized(value.dtype(), value.dims());
    kernels::vector_kernels().map({Fn::kAdd, sum.dtype(), sum.dtype()})(before.buffer().data(), value.buffer().data(),
                                                                        nullptr, sum.buffer().data(), sum.size());
    value = std::move(sum);
  }
  elements.set(index, std::move(value));
}

Ref<ListGradient> ListGradient::writable(Ref<Object> gradient) {
  auto own = std::move(gradient).downcast<ListGradient>();
  return own->references() == 1 ? std::move(own) : make<ListGradient>(*own);
}

void ListGradient::add(const Cut& cut, const Array& value) {
  check_cut(cut, value.dims());
  if (cut.kind == Cut::kRows && size() == 0) return entries_.assign_rows(value);
  for_each_piece(cut, value.dims(),
                 [&](const Piece& piece) { accumulate(entries_, piece.index, piece_of(value, piece)); });
}

void ListGradient::add(const ListGradient& other) {
  for (const int64_t index : other.entries_.indices()) accumulate(entries_, index, other.entries_.get(index));
}

Array ListGradient::join(const Cut& cut, DType dtype, const Dims& dims) const {
  if (cut.kind == Cut::kWhole || (cut.kind == Cut::kRows && !dims.empty())) {
    Array found = cut.kind == Cut::kWhole ? entries_.get(cut.numbers[0]) : entries_.shared_rows(dims[0]);
    if (found && found.dims() == dims) return found;
  }
  Array whole = Array::zeros(dtype, dims);
  for_each_piece(cut, dims, [&](const Piece& piece) {
    std::byte* place = whole.buffer().data() + piece.offset * size_of(dtype);
    if (try_read(piece.index, piece.dims, place) || !entries_.contains(piece.index)) return;
    const Array entry = entries_.get(piece.index);
    check_same_shape(piece.index, entry.dims(), piece.dims);
    std::memcpy(place, entry.buffer().data(), piece.size * size_of(dtype));
  });
  return whole;
}

template <class T>
bool ListGradient::try_add(int64_t index, const Dims& dims, const std::byte* elements) {
  const bool is_new = !entries_.contains(index);
  auto* sum = reinterpret_cast<T*>(references() == 1 ? entries_.row_to_write(index, dims) : nullptr);
  if (sum == nullptr) return false;
  const auto* term = reinterpret_cast<const T*>(elements);
  for (size_t i = 0, count = entries_.row_bytes() / sizeof(T); i < count; ++i)
    sum[i] = is_new ? term[i] : sum[i] + term[i];
  return true;
}
template bool ListGradient::try_add<float>(int64_t, const Dims&, const std::byte*);
template bool ListGradient::try_add<double>(int64_t, const Dims&, const std::byte*);

bool ListGradient::try_read(int64_t index, const Dims& dims, std::byte* elements) const {
  const std::byte* row = entries_.row(index, dims);
  if (row != nullptr) std::memcpy(elements, row, entries_.row_bytes());
  return row != nullptr;
}

}  // namespace eddyflow
