// Writers of the ops that Eddyflow's gradients are made of, and of those that take more than TensorFlow's do.

#include "models/writing.h"
#include "ops/record.h"

namespace eddyflow::models {
namespace {

Value size(const Writing& w, const Value& x) { return w("Size", {x}); }
Value rank(const Writing& w, const Value& x) { return w("Rank", {x}); }
Value flat(const Writing& w, const Value& x) { return w("Reshape", {x, w.sheet.integers({-1})}); }
Value from_front(const Writing& w, const Value& axis, const Value& x) {
  return w("FloorMod", {w.sheet.cast(axis, int32), rank(w, x)});
}

Value all_axes(const Writing& w) {
  const Shape shape = w.node.inputs[0].shape();
  std::vector<int64_t> axes(shape.rank());
  for (int64_t i = 0; int64_t& axis : axes) axis = i++;
  return shape.has_rank() ? w.sheet.integers(axes) : w.range(rank(w, w[0]));
}

/// Adds `term` to those elements of the first input that `take` would move to the term's places.
Value add_back(const Writing& w, const Value& term, absl::FunctionRef<Value(const Value&)> take) {
  const Value positions = take(w("Reshape", {w.range(size(w, w[0])), w.shape(w[0])}));
  return w("Add", {w[0], w("Reshape", {w("UnsortedSegmentSum", {term, positions, size(w, w[0])}), w.shape(w[0])})});
}

Value gather_in_rows(const Writing& w, const Value& table) {
  const Value rows = w.sizes(table, 0, -1);
  const Value starts = w("Mul", {w.range(w("Prod", {rows, 0})), w.sizes(table, -1)});
  return w("GatherV2", {flat(w, table), w("Add", {w("Reshape", {starts, w.join({rows, w.vector({1})})}), w[1]}), 0});
}

Value boolean_mask(const Writing& w, const Value& x) {
  const Value axis = from_front(w, w[2], x);
  const Value merged =
      w.join({w.sizes(x, 0, axis), w.vector({size(w, w[1])}), w.sizes(x, w("Add", {axis, rank(w, w[1])}))});
  return w("GatherV2", {w("Reshape", {x, merged}), flat(w, w("Where", {flat(w, w[1])})), axis});
}

Value write_unreduce(Writing& w) {
  Value reduced = w[0];
  if (w.inputs.size() > 2 && !w.attr<bool>("keep_dims")) {
    const Value hits = w("OneHot", {flat(w, from_front(w, w[2], w[1])), rank(w, w[1]), 1, 0});
    reduced = w("Reshape", {reduced, w("Pow", {w.shape(w[1]), w("Sub", {1, w("Minimum", {w("Sum", {hits, 0}), 1})})})});
  }
  return w("BroadcastTo", {reduced, w.shape(w[1])});
}

Value write_transpose(Writing& w) {
  if (w.inputs.size() == 1) return w("Transpose", {w[0], w("ReverseV2", {all_axes(w), w.sheet.integers({0})})});
  const Array& known = w.node.input(1).value;
  std::vector<int64_t> order(known ? known.size() : 0);
  for (int64_t i = 0; i < std::ssize(order); ++i)
    order[i] = known.integer(i) + (known.integer(i) < 0 ? known.size() : 0);
  const Value permutation = known ? w.sheet.integers(order) : from_front(w, w[1], w[0]);
  return w("Transpose", {w[0], w.attr<bool>("inverse") ? w("InvertPermutation", {permutation}) : permutation});
}

Values write_top_k(Writing& w) {
  // Both turn the order round, and are their own inverse.
  const auto flipped = [&](const Value& x) {
    return w.attr<bool>("descending") ? x : is_floating(x.dtype) ? w("Neg", {x}) : w("Sub", {-1, x});
  };
  const Value k = w.inputs.size() > 1 ? w[1] : w("Sum", {w.sizes(w[0], -1), 0});
  const Values found = w.sheet.add("TopKV2", {flipped(w[0]), k});
  if (w.node.outputs.size() == 1) return {flipped(found[0])};
  return {flipped(found[0]), w.sheet.cast(found[1], w.node.output(1).dtype)};
}

/// TensorFlow's take matrices.
Values write_cross_entropy(Writing& w) {
  if (w.node.inputs[0].shape().rank() == 2) return w.like_node(w.node.op->name, w.terms());
  const Value rows = w.join({w.vector({-1}), w.sizes(w[0], -1)});
  const Value labels = is_integer(w[1].dtype) ? flat(w, w[1]) : w("Reshape", {w[1], rows});
  const Values results = w.like_node(w.node.op->name, {w("Reshape", {w[0], rows}), labels});
  return {w("Reshape", {results[0], w.sizes(w[0], 0, -1)}), w("Reshape", {results[1], w.shape(w[0])})};
}

Value write_case_index(Writing& w) {
  const auto count = static_cast<int64_t>(w.inputs.size());
  const Value holds = w.sheet.cast(w.vector(w.terms()), int64);
  const Value holding = w("Sum", {holds, 0});
  const Value is_right = w("LogicalAnd", {w("LessEqual", {holding, w.attr<bool>("exclusive") ? 1 : count}),
                                          w("GreaterEqual", {holding, w.attr<bool>("has_default") ? 0 : 1})});
  w.sheet.add("Assert",
              {is_right, w.sheet.constant(Array::of_strings({}, {"the wrong number of conditions hold"})), holding});
  w.sheet.controls.push_back(w.sheet.last().name());
  return w("Sub", {count, w("Max", {w("Mul", {holds, w("Range", {count, 0, -1})}), 0})});
}

Values write_partition_ids(Writing& w) {
  const auto parts = static_cast<int64_t>(w.inputs.size() - 1);
  const Value ids = w.sheet.cast(flat(w, w[0]), int64);
  Value owners = w("FloorMod", {ids, parts});
  Value rows = w("FloorDiv", {ids, parts});
  if (w.attr<bool>("in_runs")) {
    Terms lengths;
    for (const Value& part : std::span(w.inputs).subspan(1)) lengths.emplace_back(w("Sum", {w.sizes(part, 0, 1), 0}));
    const Value total = w.sheet.cast(w("AddN", lengths), int64);
    const Value run = w("FloorDiv", {total, parts});
    const Value longer = w("FloorMod", {total, parts});
    owners = w("Maximum", {w("FloorDiv", {ids, w("Add", {run, 1})}), w("FloorDiv", {w("Sub", {ids, longer}), run})});
    rows = w("Sub", {ids, w("Add", {w("Mul", {owners, run}), w("Minimum", {owners, longer})})});
  }
  const auto dealt = [&](const Value& x) {
    return w.sheet.add("DynamicPartition", {x, owners}, {{"num_partitions", parts}});
  };
  const Values positions = dealt(w.range(size(w, ids)));
  const Value order = parts == 1 ? positions[0] : w.join({positions.begin(), positions.end()});
  Values outputs = dealt(rows);
  outputs.insert(outputs.begin(), w("Reshape", {w.sheet.cast(w("InvertPermutation", {order}), int64), w.shape(w[0])}));
  return outputs;
}

const ops::Family kFamily([] {
  add_writers("Sum Mean Prod Max Min All Any", [](Writing& w) {
    return w.like_node(w.node.op->name, {w[0], w.inputs.size() > 1 ? w[1] : all_axes(w)});
  });
  add_writers("ConcatV2",
              [](Writing& w) { return w.inputs.size() == 2 ? Values{w[0]} : w.sheet.add("ConcatV2", w.terms()); });
  add_writer("Transpose", write_transpose);
  add_writers("TopKV2 Sort", write_top_k);
  add_writer("BooleanMask", [](Writing& w) { return boolean_mask(w, w[0]); });
  add_writer("GatherInRows", [](Writing& w) { return gather_in_rows(w, w[0]); });
  add_writer("CaseIndex", write_case_index);
  add_writers("PartitionIds", write_partition_ids);
  add_writers("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", write_cross_entropy);
  add_writer("SigmoidCrossEntropyWithLogits",
             [](Writing& w) { return w("Sub", {w("Softplus", {w[0]}), w("Mul", {w[0], w[1]})}); });
  add_writers("MaxPoolGrad MaxPoolGradGrad",
              [](Writing& w) { return w.like_node(w.node.op->name, {w[0], w.like_node("MaxPool", {w[0]})[0], w[1]}); });

  add_writer("SumTo", [](Writing& w) {
    const Value like = w.shape(w[1]);
    return w("Reshape", {w("Sum", {w[0], w("BroadcastGradientArgs", {like, w.shape(w[0])})}), like});
  });
  add_writer("Unreduce", write_unreduce);
  add_writer("MatMulAdd", [](Writing& w) { return w("Add", {w[2], w.like_node("MatMul", {w[0], w[1]})[0]}); });
  add_writer("SliceAdd", [](Writing& w) {
    const Value after = w("Sub", {w("Sub", {w.shape(w[0]), w.shape(w[3])}), w[1]});
    return w("Add", {w[0], w("Pad", {w[3], w("Pack", {w[1], after}, {{"axis", int64_t{1}}})})});
  });
  add_writer("StridedSliceAdd", [](Writing& w) {
    return w("Add", {w[0], w.like_node("StridedSliceGrad", {w.shape(w[0]), w[1], w[2], w[3], w[4]})[0]});
  });
  add_writer("GatherAdd", [](Writing& w) {
    if (const Array& axis = w.node.input(2).value; axis && axis.integer(0) == 0)
      return w("Add", {w[0], w("UnsortedSegmentSum", {w[3], w[1], w("Sum", {w.sizes(w[0], 0, 1), 0})})});
    return add_back(w, w[3], [&](const Value& x) { return w("GatherV2", {x, w[1], w[2]}); });
  });
  add_writer("AddInRows",
             [](Writing& w) { return add_back(w, w[2], [&](const Value& x) { return gather_in_rows(w, x); }); });
  add_writer("BooleanUnmask",
             [](Writing& w) { return add_back(w, w[3], [&](const Value& x) { return boolean_mask(w, x); }); });
  add_writer("Untile", [](Writing& w) {
    const Value tiled = std::exchange(w.inputs[0], w("ZerosLike", {w[1]}));
    return add_back(w, tiled, [&](const Value& x) { return w("Tile", {x, w[2]}); });
  });
  add_writers("SplitLike", [](Writing& w) {
    const Value axis = from_front(w, w.inputs.back(), w[0]);
    Terms sizes;
    for (size_t i = 1; i + 1 < w.inputs.size(); ++i) sizes.emplace_back(w("GatherV2", {w.shape(w[i]), axis, 0}));
    return w.like_node("SplitV", {w[0], w.vector(sizes), axis});
  });
  add_writers("FlattenRows", [](Writing& w) {
    return Values{w("Reshape", {w[0], w.join({w.vector({size(w, w[1])}), w.sizes(w[0], rank(w, w[1]))})}),
                  flat(w, w[1])};
  });
  add_writers("LeadingRows", [](Writing& w) {
    const Value rows = w.sheet.cast(w.range(w.attr<bool>("all") ? Term(w("Sum", {w.sizes(w[0], 0, 1), 0})) : 0), int64);
    return Values{w.attr<bool>("all") ? w[0] : w("GatherV2", {w[0], rows, 0}), rows};
  });
  add_writers("SumDuplicateRows", [](Writing& w) {
    const Values distinct = w.sheet.add("Unique", {w[1]}, {{"out_idx", int32}});
    return Values{w("UnsortedSegmentSum", {w[0], distinct[1], size(w, distinct[0])}), distinct[0]};
  });
});

}  // namespace
}  // namespace eddyflow::models
