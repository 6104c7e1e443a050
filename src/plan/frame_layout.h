#pragma once

#include "plan/plan.h"

namespace eddyflow::plan {

/// Gives every value of a program its place in the frame.
class FrameLayout {
 public:
  /// Fills in the plan's constants and frame size.
  FrameLayout(const ir::Program& program, Plan& plan);

  Place::Kind kind(const ir::Value* value) const;
  Slot slot(const ir::Value* value) const { return slots_[value->id]; }
  Slots slots(const ir::Values& values) const;
  Place place(const ir::Value* value) const;
  /// For a reference that is made where another dies.
  void share_slot(const ir::Value* value, const ir::Value* dead) { slots_[value->id] = slot(dead); }
  /// A second place for a loop's parameter, for carried values that trade places.
  Place spare(const ir::Value* param) const;

 private:
  void add_constant(const ir::Value& value, Plan& plan);

  const Plan& plan_;
  std::vector<Slot> slots_;
};

}  // namespace eddyflow::plan
