#pragma once

#include "ir/program.h"

namespace eddyflow::ir {

/// Visits the values that `instr` reads, in its regions too. Dimensions are left out.
inline void for_each_deep_use(const Instr& instr, absl::FunctionRef<void(Value*)> visit) {
  for_each_use(instr, visit);
  for (const Region& region : instr.regions) {
    for (const Instr* inner : region.instrs) for_each_deep_use(*inner, visit);
    for (Value* value : region.yields) visit(value);
  }
}

}  // namespace eddyflow::ir
