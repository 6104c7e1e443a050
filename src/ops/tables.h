#pragma once

#include <eddyflow/tensor.h>

namespace eddyflow::ops {

/// The eager handle of a new, empty table.
Tensor make_table(DType keys, DType values, bool is_mutable);

}  // namespace eddyflow::ops
