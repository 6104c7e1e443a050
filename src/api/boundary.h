#pragma once

#include "lower/lower.h"

namespace eddyflow::api {

/// Joins programs to the runtime's arguments, results and variables.
extern const lower::Boundary kBoundary;

}  // namespace eddyflow::api
