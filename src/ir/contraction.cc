#include "ir/contraction.h"

#include "ir/arithmetic.h"
#include "ir/broadcast.h"
#include "ir/control.h"
#include "ir/layout.h"

namespace eddyflow::ir {
namespace {

constexpr int kMinSplitDepth = 128;
constexpr int kMaxSplitRows = 32;
constexpr int kMinPartLength = 16;
constexpr int kMaxParts = 64;

Expr count_chunks(Expr x, int axis) { return max(ceil_div(x.dim(axis), x.builder().index(kReductionChunk)), 1); }

Expr reduce_chunks(Fn fn, Expr x, int axis, Expr chunks, Op op = Op::kReduce) {
  Type type = x.type();
  type.dims[axis] = chunks.value();
  if (op == Op::kLocate) type.dtype = int32;
  return x.builder().pure({.op = op, .fn = fn, .axis = axis, .operands = {x.value()}}, std::move(type));
}

/// Reduces chunks, then chunks of those, and so on: a tree, which keeps long sums accurate. One
/// more level over a single chunk at most turns -0 into 0, so unknown lengths may take spare levels.
Expr reduce_axis(Fn fn, Expr x, int axis) {
  Builder& builder = x.builder();
  const Expr one = builder.index(1);
  const auto level = [&](Expr y) { return reduce_chunks(fn, y, axis, count_chunks(y, axis)); };
  if (x.dim(axis).known()) {
    x = level(x);
    if (x.dim(axis).is(one)) return x;
    while (!x.dim(axis).is(one)) x = level(x);
    return fn == Fn::kAdd ? x + 0 : x;
  }
  static_assert(Buffer::kMaxBytes <=
                kReductionChunk * kReductionChunk * kReductionChunk * kReductionChunk * kReductionChunk);
  x = level(x);
  Exprs dims = x.dims();
  dims[axis] = one;
  return choose(
      eq(x.dim(axis), one), [&] { return reshape(x, dims); },
      [&] { return reduce_chunks(fn, level(level(level(x))), axis, one); }, /*rare_else=*/true);
}

/// A matrix of few rows times a long vector. Its few chains would each wait for their own FMAs, so they are cut up.
Expr split_product(Expr a, Expr b, bool transposed) {
  Builder& builder = a.builder();
  const Expr zero = builder.index(0);
  const Expr one = builder.index(1);
  const Expr depth = a.dim(2);
  if (!transposed) return reduce_axis(Fn::kAdd, a * swap_last_axes(b), 2);
  const Expr length = max(ceil_div(depth, builder.index(kMaxParts)), kMinPartLength);
  const Expr parts = depth / length;
  const Expr vectors =
      view(b, {{zero, zero, zero}, {{parts, 1, length}, {one, Window::kNowhere, one}, {length, 1, one}}});
  const Expr matrices = view(a, {{zero, zero, zero}, {{parts, 2, length}, {length, 2, one}, {a.dim(1), 1, one}}});
  const Expr sums = reduce_chunks(Fn::kAdd, chained_product(vectors, matrices, {}), 0, one);
  const auto rest = [&](Expr x) { return swap_last_axes(slice(x, 1, parts * length, depth - parts * length)); };
  return chained_product(rest(b), swap_last_axes(rest(swap_last_axes(a))), sums);
}

/// With `transposed`, neighbours in memory belong to different rows of `a`.
Expr batched_product(Expr a, Expr b, bool transposed, Expr sums) {
  const Expr splits = a.builder().truth(is_floating(a.dtype())) & eq(b.dim(2), 1) & (a.dim(2) >= kMinSplitDepth) &
                      (transposed ? eq(a.dim(0), 1) & (a.dim(1) <= kMaxSplitRows) : a.dim(1) <= kMaxSplitRows);
  const auto split = [&] {
    const Expr column = slice(b, 2, a.builder().index(0), a.builder().index(1));
    const Expr product = reshape(split_product(a, column, transposed), {a.dim(0), a.dim(1), b.dim(2)});
    return sums ? reshape(sums, product.dims()) + product : product;
  };
  return choose(~splits, [&] { return chained_product(a, b, sums); }, split, /*rare_else=*/true);
}

}  // namespace

Expr reduce(Fn fn, Expr x, uint64_t axes) {
  Builder& builder = x.builder();
  // Neighbouring axes are reduced as one, from the last group to the first.
  for (int end = x.rank(); end > 0; --end) {
    if ((axes >> (end - 1) & 1) == 0) continue;
    int begin = end - 1;
    while (begin > 0 && (axes >> (begin - 1) & 1) != 0) --begin;
    Exprs kept = x.dims();
    Exprs merged = kept;
    merged[begin] = product(builder, std::span(kept).subspan(begin, end - begin));
    merged.erase(merged.begin() + begin + 1, merged.begin() + end);
    std::fill(kept.begin() + begin, kept.begin() + end, builder.index(1));
    x = reshape(reduce_axis(fn, reshape(x, merged), begin), kept);
    end = begin + 1;
  }
  return x;
}

Expr reduce_all(Fn fn, Expr x) { return reshape(reduce(fn, x, ~uint64_t{0}), {}); }

Expr locate(Fn fn, Expr x, int axis) {
  Builder& builder = x.builder();
  const Expr chunks = count_chunks(x, axis);
  const Expr within = reduce_chunks(fn, x, axis, chunks, Op::kLocate);
  Exprs dims = x.dims();
  dims[axis] = builder.index(1);
  const auto among_chunks = [&] {
    const Expr numbers =
        is_floating(x.dtype()) ? select(eq(x, x), x, builder.scalar(x.dtype(), identity_of(fn, x.dtype()))) : x;
    const Expr best = reduce_chunks(fn, numbers, axis, chunks);
    Exprs along(x.rank(), builder.index(1));
    along[axis] = chunks;
    const Expr positions = within + reshape(iota(chunks, int32), along) * kReductionChunk;
    const Expr none = literal(positions, std::numeric_limits<int32_t>::max());
    return reduce_axis(Fn::kMin, select(eq(best, reduce_axis(fn, best, axis)), positions, none), axis);
  };
  return choose(eq(chunks, 1), [&] { return reshape(within, dims); }, among_chunks, /*rare_else=*/true);
}

Expr sum_to(Expr x, const Exprs& dims) {
  const int extra = x.rank() - static_cast<int>(dims.size());
  require(x.builder().truth(extra >= 0), "cannot sum shape {} to {}", {x.dims(), dims});
  bool summed = extra > 0;
  if (summed) {
    const Exprs rest = x.dims();
    x = reshape(reduce(Fn::kAdd, x, (uint64_t{1} << extra) - 1), Exprs(rest.begin() + extra, rest.end()));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr stretched = ne(x.dim(axis), dims[axis]) & eq(dims[axis], 1);
    const bool surely = dims[axis].known() == 1 && x.dim(axis).known() != 1;
    summed |= surely;
    x = choose(
        surely ? x.builder().truth(true) : stretched, [&] { return reduce_axis(Fn::kAdd, x, axis); },
        [&] { return x; });
  }
  // Summing a single element turns -0 into 0. Adding 0 does too, so it cannot show which was done.
  return with_shape(summed ? x : x + 0, dims);
}

Expr chained_product(Expr a, Expr b, Expr sums) {
  const Exprs dims{a.dim(0), a.dim(1), b.dim(2)};
  if (!is_floating(a.dtype())) {
    const Expr product = remove_axis(reduce(Fn::kAdd, insert_axis(a, 3) * insert_axis(b, 1), 1 << 2), 2);
    return sums ? reshape(sums, dims) + product : product;
  }
  Values operands{a.value(), b.value()};
  if (sums) operands.push_back(reshape(sums, dims).value());
  return a.builder().pure({.op = Op::kProduct, .operands = std::move(operands)},
                          {.dtype = a.dtype(), .dims = values_of(dims)});
}

Expr matmul(Expr a, Expr b, bool transpose_a, bool transpose_b, Expr sums) {
  Builder& builder = a.builder();
  const Exprs a_dims = a.dims();
  const Exprs b_dims = b.dims();
  require(builder.truth(a.rank() >= 2 && b.rank() >= 2), "expected matrices, but got shapes {} and {}",
          {a_dims, b_dims});
  const Expr rows = a_dims[a.rank() - (transpose_a ? 1 : 2)];
  const Expr depth = a_dims[a.rank() - (transpose_a ? 2 : 1)];
  const Expr columns = b_dims[b.rank() - (transpose_b ? 2 : 1)];
  const Expr b_depth = b_dims[b.rank() - (transpose_b ? 1 : 2)];
  require(eq(depth, b_depth), "cannot multiply shapes {} and {}: the inner dimensions are {} and {}",
          {a_dims, b_dims, depth, b_depth});

  Exprs dims = broadcast_shapes({a_dims.begin(), a_dims.end() - 2}, {b_dims.begin(), b_dims.end() - 2});
  const Expr batch = product(builder, dims);
  const auto as_batch = [&](Expr x, bool transposed) {
    const Expr height = x.dim(x.rank() - 2);
    const Expr width = x.dim(x.rank() - 1);
    Exprs full = dims;
    full.insert(full.end(), {height, width});
    x = x.rank() == 2 ? broadcast_unchecked(x, {batch, height, width})
                      : reshape(broadcast_unchecked(x, full), {batch, height, width});
    return transposed ? swap_last_axes(x) : x;
  };
  Exprs whole = dims;
  whole.insert(whole.end(), {rows, columns});
  if (sums) sums = with_shape(sums, whole);
  // One matrix on the right takes all the rows on the left at once.
  const Expr result = b.rank() == 2 && !transpose_a
                          ? batched_product(reshape(a, {builder.index(1), batch * rows, depth}),
                                            insert_axis(transpose_b ? swap_last_axes(b) : b, 0), false, sums)
                          : batched_product(as_batch(a, transpose_a), as_batch(b, transpose_b), transpose_a, sums);
  return reshape(result, whole);
}

}  // namespace eddyflow::ir
