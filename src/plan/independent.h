#pragma once

#include "plan/plan.h"

namespace eddyflow::plan {

/// Whether each element of a loop's tensors goes through the iterations by itself: the body has only
/// elementwise kernels of the carried tensors' one shape, and no scalar depends on those.
bool has_independent_elements(const Loop& loop, const Plan& plan);

}  // namespace eddyflow::plan
