// Finding the true elements of a mask, and keeping the slices that they stand for.

#include <numeric>

#include "ops/selection.h"

namespace eddyflow::ops {
namespace {

/// Sets result 0 to the coordinates of the true elements, in row-major order.
void list_true(Call& call) {
  const ArrayView mask = call.view(0);
  const std::span<const uint8_t> flags = mask.elements<uint8_t>();
  const int64_t rank = std::ssize(mask.dims);
  const int64_t count = std::reduce(flags.begin(), flags.end(), int64_t{0});
  Array found = Array::uninitialized(int64, {count, rank});
  int64_t* next = found.elements<int64_t>().data();
  const int64_t* const end = next + found.size();
  Dims place(rank);
  for (const uint8_t* row = flags.data(); next < end; row += mask.dims.back()) {
    int64_t* const first = next;
    // Every position is written, and only a true one is kept, so there is no branch to mispredict.
    for (int64_t i = 0, length = mask.dims.back(); i < length && next < end; next += row[i++] * rank)
      next[rank - 1] = i;
    for (int64_t axis = 0; axis < rank - 1; ++axis) {
      for (int64_t* each = first; each < next; each += rank) each[axis] = place[axis];
    }
    for (int64_t axis = rank - 2; axis >= 0 && ++place[axis] == mask.dims[axis]; --axis) place[axis] = 0;
  }
  call.set(0, std::move(found));
}

Expr true_positions(Expr mask) {
  ir::Builder& builder = mask.builder();
  return builder.call("list_true", Effect::kNone, {mask}, {builder.type_of(int64, {kUnknown, mask.rank()})},
                      list_true)[0];
}

/// The slices of `table` for which `mask`, which covers its axes from `axis` on, is true.
struct Masked {
  /// With the masked axes as one.
  Expr table;
  Expr positions;
  int axis;

  explicit Masked(const Lowering& l) : table(l.in(0)), axis(l.axis(2, table.rank())) {
    const Expr mask = l.in(1);
    Exprs dims = table.dims();
    const char* const message = "a mask of shape {} does not fit shape {} from axis {} on";
    require(l.builder.truth(mask.rank() > 0 && axis + mask.rank() <= table.rank()), message, {mask.dims(), dims, axis});
    for (int i = 0; i < mask.rank(); ++i) require(eq(mask.dim(i), dims[axis + i]), message, {mask.dims(), dims, axis});
    dims[axis] = product(l.builder, std::span(dims).subspan(axis, mask.rank()));
    dims.erase(dims.begin() + axis + 1, dims.begin() + axis + mask.rank());
    table = reshape(table, dims);
    positions = remove_axis(true_positions(l.flat(1)), 1);
  }

  Selection slices() const { return Selection::along(table, positions, axis); }
};

const Family kFamily([] {
  op("Where").input("input").output(int64).lower([](Lowering& l) {
    const Expr x = l.in(0);
    l.out(true_positions(x.dtype() == boolean ? x : ne(x, 0)));
  });

  op("BooleanMask")
      .input("tensor")
      .input("mask", Role::kBool)
      .input("axis", Role::kIndex)
      .lower([](Lowering& l) { l.out(Masked(l).slices().gather()); })
      .gradient([](Backprop& b) {
        b.set(0, call_op("BooleanUnmask", {zeros_like(b.input(0)), b.input(1), b.input(2), b.upstream()}));
      })
      .moves_strings();
  // Adds slices to the places that BooleanMask would take them from.
  op("BooleanUnmask")
      .input("base")
      .input("mask", Role::kBool)
      .input("axis", Role::kIndex)
      .input("term")
      .lower([](Lowering& l) { l.out(reshape(Masked(l).slices().scatter(l.in(3), Fn::kAdd), l.in(0).dims())); })
      .gradient([](Backprop& b) {
        b.set(0, b.upstream());
        b.give(3, [&] { return call_op("BooleanMask", {b.upstream(), b.input(1), b.input(2)}); });
      });
});

}  // namespace
}  // namespace eddyflow::ops
