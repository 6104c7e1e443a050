#pragma once

#include "ir/program.h"

namespace eddyflow::passes {

/// The number of elements, with a guess for each size that is not fixed.
double likely_size(const ir::Values& dims);

/// About how many simple operations an instruction takes, fused or not, with a guess for the iterations of a loop.
double likely_work(const ir::Instr& instr);
double likely_work(const ir::Region& region);

}  // namespace eddyflow::passes
