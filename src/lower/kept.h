#pragma once

// Keeps values past the end of their region, for a backward region to read. A loop pushes them on
// flat stacks and a branch yields them. Sizes are kept apart from elements, so a gradient that
// needs only a shape leaves the stack of elements dead.

#include "graph/graph.h"
#include "ir/control.h"

namespace eddyflow::lower {

/// Where the reader of a kept value stands.
class Reader {
 public:
  /// Which of the executions of `body` the reader's own iteration belongs to.
  virtual ir::Expr position_in(const graph::Region& body) const = 0;
  /// Whether the reader runs only when `arm` ran.
  virtual bool follows(const graph::Region& arm) const = 0;

 protected:
  ~Reader() = default;
};

/// A value in the form that it has outside its region.
struct Kept {
  ir::Exprs parts;
  std::function<ir::Expr(const ir::Exprs& parts, const Reader&)> restore;
  /// The depth of the outermost region that reads it.
  int depth;

  static Kept of(ir::Expr value, int depth);
};

/// Carries kept values out of one loop.
class LoopKeeper {
 public:
  LoopKeeper(ir::Loop& loop, const graph::Region& body) : loop_(loop), body_(body) {}

  /// Call this outside the loop, before it is finished.
  void add(Kept& kept);
  /// Call this on each added value once the loop is finished.
  void finish(Kept& kept) const;

 private:
  ir::Expr stack_of(ir::Expr value);
  /// Whether a tensor is better computed again, from at most one other that must be stacked. With
  /// `reads_here`, the reader is right outside this loop.
  bool is_cheap(ir::Expr value, bool reads_here) const;

  ir::Loop& loop_;
  const graph::Region& body_;
  absl::flat_hash_map<const ir::Value*, ir::Expr> stacks_;
};

/// Carries a kept value out of one arm of a branch.
void keep_past_branch(Kept& kept, ir::Branch& branch, ir::Expr condition, int index, const graph::Region& arm);

inline constexpr std::string_view kNotComputed = "an input was made in a branch that this run did not take";

}  // namespace eddyflow::lower
