#pragma once

#include "ir/builder.h"

namespace eddyflow::ir {

/// Builds a branch. Fill each arm inside its scope, join their values, then finish.
class Branch {
 public:
  /// With `rare_else`, arm 1 is left to the interpreter in both tiers.
  explicit Branch(Expr condition, bool rare_else = false);

  /// Arm 0 runs if the condition holds.
  Scope& arm(int index) { return arms_[index]; }
  /// The value of whichever arm ran. One of the two may be null: then the result must not be read
  /// after that arm.
  Expr join(Expr first, Expr second);
  /// The same for a type that is given, and whose dimensions exist already.
  Value* add_result(Type type, const std::array<Expr, 2>& values);
  void finish();

 private:
  Builder& builder_;
  Instr& instr_;
  std::array<Scope, 2> arms_;
};

/// Builds only the arm that is taken, if the condition is known.
Expr choose(Expr condition, absl::FunctionRef<Expr()> first, absl::FunctionRef<Expr()> second, bool rare_else = false);

/// Builds a loop. Values may join it until it is finished; a loop that is dropped leaves no trace.
class Loop {
 public:
  explicit Loop(Builder& builder, bool spares_memory = false);

  void declare_independent() { instr_.independent = true; }
  Scope& test() { return test_; }
  Scope& body() { return body_; }
  /// Whether a value was made before the loop.
  bool is_invariant(Expr x) const { return x.value()->depth <= depth_; }

  /// The parameter for a new carried value. Null dimensions of `type` are carried with it. Call
  /// this outside the loop.
  Expr carry(Expr initial, Type type, Role role = Role::kState);
  /// Call this inside the body.
  void set_next(Expr param, Expr next);
  void finish(Expr condition);
  /// Fills both regions and finishes. The body gives the next value of each of `params`, and this their results.
  Exprs build(const Exprs& params, absl::FunctionRef<Expr()> test, absl::FunctionRef<Exprs()> body);
  Expr result(Expr param) const { return {builder_, instr_.results[param.value()->index]}; }

 private:
  Builder& builder_;
  Instr& instr_;
  int depth_;
  Scope test_;
  Scope body_;
};

}  // namespace eddyflow::ir
