#include "ops/record.h"

namespace eddyflow {
namespace ops {
namespace {

/// `left` and `right` are the attributes that ask for a transpose. Without a `rank`, any will do.
void add_matmul(const char* name, const char* left, const char* right, std::optional<int> rank) {
  op(name)
      .input("a")
      .input("b")
      .attr(left, false)
      .attr(right, false)
      .types(kNumeric)
      .lower([=](Lowering& l) {
        const auto operand = [&](int i) { return rank ? l.ranked(i, *rank) : l.in(i); };
        const Expr a = operand(0);
        l.out(matmul(a, operand(1), l.attr<bool>(left), l.attr<bool>(right)));
      })
      .gradient([=](Backprop& b) {
        const bool flip_a = b.attr<bool>(left);
        const bool flip_b = b.attr<bool>(right);
        const Tensor g = b.upstream();
        const auto product = [&](int of, const Tensor& x, const Tensor& y, bool flip_x, bool flip_y) {
          const Tensor full = call_op(name, {x, y}, {{left, flip_x}, {right, flip_y}});
          return rank ? full : unbroadcast(full, b.input(of), full);
        };
        b.give(0, [&] {
          return flip_a ? product(0, b.input(1), g, flip_b, true) : product(0, g, b.input(1), false, !flip_b);
        });
        b.give(1, [&] {
          return flip_b ? product(1, g, b.input(0), true, flip_a) : product(1, b.input(0), g, !flip_a, false);
        });
      });
}

const Family kFamily([] {
  add_matmul("MatMul", "transpose_a", "transpose_b", 2);
  add_matmul("BatchMatMulV2", "adj_x", "adj_y", std::nullopt);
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
