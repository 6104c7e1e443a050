#include "runtime/variable_state.h"

#include "tensor/buffer_pool.h"

namespace eddyflow {

VariableState::~VariableState() {
  // The pool would keep a large value's memory, and that of the tensors it was computed from.
  constexpr int64_t kLargeSize = int64_t{1} << 18;
  if (is_snapshot_ || !value_ || value_.size() < kLargeSize) return;
  value_ = {};
  release_pooled_buffers();
}

std::unique_lock<std::mutex> VariableState::lock() const {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock) return lock;
  ++waiting_;
  lock.lock();
  --waiting_;
  return lock;
}

Array VariableState::read() const {
  const auto locked = lock();
  return value_;
}

void VariableState::write(Array value, const Shape& shape) {
  if (!fits(shape, value)) {
    fail(ErrorCode::kInvalidArgument, "variable '{}' has shape {}, and cannot take a value of shape {}", name_,
         shape.to_string(), value.shape().to_string());
  }
  const auto locked = lock();
  value_ = std::move(value);
}

void VariableState::fail_uninitialized() const {
  fail(ErrorCode::kFailedPrecondition,
       "Attempting to use uninitialized value {}. Run its initializer, or global_variables_initializer(), first.",
       name_);
}

Array VariableState::Loan::begin(VariableState& variable) {
  ensure(!lender_, "one variable is updated at a time");
  auto lock = variable.lock();
  if (!variable.value_) variable.fail_uninitialized();
  variable.value_.buffer().set_lent(true);
  lender_ = Ref<VariableState>::share(&variable);
  lock.release();
  return variable.value_;
}

void VariableState::Loan::repay(Array value) {
  lender_->value_.buffer().set_lent(false);
  lender_->value_ = std::move(value);
  end();
}

void VariableState::Loan::end() {
  if (!lender_) return;
  lender_->value_.buffer().set_lent(false);
  lender_->mutex_.unlock();
  lender_ = {};
}

}  // namespace eddyflow
