#pragma once

#include <mutex>

#include "tensor/array.h"

namespace eddyflow {

/// The names of a program's calls on variables, by which a pass knows them.
namespace variable_calls {
inline constexpr const char* kRead = "read_variable";
inline constexpr const char* kAssign = "assign";
inline constexpr const char* kBorrow = "borrow_variable";
inline constexpr const char* kRepay = "repay_variable";
}  // namespace variable_calls

/// The value of one variable. Every read and every update is atomic.
class VariableState final : public Object {
 public:
  explicit VariableState(std::string name) : name_(std::move(name)) {}
  /// A snapshot, which shares the value until one of the two changes.
  VariableState(const VariableState& other)
      : Object(other), name_(other.name_), is_snapshot_(true), value_(other.read()) {}
  ~VariableState() override;

  /// Empty until the first write. A later write never changes what was read.
  Array read() const;
  /// Raises if `value` does not fit `shape`, which is what programs assume of the variable.
  void write(Array value, const Shape& shape);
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
  friend class Lease;
  std::unique_lock<std::mutex> lock() const;

  const std::string name_;
  const bool is_snapshot_ = false;
  mutable std::mutex mutex_;
  mutable std::atomic<int> waiting_{0};
  Array value_;
};

}  // namespace eddyflow
