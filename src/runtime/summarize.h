#pragma once

#include "tensor/array.h"

namespace eddyflow {

/// As `tf.Print` shows a tensor: its first `limit` elements, or all if that is negative.
std::string summarize_leading(const Array& array, int64_t limit);

/// As `tf.print` shows a tensor: `limit` elements from each end of each axis, or all if negative.
std::string summarize_ends(const Array& array, int64_t limit);

}  // namespace eddyflow
