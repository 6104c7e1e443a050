#pragma once

#include <eddyflow/tensor.h>

#include "runtime/context.h"

namespace eddyflow::ops {

/// A function of the host language, which a graph holds as a tensor of dtype variant.
class HostFunction : public Object {
 public:
  /// The results have the dtypes that the op declares. It may run other programs meanwhile.
  virtual Arrays call(Arrays arguments) = 0;
};

/// An eager tensor that holds an object, and that no gradient flows through.
Tensor opaque_tensor(const Ref<Object>& object);

/// Set by a language binding that buffers its own output, so that printing keeps its order.
extern void (*flush_host_output)();

}  // namespace eddyflow::ops
