#include "graph/graph.h"

namespace eddyflow {
namespace {

const graph::TensorState& checked(const graph::TensorState* state) {
  if (state == nullptr) fail(ErrorCode::kValue, "the tensor is undefined");
  return *state;
}

}  // namespace

bool Tensor::is_eager() const { return checked(state()).is_eager; }

DType Tensor::dtype() const { return checked(state()).dtype; }

Shape Tensor::shape() const { return is_eager() ? state_->value.shape() : state_->shape; }

std::string Tensor::name() const {
  return checked(state()).node == nullptr ? "" : fmt::format("{}:{}", state_->node->name, state_->index);
}

std::pair<const void*, int64_t> Tensor::elements(DType wanted) const {
  if (!is_eager()) fail(ErrorCode::kType, "'{}' is a tensor of a graph, and has no value until it is run", name());
  if (wanted != dtype()) fail(ErrorCode::kType, "the tensor holds {}, not {}", name_of(dtype()), name_of(wanted));
  return {has_bytes(wanted) ? state_->value.buffer().data() : nullptr, state_->value.size()};
}

const std::vector<std::string>& Tensor::strings() const {
  elements(DType::kString);
  return state_->value.strings();
}

const void* Tensor::only_element(DType wanted) const {
  const auto [data, size] = elements(wanted);
  if (size != 1) fail(ErrorCode::kValue, "expected one element, but the tensor has shape {}", shape().to_string());
  return data;
}

}  // namespace eddyflow
