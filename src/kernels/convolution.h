#pragma once

#include "kernels/window.h"

namespace eddyflow::kernels {

/// Filters are HWIO. Each of the three functions is a product whose left operand is read in place from padded images.
struct Convolution : Windows {
  int64_t out_channels;
};

void convolve(const Convolution& c, std::byte* images, std::byte* filter, std::byte* out);
void convolve_to_images(const Convolution& c, std::byte* upstream, std::byte* filter, std::byte* out);
/// The batch is summed in parts, whose number depends on the shapes alone.
void convolve_to_filter(const Convolution& c, std::byte* images, std::byte* upstream, std::byte* out);

}  // namespace eddyflow::kernels
