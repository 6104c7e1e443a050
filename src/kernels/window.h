#pragma once

#include <eddyflow/dtype.h>

#include <cstddef>
#include <cstdint>

namespace eddyflow::kernels {

/// How a window moves along one axis of an image.
struct WindowAxis {
  int64_t input, output, taps, stride, dilation, pad_before;
};

/// A window on a batch of NHWC images of floats.
struct Windows {
  DType dtype;
  int64_t batch, channels;
  WindowAxis down, across;
};

}  // namespace eddyflow::kernels
