#include <cstdio>

#include "base/settings.h"
#include "passes/passes.h"

namespace eddyflow::passes {

void optimize(ir::Program& program) {
  const auto report = [&](const char* stage) {
    if (settings().dump) fmt::print(stderr, "-- after {}\n{}", stage, ir::to_string(program));
    ir::verify(program);
  };
  // First, so that a dead use does not keep a map from fusing.
  eliminate_dead_code(program);
  report("lowering");
  fuse(program);
  // Fusion leaves behind the instructions that it absorbed.
  eliminate_dead_code(program);
  report("fusion");
}

}  // namespace eddyflow::passes
