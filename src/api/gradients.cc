#include <eddyflow/gradients.h>

#include "api/jacobian.h"
#include "autodiff/custom.h"
#include "autodiff/recompute.h"
#include "autodiff/tape.h"

namespace eddyflow {
namespace {

Tensors tensors_of(const std::vector<Source>& sources) {
  Tensors tensors;
  for (const Source& source : sources) tensors.push_back(source.tensor);
  return tensors;
}

class Paused {
 public:
  explicit Paused(autodiff::Tape& tape) : tape_(tape) { tape.stop(); }
  ~Paused() { tape_.start(); }
  Paused(const Paused&) = delete;
  Paused& operator=(const Paused&) = delete;

 private:
  autodiff::Tape& tape_;
};

}  // namespace

Tensors gradients(const Tensor& y, const std::vector<Source>& sources) {
  const graph::NameScope scope(graph::graph_for({y}), "gradients");
  const Scoped current(graph::thread_graph(), graph::graph_for({y}));
  return densify(autodiff::graph_gradients({{y}, {}, tensors_of(sources)}), tensors_of(sources));
}

Tensors jacobians(const Tensor& y, const std::vector<Source>& sources) {
  return api::jacobians(y, tensors_of(sources),
                        [](const autodiff::Request& request) { return graph_gradients(request); }, {.traced = false});
}

Tensor custom_gradient(const Tensor& y, const std::vector<Source>& inputs,
                       std::function<Tensors(const Tensor&)> gradient) {
  return autodiff::with_gradient({y}, tensors_of(inputs), [gradient = std::move(gradient)](autodiff::Backprop& b) {
    const Tensors found = gradient(b.upstream());
    if (std::ssize(found) != b.input_count() - 1)
      fail(ErrorCode::kValue, "the gradient function gave {} gradients for {} inputs", found.size(),
           b.input_count() - 1);
    for (int i = 0; i < std::ssize(found); ++i) set_checked(b, i + 1, found[i]);
  })[0];
}

Tensors recompute_grad(const std::function<Tensors()>& forward) { return autodiff::recomputing(forward); }

GradientTape::GradientTape() : tape_(std::make_unique<autodiff::Tape>()) { tape_->start(); }

GradientTape::~GradientTape() = default;

void GradientTape::watch(const Source& source) { tape_->watch(source.tensor); }

Tensors GradientTape::gradient(const Tensor& y, const std::vector<Source>& sources) {
  const Paused paused(*tape_);
  return densify(tape_->gradient({{y}, {}, tensors_of(sources)}), tensors_of(sources));
}

Tensors GradientTape::jacobian(const Tensor& y, const std::vector<Source>& sources) {
  const Paused paused(*tape_);
  return api::jacobians(y, tensors_of(sources),
                        [&](const autodiff::Request& request) { return tape_->gradient(request); });
}

}  // namespace eddyflow
