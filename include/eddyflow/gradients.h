#pragma once

#include <eddyflow/variable.h>

#include <functional>

namespace eddyflow {

namespace autodiff {
class Tape;
}

/// What a gradient is taken with respect to: a tensor or a variable.
struct Source {
  Source(Tensor tensor) : tensor(std::move(tensor)) {}
  Source(const Variable& variable) : tensor(variable.handle()) {}
  Tensor tensor;
};

/// In a graph or a Function: the gradient of the sum of `y` with respect to each source, through
/// loops and branches and to any order. It is undefined for a source that `y` does not depend on.
Tensors gradients(const Tensor& y, const std::vector<Source>& sources);

/// The derivative of each element of `y` with respect to each of a source's, with the shape of `y`
/// and then the source's.
Tensors jacobians(const Tensor& y, const std::vector<Source>& sources);

/// `y`, whose gradient goes to `inputs` alone, as `gradient` computes it from the gradient of `y`.
Tensor custom_gradient(const Tensor& y, const std::vector<Source>& inputs,
                       std::function<Tensors(const Tensor& upstream)> gradient);

/// The results of `forward`. Their gradient computes its values again, and repeats no effect.
Tensors recompute_grad(const std::function<Tensors()>& forward);

/// Records the ops of this thread while it lives. It watches trainable variables by itself.
class GradientTape {
 public:
  GradientTape();
  ~GradientTape();
  GradientTape(const GradientTape&) = delete;
  GradientTape& operator=(const GradientTape&) = delete;

  void watch(const Source& source);
  /// May be called many times. This tape does not record the gradient's own ops; an outer one does.
  Tensors gradient(const Tensor& y, const std::vector<Source>& sources);
  Tensors jacobian(const Tensor& y, const std::vector<Source>& sources);

 private:
  std::unique_ptr<autodiff::Tape> tape_;
};

}  // namespace eddyflow
