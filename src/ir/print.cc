#include <absl/strings/str_join.h>

#include "ir/program.h"

namespace eddyflow::ir {
namespace {

std::string name(const Value* value) {
  if (!value->is_constant()) return fmt::format("%{}", value->id);
  if (!value->type.is_scalar()) return fmt::format("@{}", value->id);
  return visit_dtype(value->type.dtype, [&]<class T>(T) { return fmt::format("{}", from_word<T>(value->word)); });
}

template <class Items, class Format>
std::string list(const Items& items, Format format) {
  return absl::StrJoin(items, ", ", [&](std::string* out, const auto& item) { *out += format(item); });
}

std::string declaration(const Value* value) {
  const Type& type = value->type;
  return fmt::format("{}: {}[{}]", name(value), name_of(type.dtype), type.boxed ? "*" : list(type.dims, name));
}

std::string describe(const Access& access) {
  if (access.layout == Layout::kDense) return name(access.base);
  return fmt::format("{}<{}; {}>", name(access.base), name(access.offset), list(access.strides, name));
}

std::string describe(const Kernel& kernel) {
  if (kernel.terms.empty()) return list(kernel.loads, [](const Access& load) { return describe(load); });
  const std::string terms = list(kernel.terms, [&](const Term& term) {
    const std::string inputs = list(term.inputs(), [](int i) { return fmt::format("#{}", i); });
    if (term.load == Term::kComputed) return fmt::format("{}({})", name_of(term.fn.fn), inputs);
    return term.gathers ? fmt::format("{}[{}]", name(kernel.loads[term.load].base), inputs)
                        : describe(kernel.loads[term.load]);
  });
  const std::string outputs = list(kernel.outputs, [&](const Output& output) {
    const std::string reduction = output.reduction ? fmt::format("{}{} over axis {} of ", output.locates ? "Arg" : "",
                                                                 name_of(*output.reduction), *kernel.axis)
                                                   : "";
    return fmt::format("{}#{} into {}", reduction, output.term,
                       describe(kernel.stores[&output - kernel.outputs.data()]));
  });
  return fmt::format("[{}] {{{}}} {}", list(kernel.dims, name), terms, outputs);
}

std::string mnemonic(const Instr& instr) {
  switch (instr.op) {
    case Op::kMap: return std::string(name_of(instr.fn));
    case Op::kView: return "view";
    case Op::kReshape: return "reshape";
    case Op::kEmpty: return "empty";
    case Op::kResize: return "resize";
    case Op::kUpdate: return "update";
    case Op::kReduce: return fmt::format("reduce {} over axis {} ", name_of(instr.fn), instr.axis);
    case Op::kLocate: return fmt::format("locate {} over axis {} ", name_of(instr.fn), instr.axis);
    case Op::kGather: return "gather";
    case Op::kProduct: return "product";
    case Op::kKernel: return "kernel";
    case Op::kCheck: return fmt::format("check \"{}\" ", instr.text);
    case Op::kCall: return "call " + instr.text;
    case Op::kIf: return "if";
    case Op::kLoop:
      return fmt::format("{}loop {} = ",
                         instr.independent   ? "independent "
                         : instr.beside_next ? "forked "
                                             : "",
                         list(instr.params, declaration));
  }
  return "";
}

void print(const Region& region, int depth, std::string& out) {
  const std::string indent(2 * static_cast<size_t>(depth), ' ');
  for (const Instr* instr : region.instrs) {
    out += indent;
    if (!instr->results.empty()) out += list(instr->results, declaration) + " = ";
    out += fmt::format("{}({}){}\n", mnemonic(*instr), list(instr->operands, name),
                       instr->kernel ? " " + describe(*instr->kernel) : "");
    for (const Region& inner : instr->regions) {
      print(inner, depth + 1, out);
      out += fmt::format("{} yield {}\n", indent, list(inner.yields, name));
    }
  }
}

}  // namespace

std::string to_string(const Program& program) {
  std::string out;
  print(program.body, 0, out);
  return out;
}

}  // namespace eddyflow::ir
