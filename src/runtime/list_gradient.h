#pragma once

#include <absl/container/flat_hash_map.h>

#include "tensor/array.h"

namespace eddyflow {

/// The gradient of a TensorArray. It is sparse, with zeros wherever it has no entry, so that each
/// read of the array costs its gradient one entry and not one pass.
class ListGradient final : public Object {
 public:
  /// `gradient` if nobody else holds it, or else a copy.
  static Ref<ListGradient> writable(Ref<Object> gradient);

  void add(int64_t index, Array value);
  void add(const ListGradient& other);
  void erase(int64_t index) { entries_.erase(index); }
  /// Null if the entry is zeros.
  const Array* find(int64_t index) const;
  size_t size() const { return entries_.size(); }

 private:
  absl::flat_hash_map<int64_t, Array> entries_;
};

}  // namespace eddyflow
