#pragma once

#include "graph/graph.h"
#include "ir/arithmetic.h"
#include "ir/broadcast.h"
#include "ir/contraction.h"
#include "ir/layout.h"

namespace eddyflow::lower {

using ir::Expr;
using ir::Exprs;

/// Thrown by a rule that cannot go on without knowing more of an input. Shape inference then gives
/// up, an eager op specialises on that fact, and a program leaves the op until it runs.
struct Needs {
  enum Fact : uint8_t { kSizes, kValue };
  int input;
  Fact fact;
};

/// What the rules of one region share.
struct Environment {
  /// Gives the object that a stateful node has in this session or function, making it if need be.
  using Resources = std::function<Array(const graph::Node&, absl::FunctionRef<Ref<Object>()> make)>;
  const Resources* resources = nullptr;
  /// The current values of variables, by handle, so that each is read once between writes.
  absl::flat_hash_map<const ir::Value*, Expr> variables;
};

/// What a lowering rule sees: an op, and the values of its inputs.
class Lowering {
 public:
  Lowering(ir::Builder& builder, const graph::Node& node, Exprs inputs, Environment& environment)
      : builder(builder), node(node), environment(environment), inputs_(std::move(inputs)) {}

  ir::Builder& builder;
  const graph::Node& node;
  Environment& environment;
  Exprs outputs;

  template <class T>
  const T& attr(std::string_view name) const {
    return node.attrs.get<T>(name);
  }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  void out(Expr value) { outputs.push_back(value); }

  /// An input as it is, which may be a box.
  Expr raw(int index) const { return inputs_[index]; }
  Exprs raw_from(int first) const { return {inputs_.begin() + first, inputs_.end()}; }
  /// An input of known rank.
  Expr in(int index) const;
  Exprs in(int begin, int end) const;
  /// An input that must have this rank.
  Expr ranked(int index, int rank) const;
  /// An input's elements as a vector, whatever its rank.
  Expr flat(int index) const;

  /// An integer scalar, as int64.
  Expr index(int index) const;
  /// The elements of a small integer tensor, as int64 scalars.
  Exprs indices(int index) const;
  std::vector<int64_t> constants(int index) const;
  /// A constant axis of a tensor of this rank, counted from the front.
  int axis(int index, int rank) const;

  /// The handle to this node's own state.
  Expr resource(absl::FunctionRef<Ref<Object>()> make) const;

 private:
  const std::string& input_name(int index) const { return node.op->input(index, input_count()).name; }

  Exprs inputs_;
};

int normalize_axis(int64_t axis, int rank);

/// The type of a value that is known as well as `tensor` says, with `shape` in place of its own.
ir::Type type_of(ir::Builder& builder, const graph::TensorState& tensor, const Shape& shape);

/// The shape rule of nearly every op: lower it on symbolic sizes, and see what comes out.
void infer_from_lowering(graph::Node& node);

}  // namespace eddyflow::lower
