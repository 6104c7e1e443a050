#include <cstdio>

#include "base/settings.h"
#include "passes/passes.h"

namespace eddyflow::passes {

void optimize(std::unique_ptr<ir::Program>& program) {
  const auto report = [&](const char* stage) {
    if (settings().dump) fmt::print(stderr, "-- after {}\n{}", stage, ir::to_string(*program));
    ir::verify(*program);
  };
  // First, so that a dead use neither counts as saved nor keeps a map from fusing.
  eliminate_dead_code(*program);
  report("lowering");
  sink_writes(*program);
  flatten_plain_lists(program);
  checkpoint_loops(program);
  // These come after it, since it must see a loop as it was lowered, and they then serve its copies too.
  defer_to_last_iteration(program);
  lease_variables(program);
  narrow_products(program);
  grow_in_place(program);
  batch_accumulations(program);
  detach_sums(program);
  look_ahead(program);
  split_rows(program);
  // After those, which change what is multiplied.
  pack_weights(program);
  fuse(*program);
  // Fusion leaves behind the instructions that it absorbed.
  eliminate_dead_code(*program);
  split_joins(*program);
  eliminate_dead_code(*program);
  merge_kernels(*program);
  eliminate_dead_code(*program);
  fork_loops(*program);
  report("fusion");
}

}  // namespace eddyflow::passes
