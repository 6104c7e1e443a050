#pragma once

#include "kernels/window.h"

namespace eddyflow::kernels {

/// Padding takes no part in a window. As in TensorFlow, a NaN never wins one, and the first of equals does.
struct Pooling : Windows {
  enum class Kind : uint8_t {
    kPick,     // gives the element of `from` that lies where `images` is greatest
    kUnpick,   // adds each element of `from` at that place
    kMax,      // gives the greatest element of `from`
    kAverage,  // gives the mean of `from`
    kSpread,   // shares each element of `from` out over its window
  };
  Kind kind;
  const std::byte* images;
  const std::byte* from;
  std::byte* to;

  /// Whether `from` has the shape of the output, and `to` that of the images.
  static constexpr bool is_backward(Kind kind) { return kind == Kind::kUnpick || kind == Kind::kSpread; }
};

void pool(const Pooling& pooling);

}  // namespace eddyflow::kernels
