#pragma once

#include <absl/container/flat_hash_set.h>

#include "base/overloaded.h"
#include "plan/plan.h"

namespace eddyflow::codegen {

/// The inline values that pass through the frame when something else runs steps for compiled code.
class Traffic {
 public:
  using Values = std::vector<std::pair<plan::Slot, int>>;
  Values read;
  Values written;

  void add(const plan::Step& step) {
    std::visit(
        Overloaded{[&](const plan::Compute& s) { compute(s); }, [&](const plan::Allocate& s) { reads(s.place.dims); },
                   [&](const plan::Reserve& s) { reads(s.place.dims), reads(s.kept_dims); },
                   [&](const plan::Move& s) { reads_elements(s.from), writes(s.to); },
                   [&](const plan::Check& s) { reads(s.condition, 1), reads(s.details); },
                   [&](const plan::Kernel& s) { kernel(s); }, [&](const plan::Product& s) { product(s); },
                   [&](const plan::RuntimeCall& s) { call(s); }, [](const plan::Release& /*release*/) {},
                   [&](const plan::Load& s) { load(s); },
                   [&](const plan::If& s) { inside(s.arms[0], s.condition, s.arms[1]); },
                   [&](const plan::Loop& s) { loop(s); },
                   [&](const plan::Fork& s) {
                     for (const plan::Step& each : s.loops) add(each);
                   }},
        step.action);
  }

 private:
  void reads(plan::Slot slot, int bytes = sizeof(Word)) {
    if (in_frame_.insert(slot).second) read.emplace_back(slot, bytes);
  }
  void reads(const plan::Slots& slots) {
    for (const plan::Slot slot : slots) reads(slot);
  }
  void reads_elements(const plan::Place& place) {
    if (place.is_inline()) reads(place.slot, place.inline_bytes);
  }
  void reads(const plan::Access& access) {
    reads_elements(access.base);
    if (access.layout != ir::Layout::kDense) reads(access.offset);
    reads(access.strides);
  }
  void writes(plan::Slot slot, int bytes) {
    in_frame_.insert(slot);
    written.emplace_back(slot, bytes);
  }
  void writes(const plan::Place& place) {
    if (place.is_inline()) writes(place.slot, place.inline_bytes);
  }

  void loop(const plan::Loop& step) {
    for (const plan::Place& place : step.carried) reads_elements(place);
    inside(step.test, step.condition, step.body);
    for (const plan::Place& place : step.carried) writes(place);
  }
  /// Nothing outside a region sees what its steps write, but for its results.
  void inside(const plan::Block& first, plan::Slot condition, const plan::Block& second) {
    const size_t outer = written.size();
    for (const plan::Step& step : first) add(step);
    reads(condition, 1);
    for (const plan::Step& step : second) add(step);
    written.resize(outer);
  }
  void load(const plan::Load& step) {
    reads_elements(step.base);
    reads(step.offset);
    writes(step.result, size_of(step.base.dtype));
  }
  void compute(const plan::Compute& step) {
    for (int i = 0; i < arity(step.fn.fn); ++i) reads(step.operands[i], size_of(step.fn.operand_dtype(i)));
    writes(step.result, size_of(step.fn.result));
  }
  void kernel(const plan::Kernel& kernel) {
    reads(kernel.dims);
    for (const plan::Access& access : kernel.accesses) reads(access);
    for (const plan::Access& store : kernel.stores()) {
      reads(store.base.dims);
      writes(store.base);
    }
  }
  void product(const plan::Product& product) {
    reads(plan::Slots{product.batch, product.rows, product.depth, product.columns});
    reads(product.a);
    reads(product.b);
    if (product.resume) reads_elements(product.out);
    writes(product.out);
  }
  void call(const plan::RuntimeCall& call) {
    for (const auto& operand : call.operands) {
      reads(operand.place.dims);
      reads_elements(operand.place);
    }
    for (const auto& [place, fresh] : call.results) {
      for (size_t axis = 0; axis < place.dims.size(); ++axis) {
        (fresh >> axis & 1) != 0 ? writes(place.dims[axis], sizeof(Word)) : reads(place.dims[axis]);
      }
      writes(place);
    }
  }

  absl::flat_hash_set<plan::Slot> in_frame_;
};

}  // namespace eddyflow::codegen
