#include "runtime/list_gradient.h"

#include "kernels/vector_kernels.h"

namespace eddyflow {

Ref<ListGradient> ListGradient::writable(Ref<Object> gradient) {
  auto own = std::move(gradient).downcast<ListGradient>();
  return own->references() == 1 ? std::move(own) : make<ListGradient>(*own);
}

void ListGradient::add(int64_t index, Array value) {
  Array& entry = entries_[index];
  if (!entry) {
    entry = std::move(value);
    return;
  }
  if (entry.dims() != value.dims()) {
    fail(ErrorCode::kInvalidArgument, "TensorArray element {} has gradients of shapes {} and {}", index,
         entry.shape().to_string(), value.shape().to_string());
  }
  Array sum = Array::uninitialized(value.dtype(), value.dims());
  kernels::vector_kernels().map({Fn::kAdd, sum.dtype(), sum.dtype()})(entry.buffer().data(), value.buffer().data(),
                                                                      nullptr, sum.buffer().data(), sum.size());
  entry = std::move(sum);
}

void ListGradient::add(const ListGradient& other) {
  for (const auto& [index, value] : other.entries_) add(index, value);
}

const Array* ListGradient::find(int64_t index) const {
  const auto found = entries_.find(index);
  return found == entries_.end() ? nullptr : &found->second;
}

}  // namespace eddyflow
