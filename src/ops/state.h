#pragma once

#include "ops/record.h"

namespace eddyflow::ops {

/// The value of a variable. With `early`, null if the read could fail, and so must stay in place.
Expr read_variable(lower::Environment& environment, Expr handle, bool early = false);
/// The value of the variable that is input `index`, for a rule that needs its rank.
Expr read_ranked_variable(const Lowering& lowering, int index);

/// Gives the variable that is input `index` a new value from its old one, atomically, and returns the old.
Expr update_variable(Lowering& lowering, int index, const std::function<Expr(const Lowering&, Expr old)>& rule);

/// Adds an op that writes variables, for ref variables and for resource variables. The ref form gives
/// its first variable back, and the other gives nothing. `declare` adds the inputs after that variable.
void add_writes(const std::string& ref_name, const std::string& resource_name,
                const std::function<Record(Record)>& declare, const std::function<void(Lowering&)>& write);
/// The same for one atomic update, whose `rule` gives the new value from the old.
void add_variable_updates(const std::string& ref_name, const std::string& resource_name,
                          const std::function<Record(Record)>& declare,
                          const std::function<Expr(const Lowering&, Expr old)>& rule);

/// The eager handle of a new variable that has no value yet.
Tensor declare_variable(const std::string& name, DType dtype, const Shape& shape, bool trainable);
/// The same with a first value.
Tensor make_variable(const std::string& name, const Tensor& initial_value, const Shape& shape, bool trainable);

}  // namespace eddyflow::ops
