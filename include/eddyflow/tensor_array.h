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
  /// Replaces the elements with the rows of `value`.
  [[nodiscard]] TensorArray unstack(const Operand& value) const;
  /// Writes each row of `value` at its index.
  [[nodiscard]] TensorArray scatter(const Operand& indices, const Operand& value) const;
  /// Replaces the elements with runs of rows of these lengths.
  [[nodiscard]] TensorArray split(const Operand& value, const Operand& lengths) const;

  Tensor read(const Operand& index) const;
  Tensor gather(const Operand& indices) const;
  Tensor stack(SourceLocation where = SourceLocation::current()) const;
  Tensor concat(SourceLocation where = SourceLocation::current()) const;
  Tensor size(SourceLocation where = SourceLocation::current()) const;
  Shape element_shape() const;

  /// The tensor that carries the array through a loop or a branch, and the array that it then is.
  const Tensor& flow() const { return flow_; }
  TensorArray with_flow(Tensor flow) const;

 private:
  TensorArray changed(const char* op, std::vector<Operand> operands) const;

  DType dtype_;
  bool infer_shape_;
  Tensor flow_;
};

template <>
struct Carried<TensorArray> {
  using Type = TensorArray;
  static Tensor to_tensor(const TensorArray& array, SourceLocation /*where*/) { return array.flow(); }
  static TensorArray from_tensor(const TensorArray& like, Tensor flow) { return like.with_flow(std::move(flow)); }
};

}  // namespace eddyflow
