#pragma once

#include <eddyflow/variable.h>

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

 private:
  std::unique_ptr<autodiff::Tape> tape_;
};

}  // namespace eddyflow
