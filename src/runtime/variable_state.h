#pragma once

#include <mutex>

#include "tensor/array.h"

namespace eddyflow {

/// The value of one variable. Every read and every update is atomic.
class VariableState final : public Object {
 public:
  VariableState(std::string name, Shape shape, Array value = {})
      : name_(std::move(name)), shape_(std::move(shape)), value_(std::move(value)) {}

  /// Empty until the first write. A later write never changes what was read.
  Array read() const;
  /// Raises if `value` does not fit the variable's shape.
  void write(Array value);
  const Shape& shape() const { return shape_; }
  Ref<VariableState> clone() const { return make<VariableState>(name_, shape_, read()); }
  [[noreturn]] void fail_uninitialized() const;

  /// Locks a variable for a read, an update, and a write. Meanwhile the buffer may be changed in
  /// place, if no earlier read still holds it.
  class Loan {
   public:
    Loan() = default;
    ~Loan() { end(); }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    explicit operator bool() const { return static_cast<bool>(lender_); }
    Array begin(VariableState& variable);
    void repay(Array value);

   private:
    void end();
    Ref<VariableState> lender_;
  };

 private:
  const std::string name_;
  const Shape shape_;
  mutable std::mutex mutex_;
  Array value_;
};

}  // namespace eddyflow
