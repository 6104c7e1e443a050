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
  /// Each gives the new value. In a Graph, the update happens in the runs that need that value.
  Tensor assign(const Operand& value) const;
  Tensor assign_add(const Operand& delta) const;
  Tensor assign_sub(const Operand& delta) const;

  DType dtype() const;
  Shape shape() const;
  /// What gradients are taken with respect to.
  const Tensor& handle() const { return handle_; }

 private:
  Tensor update(const char* op, const Operand& value) const;

  Tensor handle_;
};

/// A tensor to fetch, to initialize the variables of the current graph.
Tensor global_variables_initializer();

}  // namespace eddyflow
