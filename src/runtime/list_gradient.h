#pragma once

#include "runtime/elements.h"
#include "runtime/pieces.h"

namespace eddyflow {

/// The gradient of a TensorArray. It is zeros wherever it has no entry, so that each read of the
/// array costs its gradient one entry and not one pass.
class ListGradient final : public Object {
 public:
  /// `gradient` if nobody else holds it, or else a copy.
  static Ref<ListGradient> writable(Ref<Object> gradient);

  int64_t size() const { return entries_.count(); }
  /// Adds each piece of `value` to its entry.
  void add(const Cut& cut, const Array& value);
  void add(const ListGradient& other);
  void erase(int64_t index) { entries_.erase(index); }
  /// The tensor of this shape whose pieces are the entries.
  Array join(const Cut& cut, DType dtype, const Dims& dims) const;

  /// The usual cases of adding to one entry and of reading one, as a Shortcut needs them.
  template <class T>
  bool try_add(int64_t index, const Dims& dims, const std::byte* elements);
  bool try_read(int64_t index, const Dims& dims, std::byte* elements) const;

 private:
  Elements entries_;
};

/// Adds `value` to an element, which counts as zeros if it is absent.
void accumulate(Elements& elements, int64_t index, Array value);

}  // namespace eddyflow
