// Small parts of neural networks that work along the last axis.

#include "ops/record.h"

namespace eddyflow {
namespace ops {
namespace {

Expr reduce_last(Fn fn, Expr x) { return reduce(fn, x, uint64_t{1} << lower::normalize_axis(-1, x.rank())); }

/// With the largest at 0, no exponential overflows.
Expr shifted(Expr logits) { return logits - reduce_last(Fn::kMax, logits); }

Tensor sum_last(const Tensor& x) { return reduce_sum(x, Axes{-1}, /*keepdims=*/true); }

const Family kFamily([] {
  op("Softmax")
      .input("logits")
      .types(kFloating)
      .lower([](Lowering& l) {
        const Expr powers = map(Fn::kExp, shifted(l.in(0)));
        l.out(powers / reduce_last(Fn::kAdd, powers));
      })
      .gradient([](Backprop& b) {
        b.set(0, multiply_no_nan(b.output(), b.upstream() - sum_last(multiply_no_nan(b.output(), b.upstream()))));
      });

  op("LogSoftmax")
      .input("logits")
      .types(kFloating)
      .lower([](Lowering& l) {
        const Expr x = shifted(l.in(0));
        l.out(x - map(Fn::kLog, reduce_last(Fn::kAdd, map(Fn::kExp, x))));
      })
      .gradient([](Backprop& b) { b.set(0, b.upstream() - multiply_no_nan(exp(b.output()), sum_last(b.upstream()))); });

  op("BiasAdd")
      .input("value")
      .input("bias")
      .types(kNumeric)
      .lower([](Lowering& l) {
        const Expr x = l.in(0);
        l.out(x + with_shape(l.ranked(1, 1), {x.dim(lower::normalize_axis(-1, x.rank()))}));
      })
      .gradient([](Backprop& b) {
        b.set(0, b.upstream());
        b.give(1, [&] { return unbroadcast(b.upstream(), b.input(1), b.output()); });
      });
});

}  // namespace
}  // namespace ops

Tensor softmax(const Operand& logits) { return call_op("Softmax", {logits}); }
Tensor log_softmax(const Operand& logits) { return call_op("LogSoftmax", {logits}); }

}  // namespace eddyflow
