#include "ir/builder.h"

#include <algorithm>

namespace eddyflow::ir {
namespace {

Scope::Key key_of(const Instr& instr, const Type& type) {
  Scope::Key key{static_cast<uintptr_t>(instr.op) | static_cast<uintptr_t>(instr.fn) << 8 |
                 static_cast<uintptr_t>(type.dtype) << 16 | static_cast<uintptr_t>(instr.axis) << 24 |
                 static_cast<uintptr_t>(type.rank()) << 32 | static_cast<uintptr_t>(instr.lossless) << 40};
  for (const Value* value : instr.operands) key.push_back(value->id);
  for (const Value* value : type.dims) key.push_back(value->id);
  return key;
}

/// Whether an instruction is in bounds whatever the checks before it find, so that it may run early.
bool is_always_safe(const Instr& instr, const Type& type) {
  if (!type.static_size() || instr.op == Op::kGather) return false;
  const size_t tensors = instr.op == Op::kView ? 1 : instr.op == Op::kUpdate ? 2 : instr.operands.size();
  for (size_t i = 0; i < instr.operands.size(); ++i) {
    const Value* operand = instr.operands[i];
    if (i < tensors ? !operand->type.static_size() : !operand->is_constant()) return false;
  }
  return true;
}

}  // namespace

Exprs Expr::dims() const {
  Exprs dims;
  for (Value* dim : type().dims) dims.emplace_back(*builder_, dim);
  return dims;
}

Values values_of(std::span<const Expr> exprs) {
  Values values;
  for (const Expr& expr : exprs) values.push_back(expr.value());
  return values;
}

Builder::Builder() : program_(std::make_unique<Program>()), scopes_{&root_} {}

Instr& Builder::new_instr(Op op) {
  Instr& instr = program_->instrs.emplace_back();
  instr.op = op;
  instr.site = site;
  return instr;
}

Value* Builder::new_value(Type type, Instr* def, int depth) {
  if (type.rank() > kMaxRank)
    fail(ErrorCode::kInvalidArgument, "rank {} is above the limit of {}", type.rank(), kMaxRank);
  Value* value = program_->new_value(std::move(type), def);
  value->depth = depth;
  return value;
}

Expr Builder::scalar(DType dtype, Word word) {
  Value*& value = scalars_[{dtype, word}];
  if (value == nullptr) {
    value = new_value({.dtype = dtype}, nullptr, 0);
    value->word = word;
    value->is_size = dtype == int64 && from_word<int64_t>(word) >= 0;
  }
  return {*this, value};
}

Expr Builder::literal(DType dtype, double value) {
  return scalar(dtype, visit_dtype(dtype, [&]<class T>(T) { return to_word(static_cast<T>(value)); }));
}

Type Builder::type_of(DType dtype, const Shape& shape) {
  if (!is_plain(dtype) || !shape.has_rank()) return Type::box(dtype);
  Type type{.dtype = dtype};
  for (const int64_t dim : shape.dims()) type.dims.push_back(dim == kUnknown ? nullptr : index(dim).value());
  return type;
}

Expr Builder::constant(const Array& array) {
  if (is_plain(array.dtype()) && array.rank() == 0) {
    return scalar(array.dtype(),
                  visit_dtype(array.dtype(), [&]<class T>(T) { return to_word(array.elements<T>()[0]); }));
  }
  if (is_handle(array.dtype())) {
    if (const auto found = handles_.find(array.storage().get()); found != handles_.end()) return {*this, found->second};
  }
  Value* value = new_value(type_of(array.dtype(), array.shape()), nullptr, 0);
  value->array = array;
  if (is_handle(array.dtype())) handles_[array.storage().get()] = value;
  return {*this, value};
}

int Builder::placement(const Instr& instr, const Type& type) const {
  int needed = 0;
  for (const Value* value : instr.operands) needed = std::max(needed, value->depth);
  for (const Value* value : type.dims) needed = std::max(needed, value->depth);
  // Arithmetic on sizes is cheap, and leaves branches too so that both arms can agree on a shape.
  if (instr.op == Op::kMap && type.is_scalar() && (type.dtype == int64 || instr.operands.back()->type.dtype == int64)) {
    return needed;
  }
  int place = depth();
  if (is_always_safe(instr, type)) {
    while (place > needed && scopes_[place]->repeats) --place;
  }
  return place;
}

Instr* Builder::find(const Scope::Key& key) const {
  for (const Scope* scope : scopes_) {
    if (const auto found = scope->shared.find(key); found != scope->shared.end()) return found->second;
  }
  return nullptr;
}

Expr Builder::pure(Instr draft, Type type) {
  // Sharing an empty tensor would turn each update of it into a copy.
  const bool shareable = draft.op != Op::kEmpty;
  Scope::Key key = key_of(draft, type);
  if (const Instr* equal = shareable ? find(key) : nullptr) return {*this, equal->result()};

  const int place = shareable ? placement(draft, type) : depth();
  Instr& instr = program_->instrs.emplace_back(std::move(draft));
  instr.site = site;
  instr.results = {new_value(std::move(type), &instr, place)};
  append(instr, place);
  if (shareable) scopes_[place]->shared.emplace(std::move(key), &instr);
  return {*this, instr.result()};
}

void Builder::check(Expr condition, ErrorCode code, std::string message, std::span<const Expr> details) {
  const Scope::Key key{static_cast<uintptr_t>(Op::kCheck), static_cast<uintptr_t>(condition.value()->id)};
  if (condition.known() == 1 || find(key) != nullptr) return;
  Instr& instr = new_instr(Op::kCheck);
  instr.effect = Effect::kOrdered;
  instr.operands = values_of(details);
  instr.operands.insert(instr.operands.begin(), condition.value());
  instr.code = code;
  instr.text = std::move(message);
  append(instr, depth());
  scopes_.back()->shared.emplace(key, &instr);
}

Exprs Builder::call(std::string name, Effect effect, const Exprs& operands, const std::vector<Type>& results,
                    Routine routine) {
  Instr& instr = new_instr(Op::kCall);
  instr.effect = effect;
  instr.operands = values_of(operands);
  instr.text = std::move(name);
  instr.routine = std::move(routine);
  Exprs made;
  for (Type type : results) {
    for (Value*& dim : type.dims) {
      if (dim != nullptr) continue;
      dim = new_value({.dtype = int64}, &instr, depth());
      dim->is_size = true;
    }
    instr.results.push_back(new_value(std::move(type), &instr, depth()));
    made.emplace_back(*this, instr.results.back());
  }
  append(instr, depth());
  return made;
}

std::unique_ptr<Program> Builder::finish() {
  program_->body = std::move(root_.region);
  return std::move(program_);
}

}  // namespace eddyflow::ir
