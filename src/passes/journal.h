#pragma once

#include "ir/builder.h"

namespace eddyflow::passes {

/// A run-time record of one execution of a loop, cut into segments of iterations. Each lane holds
/// the values of one place in the loop in order, so that a segment can be run again from them.
namespace journal {

ir::Expr open(ir::Builder& builder);
/// Starts a segment at this iteration. A last call marks the end.
void mark(ir::Expr journal, ir::Expr iteration);
/// Gives the call, which a pass may drop if nothing recalls its lane.
ir::Instr& record(ir::Expr journal, int lane, ir::Expr value);

/// Goes to the start of a segment, and gives its number of iterations.
ir::Expr rewind(ir::Expr journal, ir::Expr segment);
/// The next value of a lane.
ir::Expr recall(ir::Expr journal, int lane, const ir::Type& type);

}  // namespace journal
}  // namespace eddyflow::passes
