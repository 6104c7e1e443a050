#pragma once

#include "lower/lowering.h"
#include "lower/schedule.h"

namespace eddyflow::lower {

/// How a program meets the runtime, which this layer does not know.
struct Boundary {
  /// Routines that give argument `i` of the run, and that take operand 0 as its next result.
  Routine (*argument)(int index);
  Routine result;
  /// Reads a variable. With `early`, gives null if the read could fail, so it must stay in place.
  Expr (*read_variable)(Environment& environment, Expr handle, bool early);
};

/// Lowers what a signature needs, for feeds of these shapes. An op that is wrong for every input
/// becomes an error at run time, since its branch may never be taken.
std::unique_ptr<ir::Program> lower_graph(const Signature& signature, const Schedule& schedule,
                                         const std::vector<Shape>& feed_shapes, const Environment::Resources& resources,
                                         const Boundary& boundary);

}  // namespace eddyflow::lower
