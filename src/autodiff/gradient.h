#pragma once

#include "autodiff/apply.h"

namespace eddyflow::autodiff {

/// Slices along the first axis of a tensor, and where each belongs. Equal indices add up.
struct Rows {
  Tensor values;
  Tensor indices;
};

/// The gradient of a tensor, or a sum of such. What comes from gathers stays a list of rows for as
/// long as nothing needs it whole, so that a large table costs only the rows that were read.
class Gradient {
 public:
  /// No gradient.
  Gradient() = default;
  Gradient(Tensor dense) : dense_(std::move(dense)) {}
  /// The indices may have any shape.
  Gradient(Rows rows) : rows_{std::move(rows)} {}

  /// The sum so far over a loop's iterations.
  static Gradient running(Tensor sum) {
    Gradient gradient(std::move(sum));
    gradient.is_running_ = true;
    return gradient;
  }

  bool defined() const { return dense_.defined() || is_sparse(); }
  bool is_sparse() const { return !rows_.empty(); }
  void add(Gradient term);

  /// Both give zeros if there is no gradient. `like` is the tensor, or variable, that it belongs to.
  Tensor dense(const Tensor& like) &&;
  /// With the indices as a vector.
  Rows rows(const Tensor& like) &&;

 private:
  /// At most one of the two is there.
  Tensor dense_;
  std::vector<Rows> rows_;
  bool is_running_ = false;
};

using Gradients = std::vector<Gradient>;

/// Each gradient whole, or undefined where there is none.
Tensors densify(Gradients gradients, const Tensors& sources);

/// Gradients as the results of a graph: two tensors for rows, one for a dense one, or none.
class FlatGradients {
 public:
  FlatGradients(Gradients gradients, const Tensors& sources);

  const Tensors& tensors() const { return tensors_; }
  /// The same kinds of gradients, made of other tensors.
  Gradients rebuild(const Tensors& tensors) const;

 private:
  Tensors tensors_;
  std::vector<int> counts_;
};

}  // namespace eddyflow::autodiff
