#pragma once

// Elementwise arithmetic and checks. Operands broadcast as in NumPy, and scalar constants fold.

#include "ir/builder.h"

namespace eddyflow::ir {

Expr map(Fn fn, Expr x);
Expr map(Fn fn, Expr a, Expr b);
Expr select(Expr condition, Expr a, Expr b);
Expr cast(Expr x, DType dtype);
/// Casts an int64 size to int32 or int64, and checks that it fits.
Expr narrow_size(Expr size, DType dtype);
/// A scalar of `like`'s dtype.
inline Expr literal(Expr like, double value) { return like.builder().literal(like.dtype(), value); }

#define EDDYFLOW_BINARY(name, fn, first, second)                          \
  inline Expr name(Expr a, Expr b) { return map(Fn::fn, first, second); } \
  inline Expr name(Expr a, double b) { return name(a, literal(a, b)); }   \
  inline Expr name(double a, Expr b) { return name(literal(b, a), b); }
EDDYFLOW_BINARY(operator+, kAdd, a, b)
EDDYFLOW_BINARY(operator-, kSub, a, b)
EDDYFLOW_BINARY(operator*, kMul, a, b)
EDDYFLOW_BINARY(operator/, kDiv, a, b)
EDDYFLOW_BINARY(operator<, kLt, a, b)
EDDYFLOW_BINARY(operator<=, kLe, a, b)
EDDYFLOW_BINARY(operator>, kLt, b, a)
EDDYFLOW_BINARY(operator>=, kLe, b, a)
EDDYFLOW_BINARY(eq, kEq, a, b)
EDDYFLOW_BINARY(ne, kNe, a, b)
EDDYFLOW_BINARY(max, kMax, a, b)
EDDYFLOW_BINARY(min, kMin, a, b)
#undef EDDYFLOW_BINARY
inline Expr operator&(Expr a, Expr b) { return map(Fn::kAnd, a, b); }
inline Expr operator|(Expr a, Expr b) { return map(Fn::kOr, a, b); }
inline Expr operator~(Expr x) { return map(Fn::kNot, x); }
inline Expr operator-(Expr x) { return map(Fn::kNeg, x); }

/// The product of some sizes.
Expr product(Builder& builder, std::span<const Expr> sizes);
inline Expr size_of(Expr x) { return product(x.builder(), x.dims()); }
/// For a size `a` and a positive `b`.
inline Expr ceil_div(Expr a, Expr b) { return (a + (b - 1)) / b; }

/// What a message shows in place of one `{}`: an integer scalar, a shape, or fixed text.
struct Detail {
  Detail(Expr scalar) : text("{}"), values{scalar} {}
  Detail(const Exprs& shape);
  Detail(int64_t number) : text(std::to_string(number)) {}
  std::string text;
  Exprs values;
};

/// Requires a fact about shapes. If it is false for every run, this throws now.
void require(Expr condition, std::string_view message, std::initializer_list<Detail> details = {});
/// Requires a fact about elements, which is only ever an error at run time.
void require_at_run_time(Expr condition, std::string_view message, std::initializer_list<Detail> details = {},
                         ErrorCode code = ErrorCode::kInvalidArgument);
/// Requires two sizes to be equal, and returns the better known of them.
Expr require_equal(Expr a, Expr b, std::string_view message, std::initializer_list<Detail> details = {});
/// Requires sizes that came from the user to be a shape that a tensor could have.
void require_shape(const Exprs& dims);

}  // namespace eddyflow::ir
