#pragma once

#include "tensor/array.h"

namespace eddyflow::codecs {

/// From uint8 pixels of shape [height, width, channels], with 1 to 4 channels.
std::string encode_png(const ArrayView& pixels);

}  // namespace eddyflow::codecs
