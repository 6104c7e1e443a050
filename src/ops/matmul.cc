#include "ops/record.h"

namespace eddyflow {
namespace ops {
namespace {

/// `left` and `right` are the attributes that ask for a transpose. Without a `rank`, any will do.
struct Form {
  const char* name;
  const char* left;
  const char* right;
  std::optional<int> rank;
};
constexpr Form kPlainForm{"MatMul", "transpose_a", "transpose_b", 2};
constexpr Form kBatchForm{"BatchMatMulV2", "adj_x", "adj_y", std::nullopt};

Tensor as_matrix(const Tensor& x) {
  const Tensor sizes = shape(x, int64);
  return reshape(x, stack({call_op("Prod", {slice(sizes, 0, 0, -1)}), sizes[-1]}));
}

void product_gradient(Backprop& b, const Form& form) {
  const bool flip_a = b.attr<bool>(form.left);
  const bool flip_b = b.attr<bool>(form.right);
  const Tensor g = b.upstream();
  const auto product = [&](int of, const Tensor& x, const Tensor& y, bool flip_x, bool flip_y) {
    // One matrix on the right met all the rows on the left, so one product sums over them.
    if (!form.rank && of == 1 && !flip_a && b.input(1).shape().rank() == 2)
      return eddyflow::matmul(as_matrix(x), as_matrix(y), flip_x, flip_y);
    const Tensor full = call_op(form.name, {x, y}, {{form.left, flip_x}, {form.right, flip_y}});
    return form.rank ? full : unbroadcast(full, b.input(of), full);
  };
  b.give(0,
         [&] { return flip_a ? product(0, b.input(1), g, flip_b, true) : product(0, g, b.input(1), false, !flip_b); });
  b.give(1,
         [&] { return flip_b ? product(1, g, b.input(0), true, flip_a) : product(1, b.input(0), g, !flip_a, false); });
  if (b.input_count() > 2) b.set(2, g);
}

Record add_matmul(const char* name, const Form& form) {
  return op(name)
      .input("a")
      .input("b")
      .attr(form.left, false)
      .attr(form.right, false)
      .types(kNumeric)
      .lower([form](Lowering& l) {
        const auto operand = [&](int i) { return form.rank ? l.ranked(i, *form.rank) : l.in(i); };
        const Expr a = operand(0);
        const Expr b = operand(1);
        l.out(
            matmul(a, b, l.attr<bool>(form.left), l.attr<bool>(form.right), l.input_count() > 2 ? operand(2) : Expr()));
      })
      .gradient([form](Backprop& b) { product_gradient(b, form); });
}

const Family kFamily([] {
  add_matmul(kPlainForm.name, kPlainForm);
  add_matmul(kBatchForm.name, kBatchForm);
  // A product added to a running sum, as one chain of FMAs that goes on from it.
  add_matmul("MatMulAdd", kPlainForm).input("sums");
});

}  // namespace
}  // namespace ops

Tensor matmul(const Operand& a, const Operand& b, bool transpose_a, bool transpose_b) {
  const auto is_batch = [](const Operand& x) { return x.tensor() != nullptr && x.tensor()->shape().rank() > 2; };
  if (is_batch(a) || is_batch(b))
    return call_op("BatchMatMulV2", {a, b}, {{"adj_x", transpose_a}, {"adj_y", transpose_b}});
  return call_op("MatMul", {a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
}

}  // namespace eddyflow
