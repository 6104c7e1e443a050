#include "runtime/tensor_list.h"

#include <cstring>

namespace eddyflow {
namespace {

constexpr int64_t kMaxSize = std::numeric_limits<int32_t>::max();

Dims with_rows(int64_t rows, Dims dims) {
  dims.insert(dims.begin(), rows);
  return dims;
}

}  // namespace

TensorList::TensorList(DType dtype, int64_t size, Shape element_shape, Rules rules)
    : dtype_(dtype), rules_(rules), element_shape_(std::move(element_shape)) {
  if (size < 0) fail(ErrorCode::kInvalidArgument, "the size of a TensorArray must not be negative, but is {}", size);
  grow(size);
}

Ref<TensorList> TensorList::writable(Ref<Object> list) {
  auto own = std::move(list).downcast<TensorList>();
  return own->references() == 1 || own->rules_.shared ? std::move(own) : make<TensorList>(*own);
}

void TensorList::check_index(int64_t index, bool writing) const {
  if (index >= 0 && (index < size() || (writing && rules_.dynamic_size))) return;
  fail(rules_.shared ? ErrorCode::kOutOfRange : ErrorCode::kInvalidArgument,
       "tried to {} index {} of a TensorArray of size {}{}", writing ? "write to" : "read from", index, size(),
       writing && index >= 0 ? "; pass dynamic_size=True to let it grow" : "");
}

void TensorList::grow(int64_t size) {
  if (size > kMaxSize)
    fail(ErrorCode::kResourceExhausted, "a TensorArray holds at most {} elements, not {}", kMaxSize, size);
  if (slab_) reserve(slab_, this->size() * element_bytes_, byte_size(dtype_, with_rows(size, slab_dims_)));
  if (!ragged_.empty()) ragged_.resize(size);
  states_.resize(size);
}

void TensorList::adopt_shape(const Dims& dims) {
  if (!element_shape_.covers(to_shape(dims))) {
    fail(ErrorCode::kInvalidArgument,
         "the TensorArray's elements have shape {}, but this one has {}; pass infer_shape=False to let them differ",
         element_shape_.to_string(), to_shape(dims).to_string());
  }
  if (rules_.infer_shape) element_shape_ = to_shape(dims);
  if (!ragged_.empty()) return;
  if (!slab_) {
    slab_ = Buffer::allocate(byte_size(dtype_, with_rows(size(), dims)));
    slab_dims_ = dims;
    element_bytes_ = byte_size(dtype_, dims);
    return;
  }
  std::vector<Array> elements(size());
  for (int64_t i = 0; i < size(); ++i) {
    if (states_[i] == State::kWritten) elements[i] = Array::copy_of(element(i));
  }
  ragged_ = std::move(elements);
  slab_ = {};
}

ArrayView TensorList::element(int64_t index) const {
  return slab_ ? ArrayView{dtype_, slab_dims_, slab_->data() + index * element_bytes_} : ragged_[index].view();
}

void TensorList::write(int64_t index, const ArrayView& value) {
  check_index(index, /*writing=*/true);
  if (index >= size()) grow(index + 1);
  if (rules_.write_once && states_[index] != State::kUnwritten) {
    fail(ErrorCode::kInvalidArgument, "could not write to TensorArray index {} because it has already been written to",
         index);
  }
  if (!slab_ || value.dims != slab_dims_) adopt_shape(value.dims);
  if (slab_) {
    reserve(slab_, size() * element_bytes_, size() * element_bytes_);
    std::memcpy(slab_->data() + index * element_bytes_, value.bytes, element_bytes_);
  } else {
    ragged_[index] = Array::copy_of(value);
  }
  states_[index] = State::kWritten;
}

void TensorList::unstack(const ArrayView& value) {
  if (value.dims.empty()) fail(ErrorCode::kInvalidArgument, "cannot unstack a scalar into a TensorArray");
  if (value.dims[0] == 0 && !slab_) adopt_shape({value.dims.begin() + 1, value.dims.end()});
  for_each_row(value, [&](int64_t i, const ArrayView& row) { write(i, row); });
}

Dims TensorList::shape_of_zeros(const Shape& hint, int64_t index) const {
  if (element_shape_.is_fully_defined()) return to_dims(element_shape_);
  if (hint.is_fully_defined()) return to_dims(hint);
  if (slab_ && !rules_.write_once) return slab_dims_;
  fail(ErrorCode::kInvalidArgument,
       "could not read from TensorArray index {}: it was never written, and no element_shape is known", index);
}

ArrayView TensorList::read(int64_t index, const Shape& hint) {
  check_index(index, /*writing=*/false);
  ArrayView value = peek(index, hint);
  if (rules_.clear_after_read && states_[index] == State::kWritten) states_[index] = State::kCleared;
  return value;
}

ArrayView TensorList::peek(int64_t index, const Shape& hint) {
  if (states_[index] == State::kCleared) {
    fail(ErrorCode::kInvalidArgument,
         "could not read TensorArray index {} twice, because the first read cleared it; pass clear_after_read=False to "
         "keep it",
         index);
  }
  if (states_[index] == State::kUnwritten) {
    zeros_ = Array::zeros(dtype_, shape_of_zeros(hint, index));
    return zeros_.view();
  }
  return element(index);
}

Array TensorList::stack(const Shape& hint) {
  if (size() == 0) {
    const Shape known = element_shape_.is_compatible_with(hint) ? element_shape_.merge_with(hint) : element_shape_;
    Dims dims = to_dims(known);
    std::ranges::replace(dims, kUnknown, 0);
    return Array::uninitialized(dtype_, with_rows(0, dims));
  }
  // Stacking counts as reading, except in eager mode.
  const bool clears = rules_.clear_after_read && !rules_.shared;
  Array result;
  if (slab_ && std::ranges::count(states_, State::kWritten) == size()) {
    result = {dtype_, with_rows(size(), slab_dims_), slab_};
  }
  for (int64_t i = 0, count = result ? 0 : size(); i < count; ++i) {
    const ArrayView row = peek(i, hint);
    if (i == 0) result = Array::uninitialized(dtype_, with_rows(size(), row.dims));
    if (with_rows(size(), row.dims) != result.dims()) {
      fail(ErrorCode::kInvalidArgument,
           "cannot stack a TensorArray whose element {} has shape {} and whose element 0 has {}", i,
           to_shape(row.dims).to_string(), to_shape({result.dims().begin() + 1, result.dims().end()}).to_string());
    }
    std::memcpy(result.buffer().data() + i * row.byte_size(), row.bytes, row.byte_size());
  }
  if (clears) std::ranges::replace(states_, State::kWritten, State::kCleared);
  return result;
}

}  // namespace eddyflow
