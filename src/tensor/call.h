#pragma once

#include <functional>

#include "tensor/array.h"

namespace eddyflow {

class Context;

/// What a routine sees of the program that calls it.
class Call {
 public:
  virtual Context& context() = 0;

  /// An operand of plain elements, without a copy.
  virtual ArrayView view(int operand) = 0;
  /// Any operand, as a value that may be kept.
  virtual Array array(int operand) = 0;
  /// An int64 scalar operand.
  virtual int64_t integer(int operand) = 0;
  /// The object behind a boxed operand.
  virtual Object* object(int operand) = 0;
  /// The same, as the program's own reference if this is its last use, so it may be unique.
  virtual Ref<Object> take(int operand) = 0;

  /// The shape, and storage, of a result whose shape the program knows.
  virtual Dims dims_of_result(int result) = 0;
  virtual ArrayView allocate(int result) = 0;
  /// Storage for a result that starts out as an operand: its very buffer, if nobody else sees it.
  virtual ArrayView inherit(int result, int operand) = 0;
  /// Sets a result of plain elements to a copy of `value`. Raises if the shape is not the expected one.
  virtual void copy_to(int result, const ArrayView& value) = 0;
  /// Sets any result. Raises if the shape is not the expected one.
  virtual void set(int result, Array value) = 0;
  virtual void set_object(int result, Ref<Object> object) = 0;

  template <class T>
  T& as(int operand) {
    return static_cast<T&>(*object(operand));
  }

 protected:
  ~Call() = default;
};

/// The body of the runtime-call primitive.
using Routine = std::function<void(Call&)>;

}  // namespace eddyflow
