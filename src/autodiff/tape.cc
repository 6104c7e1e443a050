#include "autodiff/tape.h"

#include "autodiff/backprop.h"

namespace eddyflow::autodiff {
namespace {

std::vector<Tape*>& recording() {
  thread_local std::vector<Tape*> tapes;
  return tapes;
}

}  // namespace

void Tape::start() {
  if (is_recording()) fail(ErrorCode::kValue, "the tape is recording already");
  recording().push_back(this);
  spans_.emplace_back(graph::next_node_id(), kOpen);
}

void Tape::stop() {
  if (!is_recording()) return;
  std::erase(recording(), this);
  spans_.back().second = graph::next_node_id();
}

void Tape::watch(const Tensor& tensor) {
  if (tracked_.try_emplace(tensor.state()).second) watched_.push_back(tensor);
}

bool Tape::tracks_any(const Tensors& tensors) const {
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) { return tracked_.contains(tensor.state()); });
}

bool Tape::notice(const graph::OpDef& op, const Tensors& inputs) {
  if (!op.gradient) return false;
  bool wanted = false;
  for (Tape* tape : recording()) {
    for (const Tensor& input : inputs) {
      if (input.state()->is_trainable && tape->watch_variables_) tape->watch(input);
    }
    wanted |= tape->tracks_any(inputs);
  }
  return wanted;
}

void Tape::record(const graph::OpDef& op, Tensors inputs, graph::Attrs attrs, const Tensors& outputs) {
  const auto node = std::make_shared<graph::Node>(graph::Node{.id = graph::take_node_id(),
                                                              .op = &op,
                                                              .inputs = std::move(inputs),
                                                              .attrs = std::move(attrs),
                                                              .outputs = outputs});
  for (Tape* tape : recording()) {
    if (!tape->tracks_any(node->inputs)) continue;
    for (const Tensor& output : outputs) {
      if (is_differentiable(*output.state())) tape->tracked_[output.state()] = node;
    }
  }
}

const graph::Node* Tape::producer(const graph::TensorState& tensor) const {
  if (tensor.node == nullptr) {
    const auto found = tracked_.find(&tensor);
    return found == tracked_.end() ? nullptr : found->second.get();
  }
  const int64_t id = tensor.node->id;
  return std::ranges::any_of(spans_, [&](const auto& span) { return id >= span.first && id < span.second; })
             ? tensor.node
             : nullptr;
}

Tensors Tape::gradient(const Tensors& targets, const Tensors& seeds, const Tensors& sources) const {
  // A source that the tape did not follow has no gradient, even if a recorded op used it.
  const auto is_followed = [&](const Tensor& source) {
    return tracked_.contains(source.state()) || producer(*source.state()) != nullptr;
  };
  Tensors followed;
  std::ranges::copy_if(sources, std::back_inserter(followed), is_followed);
  const Tensors found =
      backpropagate(targets, seeds, followed, [&](const graph::TensorState& tensor) { return producer(tensor); });
  Tensors gradients(sources.size());
  for (size_t i = 0, next = 0; i < sources.size(); ++i) {
    if (next < followed.size() && sources[i].state() == followed[next].state()) gradients[i] = found[next++];
  }
  return gradients;
}

}  // namespace eddyflow::autodiff
