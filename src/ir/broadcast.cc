#include "ir/broadcast.h"

#include "ir/arithmetic.h"
#include "ir/layout.h"

namespace eddyflow::ir {

Exprs broadcast_shapes(const Exprs& a, const Exprs& b) {
  Exprs dims = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Expr x = a[a.size() - back];
    const Expr y = b[b.size() - back];
    Expr& dim = dims[dims.size() - back];
    if (x.is(y) || x.known() == 1 || y.known() == 1) {
      dim = x.known() == 1 ? y : x;
      continue;
    }
    require(eq(x, y) | eq(x, 1) | eq(y, 1), "incompatible shapes {} and {}", {a, b});
    dim = y.known() ? y : select(eq(x, 1), y, x);
  }
  return dims;
}

Expr broadcast_unchecked(Expr x, const Exprs& dims) {
  if (x.type().dims == values_of(dims)) return x;
  Builder& builder = x.builder();
  Window window{Exprs(x.rank(), builder.index(0)), {}};
  int source = x.rank() - static_cast<int>(dims.size());
  for (const Expr& dim : dims) {
    // A dimension that is not known may turn out to be 1.
    const bool moves = source >= 0 && x.dim(source).known() != 1;
    const Expr step = !moves || x.dim(source).is(dim) ? builder.index(1) : cast(eq(x.dim(source), dim), int64);
    window.axes.push_back({dim, moves ? source : Window::kNowhere, step});
    ++source;
  }
  return view(x, window);
}

Expr broadcast(Expr x, const Exprs& dims) {
  const int extra = static_cast<int>(dims.size()) - x.rank();
  Expr fits = x.builder().truth(extra >= 0);
  for (int axis = 0; extra >= 0 && axis < x.rank(); ++axis)
    fits = fits & (eq(x.dim(axis), dims[extra + axis]) | eq(x.dim(axis), 1));
  require(fits, "cannot broadcast shape {} to {}", {x.dims(), dims});
  return broadcast_unchecked(x, dims);
}

Expr zeros(Builder& builder, DType dtype, const Exprs& dims) {
  return broadcast_unchecked(builder.literal(dtype, 0), dims);
}

Expr with_shape(Expr x, const Exprs& dims) {
  constexpr std::string_view kMessage = "expected shape {}, but got {}";
  require(x.builder().truth(x.rank() == std::ssize(dims)), kMessage, {dims, x.dims()});
  for (int axis = 0; axis < x.rank(); ++axis) require(eq(x.dim(axis), dims[axis]), kMessage, {dims, x.dims()});
  return reshape(x, dims);
}

}  // namespace eddyflow::ir
