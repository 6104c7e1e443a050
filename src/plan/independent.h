#pragma once

#include "plan/plan.h"

namespace eddyflow::plan {

/// Whether each element of a loop's tensors goes through the iterations by itself: the body has only
/// elementwise kernels of the carried tensors' one shape, and no scalar depends on those.
bool has_independent_elements(const Loop& loop, const Plan& plan);

/// Whether the tensors of such a loop depend on no scalar that changes.
bool repeats_itself(const Loop& loop);

}  // namespace eddyflow::plan
