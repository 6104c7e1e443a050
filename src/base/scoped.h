#pragma once

#include <utility>

namespace eddyflow {

/// Gives a variable a value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::type_identity_t<T> value)
      : variable_(variable), saved_(std::exchange(variable, std::move(value))) {}
  ~Scoped() { variable_ = std::move(saved_); }
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;

 private:
  T& variable_;
  T saved_;
};

}  // namespace eddyflow
