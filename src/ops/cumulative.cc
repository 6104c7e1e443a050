// Running sums. Each is added up strictly in order.

#include "kernels/threads.h"
#include "ops/record.h"

namespace eddyflow::ops {
namespace {

/// Threads share the sums that lie side by side in strips of this many.
constexpr int64_t kStrip = 512;

struct Direction {
  bool exclusive;
  bool reverse;
};

/// Integers wrap round.
template <class T>
T plus(T a, T b) {
  if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return static_cast<T>(static_cast<std::make_unsigned_t<T>>(a) + b);
  } else {
    return a + b;
  }
}

/// Does `width` neighbouring sums of `length` terms, which lie `step` apart.
template <class T>
void sum_strip(const T* from, T* to, int64_t length, int64_t step, int64_t width, bool exclusive) {
  const int64_t lag = exclusive ? step : 0;
  for (int64_t j = 0; j < width; ++j) to[j] = exclusive ? T{0} : from[j];
  if (width == 1) {
    T sum = *to;
    for (int64_t i = 1; i < length; ++i) to[i * step] = sum = plus(sum, from[i * step - lag]);
    return;
  }
  for (int64_t i = 1; i < length; ++i) {
    for (int64_t j = 0; j < width; ++j) to[i * step + j] = plus(to[(i - 1) * step + j], from[i * step - lag + j]);
  }
}

/// Along the middle one of three axes.
template <class T>
void sum_along(const ArrayView& x, Direction direction, const ArrayView& out) {
  const int64_t length = x.dims[1];
  const int64_t inner = x.dims[2];
  const int64_t strips = kernels::ceil_div(inner, kStrip);
  const T* const from = x.elements<T>().data();
  T* const to = out.elements<T>().data();
  kernels::parallel_for(x.dims[0] * strips, x.size(), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = inner * (task % strips) / strips;
      const int64_t start = (task / strips * length + (direction.reverse ? length - 1 : 0)) * inner + first;
      sum_strip(from + start, to + start, length, direction.reverse ? -inner : inner,
                inner * (task % strips + 1) / strips - first, direction.exclusive);
    }
  });
}

void lower_cumsum(Lowering& l) {
  const Exprs dims = l.in(0).dims();
  const int axis = l.axis(1, l.in(0).rank());
  const Expr x = reshape(l.in(0), {product(l.builder, std::span(dims).first(axis)), dims[axis],
                                   product(l.builder, std::span(dims).subspan(axis + 1))});
  const Direction direction{l.attr<bool>("exclusive"), l.attr<bool>("reverse")};
  const Expr sums = l.builder.call("cumsum", Effect::kNone, {x}, {x.type()}, [direction](Call& call) {
    const ArrayView out = call.allocate(0);
    if (out.size() > 0) visit_dtype(out.dtype, [&]<class T>(T) { sum_along<T>(call.view(0), direction, out); });
  })[0];
  l.out(reshape(sums, dims));
}

const Family kFamily([] {
  op("Cumsum")
      .input("x")
      .input("axis", Role::kIndex)
      .attr("exclusive", false)
      .attr("reverse", false)
      .types(kNumeric)
      .lower(lower_cumsum)
      .gradient([](Backprop& b) {
        b.set(0, call_op("Cumsum", {b.upstream(), b.input(1)},
                         {{"exclusive", b.attr<bool>("exclusive")}, {"reverse", !b.attr<bool>("reverse")}}));
      });
});

}  // namespace
}  // namespace eddyflow::ops
