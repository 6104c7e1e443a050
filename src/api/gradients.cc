#include <eddyflow/gradients.h>

#include "autodiff/backprop.h"
#include "autodiff/tape.h"

namespace eddyflow {
namespace {

Tensors tensors_of(const std::vector<Source>& sources) {
  Tensors tensors;
  for (const Source& source : sources) tensors.push_back(source.tensor);
  return tensors;
}

}  // namespace

Tensors gradients(const Tensor& y, const std::vector<Source>& sources) {
  const graph::NameScope scope(graph::graph_for({y}), "gradients");
  return autodiff::graph_gradients({y}, {}, tensors_of(sources));
}

GradientTape::GradientTape() : tape_(std::make_unique<autodiff::Tape>()) { tape_->start(); }

GradientTape::~GradientTape() = default;

void GradientTape::watch(const Source& source) { tape_->watch(source.tensor); }

Tensors GradientTape::gradient(const Tensor& y, const std::vector<Source>& sources) {
  tape_->stop();
  Tensors found = tape_->gradient({y}, {}, tensors_of(sources));
  tape_->start();
  return found;
}

}  // namespace eddyflow
