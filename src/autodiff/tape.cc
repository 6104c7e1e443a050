#include "autodiff/tape.h"

namespace eddyflow::autodiff {
namespace {

std::vector<Tape*>& recording() {
  thread_local std::vector<Tape*> tapes;
  return tapes;
}

thread_local constinit const Tape::Stretch* stretch = nullptr;

}  // namespace

Tape::Stretch::Stretch() : tapes_(recording()), innermost_(stretch, this) {}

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
      const graph::TensorState& state = *input.state();
      if (state.is_trainable && tape->watches_ != Watches::kNothing) tape->watch(input);
      if (state.ref != nullptr && tape->watches_ == Watches::kRefsToo) tape->watch(state.ref->node->outputs[0]);
    }
    wanted |= tape->tracks_any(inputs);
  }
  return wanted;
}

void Tape::record(const graph::OpDef& op, Tensors inputs, graph::Attrs attrs, const Tensors& outputs,
                  std::shared_ptr<const graph::GradientRule> rule) {
  const auto node = std::make_shared<graph::Node>(graph::Node{.id = graph::take_node_id(),
                                                              .op = &op,
                                                              .inputs = std::move(inputs),
                                                              .attrs = std::move(attrs),
                                                              .outputs = outputs,
                                                              .rule = std::move(rule)});
  const bool collected = stretch != nullptr && stretch->tapes_ == recording();
  if (collected) stretch->nodes.push_back(node);
  for (Tape* tape : recording()) {
    if (!collected && !tape->tracks_any(node->inputs)) continue;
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

Gradients Tape::gradient(Request request) const {
  const Tensors sources = request.sources;
  // A source that the tape did not follow has no gradient, even if a recorded op used it.
  std::erase_if(request.sources, [&](const Tensor& source) {
    return !tracked_.contains(source.state()) && producer(*source.state()) == nullptr;
  });
  Gradients found = backpropagate(request, [&](const graph::TensorState& tensor) { return producer(tensor); });
  Gradients gradients(sources.size());
  for (size_t i = 0, next = 0; i < sources.size(); ++i) {
    if (next < found.size() && sources[i].state() == request.sources[next].state())
      gradients[i] = std::move(found[next++]);
  }
  return gradients;
}

}  // namespace eddyflow::autodiff
