#include "ir/arithmetic.h"

#include <absl/strings/str_split.h>

#include "ir/broadcast.h"
#include "tensor/float_mode.h"

namespace eddyflow::ir {
namespace {

const Instr* defined_by(Expr x, Fn fn) {
  const Instr* def = x.value()->def;
  return def != nullptr && def->op == Op::kMap && def->fn == fn ? def : nullptr;
}

bool is_size(Expr x) { return x.value()->is_size; }

/// Identities of integer and boolean scalars. Floats are left alone: even x * 1 flushes a denormal.
Expr simplify(Fn fn, Expr a, Expr b) {
  Builder& builder = a.builder();
  const auto right = b.known();
  switch (fn) {
    case Fn::kAdd:
      if (right == 0) return a;
      if (const Instr* inner = defined_by(a, Fn::kAdd); inner != nullptr && right && inner->operands[1]->known()) {
        return Expr(builder, inner->operands[0]) + (Expr(builder, inner->operands[1]) + b);
      }
      break;
    case Fn::kSub:
      if (a.is(b)) return literal(a, 0);
      if (right) return a + -b;
      break;
    case Fn::kMul:
      if (right == 0) return b;
      [[fallthrough]];
    case Fn::kDiv:
    case Fn::kFloorDiv:
      if (right == 1) return a;
      break;
    case Fn::kMax:
    case Fn::kMin:
      if (a.is(b)) return a;
      if (is_size(a) && right && *right <= 0) return fn == Fn::kMax ? a : b;
      break;
    case Fn::kAnd:
    case Fn::kOr:
      if (right) return (right == 1) == (fn == Fn::kAnd) ? a : b;
      break;
    case Fn::kEq:
    case Fn::kNe:
      if (a.is(b)) return builder.truth(fn == Fn::kEq);
      if (is_size(a) && right && *right < 0) return builder.truth(fn == Fn::kNe);
      break;
    case Fn::kLt:
      if (a.is(b) || (is_size(a) && right && *right <= 0)) return builder.truth(false);
      break;
    case Fn::kLe:
      if (a.is(b) || (is_size(b) && a.known().value_or(1) <= 0)) return builder.truth(true);
      break;
    default: break;
  }
  return {};
}

bool commutes(Fn fn) {
  return fn == Fn::kAdd || fn == Fn::kMul || fn == Fn::kMax || fn == Fn::kMin || fn == Fn::kAnd || fn == Fn::kOr ||
         fn == Fn::kEq || fn == Fn::kNe;
}

bool yields_size(Fn fn, const Exprs& x) {
  if (fn == Fn::kMax) return is_size(x[0]) || is_size(x[1]);
  if (fn == Fn::kSelect) return is_size(x[1]) && is_size(x[2]);
  return (fn == Fn::kMin || fn == Fn::kDiv) && is_size(x[0]) && is_size(x[1]);
}

Expr emit(Fn fn, Exprs operands, DType result) {
  Builder& builder = operands[0].builder();
  const DType dtype = operands.back().dtype();
  if (!is_defined(fn, dtype) || !is_plain(dtype)) {
    fail(ErrorCode::kUnimplemented, "{} is not implemented for {}", name_of(fn), name_of(dtype));
  }
  if (std::ranges::all_of(operands, [](Expr x) { return x.value()->is_constant() && x.rank() == 0; })) {
    std::array<Word, 3> words{};
    std::ranges::transform(operands, words.begin(), [](Expr x) { return x.value()->word; });
    const FloatMode mode;
    return builder.scalar(result, scalar_function({fn, dtype, result})(words[0], words[1], words[2]));
  }
  if (arity(fn) == 2 && !is_floating(dtype) && operands[0].rank() == 0 && operands[1].rank() == 0) {
    if (commutes(fn) && operands[0].known()) std::swap(operands[0], operands[1]);
    if (const Expr simpler = simplify(fn, operands[0], operands[1])) return simpler;
  }

  Exprs dims = operands[0].dims();
  for (size_t i = 1; i < operands.size(); ++i) dims = broadcast_shapes(dims, operands[i].dims());
  for (Expr& operand : operands) operand = broadcast_unchecked(operand, dims);
  const Expr made = builder.pure({.op = Op::kMap, .fn = fn, .operands = values_of(operands)},
                                 {.dtype = result, .dims = values_of(dims)});
  made.value()->is_size |= yields_size(fn, operands);
  return made;
}

void emit_check(Expr condition, ErrorCode code, std::string_view message, std::initializer_list<Detail> details,
                bool may_throw) {
  if (condition.known() == 1) return;
  const bool throws = may_throw && condition.known() == 0;
  const std::vector<std::string> pieces = absl::StrSplit(std::string(message), "{}");
  ensure(pieces.size() == details.size() + 1, "a message has a place for each detail");
  std::string text = pieces[0];
  Exprs values;
  for (size_t i = 0; const Detail& detail : details) {
    text += detail.text + pieces[++i];
    for (const Expr& value : detail.values) values.push_back(cast(value, int64));
  }
  if (!throws) return condition.builder().check(condition, code, std::move(text), values);
  for (const Expr& value : values) {
    const auto known = value.known();
    text.replace(text.find("{}"), 2, known ? std::to_string(*known) : "None");
  }
  throw Error(code, std::move(text));
}

}  // namespace

Expr map(Fn fn, Expr x) { return emit(fn, {x}, x.dtype()); }

Expr map(Fn fn, Expr a, Expr b) {
  ensure(a.dtype() == b.dtype(), "the operands of a map have one dtype");
  return emit(fn, {a, b}, is_comparison(fn) ? boolean : a.dtype());
}

Expr select(Expr condition, Expr a, Expr b) {
  if (condition.rank() == 0 && a.type() == b.type()) {
    if (const auto known = condition.known()) return *known != 0 ? a : b;
    if (a.is(b)) return a;
  }
  return emit(Fn::kSelect, {condition, a, b}, a.dtype());
}

Expr cast(Expr x, DType dtype) {
  if (x.dtype() == dtype) return x;
  // Sizes pass through int32 shape vectors, whose makers check that they fit.
  if (const Instr* narrowing = defined_by(x, Fn::kCast);
      narrowing != nullptr && narrowing->lossless && dtype == int64) {
    return {x.builder(), narrowing->operands[0]};
  }
  return emit(Fn::kCast, {x}, dtype);
}

Expr narrow_size(Expr size, DType dtype) {
  if (dtype == int64) return size;
  require(size <= std::numeric_limits<int32_t>::max(), "the size {} does not fit in int32; ask for int64", {size});
  if (size.known()) return cast(size, dtype);
  return size.builder().pure({.op = Op::kMap, .fn = Fn::kCast, .lossless = true, .operands = {size.value()}},
                             {.dtype = dtype});
}

Expr product(Builder& builder, std::span<const Expr> sizes) {
  Expr result = builder.index(1);
  // From the last, as strides are, so that the two share their products.
  for (size_t i = sizes.size(); i-- > 0;) result = result * sizes[i];
  return result;
}

Detail::Detail(const Exprs& shape) : text("["), values(shape) {
  for (size_t i = 0; i < shape.size(); ++i) text += i == 0 ? "{}" : ", {}";
  text += "]";
}

void require(Expr condition, std::string_view message, std::initializer_list<Detail> details) {
  emit_check(condition, ErrorCode::kInvalidArgument, message, details, /*may_throw=*/true);
}

void require_at_run_time(Expr condition, std::string_view message, std::initializer_list<Detail> details,
                         ErrorCode code) {
  emit_check(condition, code, message, details, /*may_throw=*/false);
}

Expr require_equal(Expr a, Expr b, std::string_view message, std::initializer_list<Detail> details) {
  require(eq(a, b), message, details);
  return b.known() || (!a.known() && b.value()->depth < a.value()->depth) ? b : a;
}

void require_shape(const Exprs& dims) {
  if (dims.empty()) return;
  Builder& builder = dims[0].builder();
  Expr valid = builder.truth(true);
  // Dividing the limit never overflows, as multiplying the sizes could.
  Expr room = builder.index(Buffer::kMaxBytes);
  for (const Expr& dim : dims) {
    valid = valid & (dim >= 0);
    room = room / max(dim, 1);
  }
  require(valid, "the shape {} has a negative dimension", {dims});
  require_at_run_time(room > 0, "a tensor of shape {} is too large to allocate", {dims}, ErrorCode::kResourceExhausted);
}

}  // namespace eddyflow::ir
