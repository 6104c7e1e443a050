#include "ir/program.h"

namespace eddyflow::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Program& program) : visible_(program.values.size()) {}

  void region(const Region& region) {
    const size_t outer = defined_.size();
    for (const Instr* instr : region.instrs) instruction(*instr);
    for (const Value* value : region.yields) use(value);
    forget(outer);
  }

 private:
  void use(const Value* value) const {
    ensure(value != nullptr && (value->is_constant() || visible_[value->id]), "a value is defined before its use");
  }

  void define(const Values& values, const Instr& instr) {
    const auto add = [&](const Value* value) {
      visible_[value->id] = true;
      defined_.push_back(value->id);
    };
    for (const Value* value : values) add(value);
    for (const Value* value : values) {
      ensure(value->def == &instr, "a value names its definition");
      for (const Value* dim : value->type.dims) {
        if (instr.op == Op::kCall && dim->def == &instr) add(dim);
        use(dim);
        ensure(dim->type.is_scalar() && dim->type.dtype == int64, "a dimension is an int64 scalar");
      }
    }
  }

  void forget(size_t kept) {
    for (; defined_.size() > kept; defined_.pop_back()) visible_[defined_.back()] = false;
  }

  static void hands_over(const Values& from, const Values& to) {
    ensure(from.size() == to.size(), "a region yields one value for each result");
    for (size_t i = 0; i < to.size(); ++i) {
      const Type& a = from[i]->type;
      const Type& b = to[i]->type;
      ensure(a.dtype == b.dtype && a.boxed == b.boxed && a.rank() == b.rank(), "a yield has its result's type");
    }
  }

  static void is_condition(const Value* value) {
    ensure(value->type.is_scalar() && value->type.dtype == boolean, "a condition is a boolean scalar");
  }

  static void signature(const Instr& instr) {
    const Values& operands = instr.operands;
    switch (instr.op) {
      case Op::kMap:
        ensure(std::ssize(operands) == arity(instr.fn), "a map has its primitive's arity");
        ensure(is_defined(instr.fn, operands.back()->type.dtype), "a map's primitive exists for its dtype");
        for (const Value* operand : operands) {
          ensure(!operand->type.boxed && operand->type.dims == instr.result()->type.dims, "a map keeps its shape");
        }
        return;
      case Op::kView:
        return ensure(std::ssize(operands) == 2 + instr.result()->type.rank(), "a view has a stride for each axis");
      case Op::kUpdate:
        return ensure(std::ssize(operands) == 3 + operands[1]->type.rank(), "an update has a stride for each axis");
      case Op::kGather:
        return ensure(operands[1]->type.dims == instr.result()->type.dims, "a gather has its positions' shape");
      case Op::kLocate:
      case Op::kReduce: return ensure(instr.axis < operands[0]->type.rank(), "a reduction's axis exists");
      case Op::kProduct: return ensure(instr.result()->type.rank() == 3, "a product is a batch of matrices");
      case Op::kCheck: return is_condition(operands[0]);
      case Op::kIf:
        is_condition(operands[0]);
        for (const Region& arm : instr.regions) hands_over(arm.yields, instr.results);
        return;
      case Op::kLoop:
        is_condition(instr.regions[0].yields[0]);
        hands_over(operands, instr.params);
        hands_over(instr.regions[1].yields, instr.params);
        return hands_over(instr.params, instr.results);
      default: return;
    }
  }

  void instruction(const Instr& instr) {
    for_each_use(instr, [&](const Value* value) { use(value); });
    signature(instr);
    const size_t outer = defined_.size();
    define(instr.params, instr);
    for (const Region& inner : instr.regions) region(inner);
    forget(outer);
    define(instr.results, instr);
  }

  std::vector<bool> visible_;
  std::vector<int> defined_;
};

}  // namespace

void verify(const Program& program) { Verifier(program).region(program.body); }

}  // namespace eddyflow::ir
