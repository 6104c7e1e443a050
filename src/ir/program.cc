#include "ir/program.h"

namespace eddyflow::ir {

std::optional<int64_t> Value::known() const {
  if (!is_constant() || !type.is_scalar() || is_floating(type.dtype)) return std::nullopt;
  return type.dtype == int32 ? from_word<int32_t>(word) : from_word<int64_t>(word);
}

std::optional<int64_t> Type::static_size() const {
  if (boxed) return std::nullopt;
  int64_t size = 1;
  for (const Value* dim : dims) {
    const auto known = dim->known();
    if (!known || __builtin_mul_overflow(size, *known, &size)) return std::nullopt;
  }
  return size;
}

Shape Type::shape() const {
  if (boxed) return Shape::unknown_rank();
  std::vector<int64_t> sizes;
  sizes.reserve(dims.size());
  for (const Value* dim : dims) sizes.push_back(dim->known().value_or(kUnknown));
  return Shape(std::move(sizes));
}

Type join(const Type& a, const Type& b) {
  Type joined = a;
  if (is_handle(a.dtype)) {
    if (b.element) joined.element = a.element ? a.element->common_with(*b.element) : b.element;
    return joined;
  }
  if (a.boxed || b.boxed || a.rank() != b.rank()) return Type::box(a.dtype);
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.dims[axis] != b.dims[axis]) joined.dims[axis] = nullptr;
  }
  return joined;
}

int cost_of(std::span<const Term> terms) {
  constexpr int kCostOfGathering = 16;
  int cost = 0;
  for (const Term& term : terms)
    cost += term.load == Term::kComputed ? eddyflow::cost_of(term.fn.fn) : term.gathers ? kCostOfGathering : 1;
  return cost;
}

void for_each_use(const Instr& instr, absl::FunctionRef<void(Value*)> visit) {
  for (Value* operand : instr.operands) visit(operand);
  if (!instr.kernel) return;
  const auto visit_indices = [&](const Access& access) {
    if (access.layout != Layout::kDense) visit(access.offset);
    for (Value* stride : access.strides) visit(stride);
  };
  for (Value* dim : instr.kernel->dims) visit(dim);
  for (const Access& load : instr.kernel->loads) {
    visit(load.base);
    visit_indices(load);
  }
  std::ranges::for_each(instr.kernel->stores, visit_indices);
}

void for_each_instr(const Region& region, absl::FunctionRef<void(Instr&)> visit) {
  for (Instr* instr : region.instrs) {
    visit(*instr);
    for (const Region& inner : instr->regions) for_each_instr(inner, visit);
  }
}

void for_each_common_instr(const Region& region, absl::FunctionRef<void(const Instr&)> visit) {
  for (const Instr* instr : region.instrs) {
    visit(*instr);
    for (const Region& inner : std::span(instr->regions).first(instr->rare_else ? 1 : instr->regions.size()))
      for_each_common_instr(inner, visit);
  }
}

}  // namespace eddyflow::ir
