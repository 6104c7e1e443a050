#pragma once

#include <eddyflow/tensor.h>

#include "codecs/checkpoint.h"

namespace eddyflow::ops {

struct Restored {
  std::string name;
  std::optional<codecs::Part> part;
  /// The eager handle of a variable.
  Tensor variable;
};

/// Changes no variable unless all can be restored, and holds no second copy of any.
void restore_variables(const codecs::CheckpointReader& reader, std::span<const Restored> all);

}  // namespace eddyflow::ops
