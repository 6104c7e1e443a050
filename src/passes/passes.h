#pragma once

#include "ir/program.h"

namespace eddyflow::passes {

/// Runs every pass, in order. The result holds only what the planner accepts.
void optimize(std::unique_ptr<ir::Program>& program);

/// Drops instructions, branch results and carried values that no effect depends on.
void eliminate_dead_code(ir::Program& program);

/// Puts off a write to a list until its old value has been read, so that the write need not copy it.
void sink_writes(ir::Program& program);

/// Makes a plain tensor of a list that one loop fills in order, and that is then only stacked.
void flatten_plain_lists(std::unique_ptr<ir::Program>& program);

/// Bounds what a loop saves for its gradient. Past the budget it keeps only checkpoints, from which
/// the backward loop runs it again one segment at a time. It expects no dead code, and leaves none.
void checkpoint_loops(std::unique_ptr<ir::Program>& program);

/// Computes a carried value that no iteration reads, such as a loss, in the last iteration alone.
void defer_to_last_iteration(std::unique_ptr<ir::Program>& program);

/// Starts an inner loop's integer sums from 0, and adds what they did start from afterwards. The loop then no longer
/// depends on that.
void detach_sums(std::unique_ptr<ir::Program>& program);

/// Does ahead of time, for many iterations at once, what depends only on their numbers: heavy work on every thread,
/// and the products of single inputs with a loop's weights as one product.
void look_ahead(std::unique_ptr<ir::Program>& program);

/// Has each thread take some rows of a batch through a whole loop, if no row depends on another.
void split_rows(std::unique_ptr<ir::Program>& program);

/// Collects the operands of products that a loop adds to a running sum, and multiplies those of several iterations at
/// once.
void batch_accumulations(std::unique_ptr<ir::Program>& program);

/// Leaves room along the axis on which a loop variable grows, so that a concat copies only what is new.
void grow_in_place(std::unique_ptr<ir::Program>& program);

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

/// Brings together loops that need nothing of each other, to run at the same time. It expects fused code.
void fork_loops(ir::Program& program);

}  // namespace eddyflow::passes
