#pragma once

#include "ir/control.h"

namespace eddyflow::ir {

/// Builds an unfused program again. A pass that changes a program's structure overrides `copy`.
/// An instruction may be copied many times, and its results then stand for the latest copy's.
class Copier {
 public:
  explicit Copier(const Program& source) : copies_(source.values.size()) {}
  virtual ~Copier() = default;

  Builder builder;

  /// Copies the instructions, and gives the yields.
  Exprs copy_region(const Region& region);
  virtual void copy(const Instr& instr);

  Expr find(const Value* value);
  Exprs find(const Values& values);
  void bind(const Value* value, Expr copy);
  /// The type for a copy of `value`. Dimensions that its own call makes are null.
  virtual Type type_like(const Value* value);

  /// Gives `loop` a parameter for each of `original`'s, which those then stand for.
  Exprs carry(Loop& loop, const Instr& original, const Exprs& initial);
  /// Fills and finishes `loop`, a copy of `original` whose `params` are followed by more. `body` gives the next values
  /// of all, and this their results.
  Exprs finish(Loop& loop, const Instr& original, const Exprs& params, absl::FunctionRef<Exprs()> body);
  /// Binds each of `results` to the value of whichever arm ran.
  void join(Branch& branch, const Values& results, const std::array<Exprs, 2>& yields);

 private:
  void copy_branch(const Instr& instr);
  void copy_loop(const Instr& instr);

  std::vector<Expr> copies_;
};

/// The value that `value` is a reshape of, or else itself.
inline const Value* unshaped(const Value* value) {
  return value->def != nullptr && value->def->op == Op::kReshape ? value->def->operands[0] : value;
}

/// Whether a value is made before the loop, which must carry something.
inline bool is_invariant(const Value* value, const Instr& loop) { return value->depth < loop.params[0]->depth; }

/// Replaces a program with the copy that a `Rewriter` makes, if any instruction is one that it changes.
template <class Rewriter>
bool rewrite(std::unique_ptr<Program>& program, absl::FunctionRef<bool(const Instr&)> changes) {
  bool any = false;
  for_each_instr(program->body, [&](const Instr& instr) { any = any || changes(instr); });
  if (!any) return false;
  Rewriter rewriter(*program);
  rewriter.copy_region(program->body);
  program = rewriter.builder.finish();
  return true;
}

}  // namespace eddyflow::ir
