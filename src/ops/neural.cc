// Small parts of neural networks that work along the last axis, and the cross entropies.

#include "ops/record.h"

namespace eddyflow {
namespace ops {
namespace {

Expr reduce_last(Fn fn, Expr x) { return reduce(fn, x, uint64_t{1} << lower::normalize_axis(-1, x.rank())); }

/// With the largest at 0, no exponential overflows.
Expr shifted(Expr logits) { return logits - reduce_last(Fn::kMax, logits); }

Tensor sum_last(const Tensor& x) { return reduce_sum(x, Axes{-1}, /*keepdims=*/true); }

Tensor through_softmax(const Tensor& softmax, const Tensor& upstream) {
  return multiply_no_nan(softmax, upstream - sum_last(multiply_no_nan(softmax, upstream)));
}

/// Gives each row's loss, and that loss's gradient. As in TensorFlow, the second takes the labels to add up to 1.
void lower_cross_entropy(Lowering& l, Expr logits, Expr labels, absl::FunctionRef<Expr(Expr surprise)> weigh) {
  const Expr x = shifted(logits);
  const Expr powers = map(Fn::kExp, x);
  const Expr total = reduce_last(Fn::kAdd, powers);
  const Expr losses = reduce_last(Fn::kAdd, weigh(map(Fn::kLog, total) - x));
  l.outputs = {remove_axis(losses, x.rank() - 1), powers / total - labels};
}

void lower_dense_cross_entropy(Lowering& l) {
  const Exprs dims = ir::broadcast_shapes(l.in(0).dims(), l.in(1).dims());
  const Expr labels = broadcast_unchecked(l.in(1), dims);
  lower_cross_entropy(l, broadcast_unchecked(l.in(0), dims), labels, [&](Expr surprise) { return labels * surprise; });
}

void lower_sparse_cross_entropy(Lowering& l) {
  const Expr logits = l.in(0);
  const int last = lower::normalize_axis(-1, logits.rank());
  Exprs rows = logits.dims();
  const Expr classes = rows.back();
  rows.pop_back();
  const char* const message = "`labels` of shape {} must have the shape of `logits`, {}, without its last axis";
  Expr labels = l.in(1);
  require(l.builder.truth(labels.rank() == last), message, {labels.dims(), logits.dims()});
  for (int axis = 0; axis < last; ++axis)
    require(eq(labels.dim(axis), rows[axis]), message, {labels.dims(), logits.dims()});
  labels = with_shape(labels, rows);
  const Expr least = cast(reduce_all(Fn::kMin, labels), int64);
  const Expr greatest = cast(reduce_all(Fn::kMax, labels), int64);
  require_at_run_time((least >= 0) & (greatest < classes),
                      "Received a label value of {} which is outside the valid range of [0, {})",
                      {select(least < 0, least, greatest), classes});
  const Expr chosen = eq(insert_axis(labels, last), iota(classes, labels.dtype()));
  lower_cross_entropy(l, logits, cast(chosen, logits.dtype()),
                      [&](Expr surprise) { return select(chosen, surprise, literal(logits, 0)); });
}

void cross_entropy_gradient(Backprop& b) {
  const auto logits = [&] { return call_op("BroadcastTo", {b.input(0), shape(b.output(1), int64)}); };
  autodiff::Gradient of_logits;
  autodiff::Gradient of_labels;
  if (b.has_upstream(0)) {
    const Tensor upstream = expand_dims(b.upstream(0), -1);
    if (b.wants(0)) of_logits.add(multiply_no_nan(b.output(1), upstream));
    if (b.wants(1)) of_labels.add(multiply_no_nan(-log_softmax(logits()), upstream));
  }
  if (b.has_upstream(1)) {
    if (b.wants(0)) of_logits.add(through_softmax(softmax(logits()), b.upstream(1)));
    if (b.wants(1)) of_labels.add(-b.upstream(1));
  }
  const auto whole = [&](autodiff::Gradient& sum, int input) {
    return unbroadcast(std::move(sum).dense(b.output(1)), b.input(input), b.output(1));
  };
  b.give(0, [&] { return whole(of_logits, 0); });
  b.give(1, [&] { return whole(of_labels, 1); });
}

Record cross_entropy(const char* name, Role labels) {
  return op(name)
      .input("features")
      .input("labels", labels)
      .types(kFloating)
      .outputs([](const Node& node) { return graph::DTypes(2, node.input(0).dtype); })
      .gradient(cross_entropy_gradient);
}

const Family kFamily([] {
  cross_entropy("SoftmaxCrossEntropyWithLogits", Role::kSame).lower(lower_dense_cross_entropy);
  cross_entropy("SparseSoftmaxCrossEntropyWithLogits", Role::kIndex).lower(lower_sparse_cross_entropy);
  op("SigmoidCrossEntropyWithLogits")
      .input("logits")
      .input("labels")
      .types(kFloating)
      .lower([](Lowering& l) {
        const Expr x = l.in(0);
        l.out(max(x, 0) - x * l.in(1) + map(Fn::kLog1p, map(Fn::kExp, -map(Fn::kAbs, x))));
      })
      .gradient([](Backprop& b) {
        const auto chain = [&](int input, const Tensor& slope) {
          return unbroadcast(multiply_no_nan(slope, b.upstream()), b.input(input), b.output());
        };
        b.give(0, [&] { return chain(0, sigmoid(b.input(0)) - b.input(1)); });
        b.give(1, [&] { return chain(1, -b.input(0)); });
      });

  op("Softmax")
      .input("logits")
      .types(kFloating)
      .lower([](Lowering& l) {
        const Expr powers = map(Fn::kExp, shifted(l.in(0)));
        l.out(powers / reduce_last(Fn::kAdd, powers));
      })
      .gradient([](Backprop& b) { b.set(0, through_softmax(b.output(), b.upstream())); });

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
