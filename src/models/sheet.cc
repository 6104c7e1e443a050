#include "models/sheet.h"

#include <set>

#include "codecs/tensors.h"

namespace eddyflow::models {
namespace {

using Argument = OpSignature::Argument;

/// Which argument each input belongs to. Lists share the inputs that the others leave.
std::vector<const Argument*> arguments_of(const std::string& op, const OpSignature& signature, size_t count) {
  const auto is_list = [](const Argument& argument) { return argument.is_mixed || !argument.count_attr.empty(); };
  const size_t lists = std::ranges::count_if(signature.inputs, is_list);
  std::vector<const Argument*> arguments;
  for (const Argument& argument :
       count + lists < signature.inputs.size() ? std::span<const Argument>() : signature.inputs)
    arguments.insert(arguments.end(), is_list(argument) ? (count + lists - signature.inputs.size()) / lists : 1,
                     &argument);
  if (arguments.size() != count) fail(ErrorCode::kUnimplemented, "{} with {} inputs", op, count);
  return arguments;
}

}  // namespace

Values Sheet::add(const std::string& op, const Terms& inputs, const graph::Attrs& attrs) {
  const OpSignature* signature = find_signature(op);
  if (signature == nullptr) fail(ErrorCode::kUnimplemented, "{}", op);
  const std::vector<const Argument*> arguments = arguments_of(op, *signature, inputs.size());
  absl::flat_hash_map<std::string, DType> types;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value* value = std::get_if<Value>(&inputs[i]);
    if (value != nullptr && !arguments[i]->is_mixed &&
        (!types.contains(arguments[i]->type_attr) || value->dtype == int64))
      types[arguments[i]->type_attr] = value->dtype;
  }

  proto::NodeDef node;
  node.set_op(op);
  auto& out = *node.mutable_attr();
  for (const auto& [name, value] : attrs) write_attr(value, out[name]);
  for (const Argument& argument : signature->outputs) {
    if (argument.type_attr == "out_type" && !out.contains("out_type")) out["out_type"].set_type(proto::DT_INT32);
    if (!argument.is_mixed) continue;
    auto& list = *out[argument.type_attr].mutable_list();
    list.mutable_type()->Add(list.i().begin(), list.i().end());
    list.clear_i();
  }
  for (const Argument& argument : signature->inputs) {
    if (argument.is_mixed) out[argument.type_attr].mutable_list();
    if (!argument.count_attr.empty()) out[argument.count_attr].set_i(std::ranges::count(arguments, &argument));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Argument& argument = *arguments[i];
    const DType dtype = argument.dtype.value_or(types.try_emplace(argument.type_attr, int32).first->second);
    const Value* given = std::get_if<Value>(&inputs[i]);
    Value value = given != nullptr ? *given : constant(Array::scalar(dtype, std::get<int64_t>(inputs[i])));
    if (is_integer(value.dtype) && is_integer(dtype) && !argument.is_mixed) value = cast(value, dtype);
    node.add_input(value.edge());
    if (argument.is_mixed) out[argument.type_attr].mutable_list()->add_type(codecs::to_message(value.dtype));
    if (!argument.is_mixed && !argument.dtype) out[argument.type_attr].set_type(codecs::to_message(dtype));
  }
  for (const std::string& control : std::set(controls.begin(), controls.end())) node.add_input("^" + control);

  const std::vector<proto::DataType> dtypes = types_of(signature->outputs, node);
  if (std::ranges::count(dtypes, proto::DT_INVALID) > 0) fail(ErrorCode::kUnimplemented, "{}", op);
  const std::string base = stem + "/" + op;
  for (int& uses = uses_[base]; node.name().empty() || is_taken_(node.name()); ++uses)
    node.set_name(uses == 0 ? base : fmt::format("{}_{}", base, uses));
  proto::NodeDef* added = &(*nodes_.Add() = std::move(node));
  Values outputs;
  for (const Argument& argument : signature->outputs) {
    for (int64_t i = 0; i < count_of(argument, *added); ++i) {
      const std::string suffix = is_function_      ? fmt::format(":{}:{}", argument.name, i)
                                 : outputs.empty() ? ""
                                                   : fmt::format(":{}", outputs.size());
      outputs.push_back({added, suffix, codecs::read_dtype(dtypes[outputs.size()])});
    }
  }
  return outputs;
}

Value Sheet::constant(const Array& value) { return (*this)("Const", {}, {{"value", value}, {"dtype", value.dtype()}}); }

Value Sheet::integers(const std::vector<int64_t>& values, DType dtype) {
  return constant(Array::of_integers(dtype, {std::ssize(values)}, values));
}

Value Sheet::cast(const Value& x, DType dtype) {
  return x.dtype == dtype ? x : (*this)("Cast", {x}, {{"DstT", dtype}});
}

}  // namespace eddyflow::models
