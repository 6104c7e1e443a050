#include <hwy/targets.h>

#include "base/settings.h"
#include "kernels/vector_kernels.h"

namespace eddyflow::kernels {

const VectorKernels& vector_kernels() {
  static const VectorKernels& chosen = []() -> const VectorKernels& {
    const int64_t targets = hwy::SupportedTargets();
    if ((targets & HWY_AVX3) != 0 && settings().allow_avx512) return kAvx512Kernels;
    if ((targets & HWY_AVX2) == 0) fail(ErrorCode::kUnimplemented, "Eddyflow needs a CPU with AVX2 and FMA");
    return kAvx2Kernels;
  }();
  return chosen;
}

}  // namespace eddyflow::kernels
