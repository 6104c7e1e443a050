#pragma once

#include "ir/program.h"

namespace eddyflow::passes {

/// Runs every pass, in order. The result holds only what the planner accepts.
void optimize(std::unique_ptr<ir::Program>& program);

/// Drops instructions, branch results and carried values that no effect depends on.
void eliminate_dead_code(ir::Program& program);

/// Puts off a write to a list until its old value has been read, so that the write need not copy it.
void sink_writes(ir::Program& program);

/// Bounds what a loop saves for its gradient. Past the budget it keeps only checkpoints, from which
/// the backward loop runs it again one segment at a time. It expects no dead code, and leaves none.
void checkpoint_loops(std::unique_ptr<ir::Program>& program);

/// Computes a carried value that no iteration reads, such as a loss, in the last iteration alone.
void defer_to_last_iteration(std::unique_ptr<ir::Program>& program);

/// Computes only the columns of a product that are read, as in the gradient of one part of a concat.
void narrow_products(std::unique_ptr<ir::Program>& program);

/// Copies a matrix that a loop multiplies by, before the loop, into the order in which tiles read it.
void pack_weights(std::unique_ptr<ir::Program>& program);

/// Has a loop of light iterations carry the variables that it writes, and lock them only now and then.
void lease_variables(std::unique_ptr<ir::Program>& program);

/// Turns every map, view, update and reduction of tensors into a kernel. A map whose uses all lie
/// in one kernel is computed there, and a view becomes the addressing of whoever reads it.
void fuse(ir::Program& program);

/// Runs a kernel that reads a padded or joined tensor box by box, on the parts themselves, so that they
/// need not be copied. It expects fused code with nothing dead.
void split_joins(ir::Program& program);

/// Makes one kernel of those that run over the same elements, so that what they share is read once, and what one
/// hands to another need not be stored. It expects fused code with nothing dead.
void merge_kernels(ir::Program& program);

}  // namespace eddyflow::passes
