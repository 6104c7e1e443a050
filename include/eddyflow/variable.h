#pragma once

#include <eddyflow/tensor.h>

namespace eddyflow {

/// Mutable state. Copies stand for the same variable.
///
/// One made in eager mode holds its value at once, and Functions may use it. One made in a Graph
/// has a value in each Session that has run global_variables_initializer().
class Variable {
 public:
  explicit Variable(const Operand& initial_value, const std::string& name = "Variable", bool trainable = true);

  Tensor value(SourceLocation where = SourceLocation::current()) const;
  /// The rows at these indices.
  Tensor sparse_read(const Operand& indices) const;
  /// The slices at the coordinates that the last axis of `indices` holds.
  Tensor gather_nd(const Operand& indices) const;

  /// Each update gives the new value. In a Graph, it happens in the runs that need that value.
  Tensor assign(const Operand& value) const;
  Tensor assign_add(const Operand& delta) const;
  Tensor assign_sub(const Operand& delta) const;
  /// Updates of the rows that sparse_read names, in order. They work in place, unless the value
  /// that an earlier read or update gave is still held.
  Tensor scatter_update(const Operand& indices, const Operand& updates) const;
  Tensor scatter_add(const Operand& indices, const Operand& updates) const;
  Tensor scatter_sub(const Operand& indices, const Operand& updates) const;
  Tensor scatter_mul(const Operand& indices, const Operand& updates) const;
  Tensor scatter_div(const Operand& indices, const Operand& updates) const;
  Tensor scatter_min(const Operand& indices, const Operand& updates) const;
  Tensor scatter_max(const Operand& indices, const Operand& updates) const;
  /// The same for the slices that gather_nd names.
  Tensor scatter_nd_update(const Operand& indices, const Operand& updates) const;
  Tensor scatter_nd_add(const Operand& indices, const Operand& updates) const;
  Tensor scatter_nd_sub(const Operand& indices, const Operand& updates) const;
  Tensor scatter_nd_min(const Operand& indices, const Operand& updates) const;
  Tensor scatter_nd_max(const Operand& indices, const Operand& updates) const;
  /// Adds 1 to an integer scalar, and gives the value from before. At the limit it raises kOutOfRange.
  Tensor count_up_to(int64_t limit, SourceLocation where = SourceLocation::current()) const;

  DType dtype() const;
  Shape shape() const;
  /// What gradients are taken with respect to.
  const Tensor& handle() const { return handle_; }

 private:
  Tensor update(const char* op, const Operand& value, const std::optional<Operand>& indices = std::nullopt) const;

  Tensor handle_;
};

/// A tensor to fetch, to initialize the variables of the current graph.
Tensor global_variables_initializer();

}  // namespace eddyflow
