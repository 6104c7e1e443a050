#include "plan/independent.h"

#include <absl/container/flat_hash_set.h>

#include "base/overloaded.h"

namespace eddyflow::plan {
namespace {

class Analysis {
 public:
  Analysis(const Loop& loop, const Plan& plan) : plan_(plan) {
    for (const Place& place : loop.carried) {
      (place.dims.empty() ? scalars_ : tensors_).insert(place.slot);
      if (place.dims.empty() ? !place.is_inline() : place.kind != Place::Kind::kBuffer) return;
      if (!place.dims.empty() && !dims_.empty() && place.dims != dims_) return;
      if (!place.dims.empty()) dims_ = place.dims;
    }
    const auto varies = [&](Slot dim) { return scalars_.contains(dim); };
    if (dims_.empty() || std::ranges::any_of(dims_, varies)) return;
    const auto is_scalar = [&](const Step& step) { return is_scalar_step(step); };
    const auto fits = [&](const Step& step) { return is_scalar_step(step) || is_tensor_step(step); };
    holds = std::ranges::all_of(loop.test, is_scalar) && std::ranges::all_of(loop.body, fits);
  }

  bool holds = false;

 private:
  bool is_scalar_step(const Step& step) const {
    return std::visit(
        Overloaded{[](const Compute& /*step*/) { return true; }, [](const Check& /*step*/) { return true; },
                   [&](const Load& load) { return !tensors_.contains(load.base.slot); },
                   [](const Move& move) { return move.from.is_inline() && move.to.dims.empty(); },
                   [](const auto& /*other*/) { return false; }},
        step.action);
  }

  bool is_tensor_step(const Step& step) {
    return std::visit(
        Overloaded{[](const Allocate& /*step*/) { return true; }, [](const Release& /*step*/) { return true; },
                   [&](const Move& move) { return move.from.dims == dims_ && make(move.to); },
                   [&](const Kernel& kernel) { return is_elementwise(kernel); },
                   [](const auto& /*other*/) { return false; }},
        step.action);
  }

  bool make(const Place& place) {
    tensors_.insert(place.slot);
    return place.dims == dims_;
  }

  bool is_elementwise(const Kernel& kernel) {
    const auto is_readable = [&](const Access& load) {
      if (load.layout == ir::Layout::kDense) return true;
      return !tensors_.contains(load.base.slot) && (load.layout == ir::Layout::kUniform || is_row_major(load));
    };
    return !kernel.axis && kernel.dims == dims_ && std::ranges::none_of(kernel.terms, &ir::Term::gathers) &&
           std::ranges::all_of(kernel.accesses, is_readable) &&
           std::ranges::all_of(kernel.stores(), [&](const Access& store) {
             return store.layout == ir::Layout::kDense && make(store.base);
           });
  }

  bool is_row_major(const Access& access) const {
    Word expected = 1;
    for (size_t axis = dims_.size(); axis-- > 0;) {
      const Slot stride = access.strides[axis];
      if (!plan_.is_constant(stride) || (axis > 0 && !plan_.is_constant(dims_[axis]))) return false;
      const bool is_unit = plan_.is_constant(dims_[axis]) && plan_.constants[dims_[axis]] == 1;
      if (!is_unit && plan_.constants[stride] != expected) return false;
      if (axis > 0) expected *= plan_.constants[dims_[axis]];
    }
    return true;
  }

  const Plan& plan_;
  Slots dims_;
  /// What the loop carries, and the tensors that the body has made so far.
  absl::flat_hash_set<Slot> scalars_;
  absl::flat_hash_set<Slot> tensors_;
};

}  // namespace

bool has_independent_elements(const Loop& loop, const Plan& plan) { return Analysis(loop, plan).holds; }

bool repeats_itself(const Loop& loop) {
  absl::flat_hash_set<Slot> changing;
  for (const Place& place : loop.carried) changing.insert(place.slot);
  const auto changes = [&](Slot slot) { return changing.contains(slot); };
  const auto reads_changing = [&](const Access& access) {
    return (access.base.dims.empty() && changes(access.base.slot)) || changes(access.offset);
  };
  for (const Step& step : loop.body) {
    if (const auto* compute = std::get_if<Compute>(&step.action)) changing.insert(compute->result);
    if (const auto* load = std::get_if<Load>(&step.action)) changing.insert(load->result);
    const auto* kernel = std::get_if<Kernel>(&step.action);
    if (kernel != nullptr && std::ranges::any_of(kernel->accesses, reads_changing)) return false;
  }
  return true;
}

}  // namespace eddyflow::plan
