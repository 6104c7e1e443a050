#include "autodiff/gradient.h"

namespace eddyflow::autodiff {
namespace {

Tensor add_dense(Tensor sum, Tensor term, bool is_running) {
  // A slice's gradient goes straight into the sum, so that it costs the slice and not the whole.
  const graph::Node* node = term.state()->node;
  if (node != nullptr && node->op->additive && !node->rule && node->input(0).node != nullptr &&
      node->input(0).node->op->name == "ZerosLike") {
    Tensors inputs = node->inputs;
    inputs[0] = std::move(sum);
    return apply_op(*node->op, std::move(inputs), node->attrs).outputs[0];
  }
  // So does the gradient of a loop's weights, which would otherwise cost a pass over them in each iteration.
  if (is_running && node != nullptr && node->op->name == "MatMul" && !node->rule)
    return call_op("MatMulAdd", {node->inputs[0], node->inputs[1], sum}, node->attrs);
  const char* add = sum.dtype() == DType::kVariant ? "TensorArrayGradAdd" : "AddV2";
  return call_op_consuming(add, std::move(sum), std::move(term));
}

Tensor add_rows(Tensor sum, const std::vector<Rows>& terms) {
  for (const Rows& rows : terms)
    sum = call_op_consuming("GatherAdd", std::move(sum), rows.indices, Operand(0).to_tensor(), rows.values);
  return sum;
}

Rows flattened(Rows rows) {
  if (rows.indices.shape().rank() == 1) return rows;
  const Tensors flat = call_op_all("FlattenRows", {rows.values, rows.indices});
  return {flat[0], flat[1]};
}

}  // namespace

void Gradient::add(Gradient term) {
  if (term.dense_.defined())
    dense_ =
        dense_.defined() ? add_dense(std::move(dense_), std::move(term.dense_), is_running_) : std::move(term.dense_);
  is_running_ |= term.is_running_;
  std::ranges::move(term.rows_, std::back_inserter(rows_));
  if (dense_.defined()) dense_ = add_rows(std::move(dense_), std::exchange(rows_, {}));
}

Tensor Gradient::dense(const Tensor& like) && {
  return dense_.defined() ? std::move(dense_) : add_rows(call_op("ZerosLike", {like}), rows_);
}

Rows Gradient::rows(const Tensor& like) && {
  if (!is_sparse()) {
    const bool all = defined();
    const Tensor whole = std::move(*this).dense(like);
    const Tensors parts = call_op_all("LeadingRows", {whole}, {{"all", all}});
    return {parts[0], parts[1]};
  }
  if (rows_.size() == 1) return flattened(rows_[0]);
  const bool wide = std::ranges::any_of(rows_, [](const Rows& rows) { return rows.indices.dtype() == int64; });
  std::vector<Operand> values;
  std::vector<Operand> indices;
  for (const Rows& given : rows_) {
    const Rows flat = flattened(given);
    values.emplace_back(flat.values);
    indices.emplace_back(wide && flat.indices.dtype() != int64 ? call_op("Cast", {flat.indices}, {{"DstT", int64}})
                                                               : flat.indices);
  }
  values.emplace_back(0);
  indices.emplace_back(0);
  return {call_op("ConcatV2", values), call_op("ConcatV2", indices)};
}

Tensors densify(Gradients gradients, const Tensors& sources) {
  Tensors tensors(gradients.size());
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined()) tensors[i] = std::move(gradients[i]).dense(sources[i]);
  }
  return tensors;
}

FlatGradients::FlatGradients(Gradients gradients, const Tensors& sources) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    counts_.push_back(gradients[i].is_sparse() ? 2 : gradients[i].defined() ? 1 : 0);
    if (counts_.back() == 2) {
      const Rows rows = std::move(gradients[i]).rows(sources[i]);
      tensors_.insert(tensors_.end(), {rows.values, rows.indices});
    } else if (counts_.back() == 1) {
      tensors_.push_back(std::move(gradients[i]).dense(sources[i]));
    }
  }
}

Gradients FlatGradients::rebuild(const Tensors& tensors) const {
  Gradients gradients;
  for (auto next = tensors.begin(); const int count : counts_) {
    gradients.push_back(count == 2 ? Gradient(Rows{next[0], next[1]}) : count == 1 ? Gradient(next[0]) : Gradient());
    next += count;
  }
  return gradients;
}

}  // namespace eddyflow::autodiff
