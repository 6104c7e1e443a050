#pragma once

// An op is one record, written in one place:
//
//     op("Name").input("x").types(kFloating).lower(...).gradient(...);
//
// Unless it says otherwise, it has one output of its first input's dtype, whose static shape comes
// from its lowering.

#include <eddyflow/ops.h>

#include "autodiff/backprop.h"
#include "lower/lowering.h"

namespace eddyflow::ops {

using autodiff::Backprop;
using graph::Attrs;
using graph::Effects;
using graph::kAnyDType;
using graph::kFloating;
using graph::kNumeric;
using graph::kPlain;
using graph::Node;
using graph::Role;
using ir::Effect;
using ir::Expr;
using ir::Exprs;
using ir::require_shape;
using ir::Window;
using lower::Lowering;

class Record {
 public:
  explicit Record(const std::string& name);

  Record& input(const std::string& name, Role role = Role::kSame) { return add_input(name, role, Count::kOne); }
  Record& optional_input(const std::string& name, Role role) { return add_input(name, role, Count::kOptional); }
  Record& input_list(const std::string& name, Role role = Role::kSame) { return add_input(name, role, Count::kMany); }
  Record& attr(const std::string& name, graph::Attr default_value);
  Record& types(graph::DTypeSet types);
  Record& effects(Effects effects);
  Record& function_name(std::string name);
  /// Sets one of the flags of the OpDef.
  Record& flag(bool graph::OpDef::* member);

  Record& outputs(std::function<graph::DTypes(const Node&)> dtypes);
  Record& no_output();
  Record& output(DType dtype);
  /// One output, whose dtype is this attribute.
  Record& output_from(const std::string& attr);
  /// Outputs of these dtypes, and of which this much of the shape is always known.
  Record& outputs(const std::vector<std::pair<DType, Shape>>& types);
  /// As many outputs as this attribute says, each with the dtype of one input.
  Record& outputs_counted_by(const std::string& attr, int like_input);

  Record& infer(std::function<void(Node&)> rule);
  Record& lower(std::function<void(Lowering&)> rule);
  /// In place of `lower`, for an op that takes whole values when it runs, such as strings or files.
  Record& computes(std::function<Arrays(const Arrays& inputs, const graph::Attrs&)> rule);
  Record& gradient(std::function<void(Backprop&)> rule);

  /// These extend the rules given so far to strings: for an op that only moves elements about, and
  /// for one that works on pairs of them.
  Record& moves_strings();
  Record& on_strings(bool (*compare)(const std::string&, const std::string&));
  Record& on_strings(std::string (*combine)(const std::string&, const std::string&));

 private:
  using Count = graph::InputDef::Count;
  Record& add_input(const std::string& name, Role role, Count count);

  graph::OpDef& def_;
};

inline Record op(const std::string& name) { return Record(name); }

/// Adds a family's records when the library loads.
struct Family {
  explicit Family(void (*add_records)()) { add_records(); }
};

/// A handle that holds no floats, so that no gradient flows through it.
inline ir::Type opaque_type() { return ir::Type::handle(DType::kVariant, boolean, Shape::unknown_rank()); }
/// What `computes` does.
void lower_as_call(Lowering& l, const std::function<Arrays(const Arrays&, const Attrs&)>& rule);
/// An attribute that lists dtypes by their numbers.
graph::DTypes dtypes_in(const graph::Attrs& attrs, std::string_view name);
/// The one element of a string tensor. `name` is what an error calls it.
const std::string& only_string(const Array& array, std::string_view name);

/// Rules that many ops share: the output is the first input, and so is its gradient.
void forward_input(Lowering& lowering);
void describe_as_input(Node& node);
using autodiff::pass_gradient;

/// Sums a gradient back to the shape of `like`, which an op broadcast to that of `result`.
Tensor unbroadcast(const Tensor& gradient, const Tensor& like, const Tensor& result);

}  // namespace eddyflow::ops
