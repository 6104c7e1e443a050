// The steps of TensorFlow 1's optimizers. A rule is written once, for whole variables and for the
// rows that a sparse gradient names.

#include <absl/strings/str_split.h>

#include "ops/selection.h"
#include "ops/state.h"

namespace eddyflow::ops {
namespace {

/// What a rule sees: the inputs of its op, by name.
class Step {
 public:
  /// Whatever can give up on the op does so here, before any variable has changed.
  explicit Step(Lowering& l) : l_(l) {
    for (int i = 0; i < l.input_count(); ++i) {
      const graph::InputDef& def = l.node.op->inputs[i];
      if (def.role == Role::kVariable) {
        if (!l.raw(i).type().element.value_or(Shape::unknown_rank()).has_rank())
          throw lower::Needs{i, lower::Needs::kSizes};
      } else if (def.name == "indices") {
        indices_ = l.ranked(i, 1);
      } else if (def.name == "grad" || def.name == "delta") {
        gradient_ = l.in(i);
      } else {
        scalars_[def.name] = l.ranked(i, 0);
      }
    }
  }

  Expr operator[](std::string_view scalar) const { return scalars_.at(scalar); }
  bool option(std::string_view name) const { return l_.attr<bool>(name); }

  /// Gives a variable new values from its old ones and the gradient, and returns the new.
  Expr update(std::string_view variable, absl::FunctionRef<Expr(Expr old, Expr gradient)> rule) const {
    const std::vector<graph::InputDef>& inputs = l_.node.op->inputs;
    const auto found = std::ranges::find(inputs, variable, &graph::InputDef::name);
    Expr updated;
    update_variable(l_, static_cast<int>(found - inputs.begin()), [&](const Lowering& /*l*/, Expr whole) {
      if (!indices_) return updated = with_shape(rule(whole, with_shape(gradient_, whole.dims())), whole.dims());
      const Selection rows = Selection::along(whole, indices_, lower::normalize_axis(0, whole.rank()));
      updated = rule(rows.gather(), with_shape(gradient_, rows.dims()));
      return rows.scatter(updated, std::nullopt);
    });
    return updated;
  }

  /// Takes `change(gradient)` from the variable that is trained.
  void descend(absl::FunctionRef<Expr(Expr gradient)> change) const {
    update(l_.node.op->inputs[0].name, [&](Expr old, Expr g) { return old - change(g); });
  }

 private:
  Lowering& l_;
  Expr gradient_;
  Expr indices_;
  absl::flat_hash_map<std::string_view, Expr> scalars_;
};

Expr sqrt(Expr x) { return map(Fn::kSqrt, x); }
Expr moving_average(Expr old, Expr value, Expr decay) { return old + (value - old) * (1 - decay); }

void gradient_descent(const Step& s) {
  s.descend([&](Expr g) { return s["alpha"] * g; });
}

void momentum(const Step& s) {
  const Expr velocity = s.update("accum", [&](Expr old, Expr g) { return old * s["momentum"] + g; });
  s.descend([&](Expr g) {
    return s.option("use_nesterov") ? g * s["lr"] + velocity * s["momentum"] * s["lr"] : velocity * s["lr"];
  });
}

void adam(const Step& s) {
  const Expr rate = s["lr"] * sqrt(1 - s["beta2_power"]) / (1 - s["beta1_power"]);
  const Expr m = s.update("m", [&](Expr old, Expr g) { return moving_average(old, g, s["beta1"]); });
  const Expr v = s.update("v", [&](Expr old, Expr g) { return moving_average(old, g * g, s["beta2"]); });
  s.descend([&](Expr /*g*/) { return m * rate / (sqrt(v) + s["epsilon"]); });
}

void adagrad(const Step& s) {
  const Expr squares = s.update("accum", [](Expr old, Expr g) { return old + g * g; });
  s.descend([&](Expr g) { return g * s["lr"] / sqrt(squares); });
}

void adadelta(const Step& s) {
  const Expr squares = s.update("accum", [&](Expr old, Expr g) { return moving_average(old, g * g, s["rho"]); });
  Expr change;
  s.update("accum_update", [&](Expr old, Expr g) {
    change = sqrt((old + s["epsilon"]) / (squares + s["epsilon"])) * g;
    return moving_average(old, change * change, s["rho"]);
  });
  s.descend([&](Expr /*g*/) { return change * s["lr"]; });
}

template <bool kCentered>
void rms_prop(const Step& s) {
  const Expr squares = s.update("ms", [&](Expr old, Expr g) { return moving_average(old, g * g, s["rho"]); });
  Expr mean;
  if (kCentered) mean = s.update("mg", [&](Expr old, Expr g) { return moving_average(old, g, s["rho"]); });
  const Expr velocity = s.update("mom", [&](Expr old, Expr g) {
    return old * s["momentum"] + g * s["lr"] / sqrt((kCentered ? squares - mean * mean : squares) + s["epsilon"]);
  });
  s.descend([&](Expr /*g*/) { return velocity; });
}

/// Adds the op with this suffix, whose inputs are the variable, its slots, and the others.
void add_step(const std::string& name, const char* slots, const char* others, void (*rule)(const Step&)) {
  const auto declare = [&](Record record) {
    for (const auto slot : absl::StrSplit(slots, ' ', absl::SkipEmpty()))
      record.input(std::string(slot), Role::kVariable);
    for (const auto other : absl::StrSplit(others, ' '))
      record.input(std::string(other), other == "indices" ? Role::kIndex : Role::kSame);
    return rule == momentum ? record.types(kFloating).attr("use_nesterov", false) : record.types(kFloating);
  };
  add_writes(name, "Resource" + name, declare, [rule](Lowering& l) { rule(Step(l)); });
}

const Family kFamily([] {
  add_step("ApplyGradientDescent", "", "alpha delta", gradient_descent);
  add_step("ApplyMomentum", "accum", "lr grad momentum", momentum);
  add_step("ApplyAdam", "m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad", adam);
  add_step("ApplyAdagrad", "accum", "lr grad", adagrad);
  add_step("ApplyAdadelta", "accum accum_update", "lr rho epsilon grad", adadelta);
  add_step("ApplyRMSProp", "ms mom", "lr rho momentum epsilon grad", rms_prop<false>);
  add_step("ApplyCenteredRMSProp", "mg ms mom", "lr rho momentum epsilon grad", rms_prop<true>);

  // These take distinct indices, as SumDuplicateRows gives them.
  add_step("SparseApplyMomentum", "accum", "lr grad indices momentum", momentum);
  add_step("SparseApplyAdagrad", "accum", "lr grad indices", adagrad);
  add_step("SparseApplyAdadelta", "accum accum_update", "lr rho epsilon grad indices", adadelta);
  add_step("SparseApplyRMSProp", "ms mom", "lr rho momentum epsilon grad indices", rms_prop<false>);
  add_step("SparseApplyCenteredRMSProp", "mg ms mom", "lr rho momentum epsilon grad indices", rms_prop<true>);
});

}  // namespace
}  // namespace eddyflow::ops
