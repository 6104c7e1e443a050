#pragma once

#include <eddyflow/control_flow.h>

namespace eddyflow {

struct TensorArrayOptions {
  /// Whether a write past the end makes the array longer.
  bool dynamic_size = false;
  /// Whether the first write fixes the shape of every element.
  bool infer_shape = true;
  Shape element_shape = Shape::unknown_rank();
};

/// A list of tensors for a loop to fill. A write gives the array to use from then on.
class TensorArray {
 public:
  TensorArray(DType dtype, const Operand& size, const TensorArrayOptions& options = {});

  [[nodiscard]] TensorArray write(const Operand& index, const Operand& value) const;
  /// Writes the rows of `value` from index 0.
  [[nodiscard]] TensorArray unstack(const Operand& value) const;
  Tensor read(const Operand& index) const;
  Tensor stack(SourceLocation where = SourceLocation::current()) const;
  Tensor size(SourceLocation where = SourceLocation::current()) const;

 private:
  friend struct Carried<TensorArray>;
  TensorArray with_flow(Tensor flow) const;

  DType dtype_;
  bool infer_shape_;
  Tensor flow_;
};

template <>
struct Carried<TensorArray> {
  using Type = TensorArray;
  static Tensor to_tensor(const TensorArray& array, SourceLocation /*where*/) { return array.flow_; }
  static TensorArray from_tensor(const TensorArray& like, Tensor flow) { return like.with_flow(std::move(flow)); }
};

}  // namespace eddyflow
