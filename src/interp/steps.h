#pragma once

#include "interp/frame.h"
#include "runtime/context.h"

namespace eddyflow::interp {

/// Each returns about how many simple operations it took.
int64_t run_kernel(const plan::Kernel& kernel, const Frame& frame);
int64_t run_product(const plan::Product& product, const Frame& frame);

void run_call(const plan::RuntimeCall& call, const Frame& frame, Context& context);

}  // namespace eddyflow::interp
