// Variables. TensorFlow 1's ref variables and resource variables share every rule: to a program,
// both are a handle.

#include "ops/state.h"

#include "runtime/context.h"
#include "runtime/random_state.h"

namespace eddyflow::ops {
namespace {

Shape shape_of_variable(Expr handle) { return handle.type().element.value_or(Shape::unknown_rank()); }

graph::DTypes dtype_of_variable(const Node& node) { return {node.input(0).value_dtype()}; }

ir::Type value_type(Expr handle) {
  return handle.builder().type_of(handle.type().element_dtype, shape_of_variable(handle));
}

/// What programs assume of a variable is the `element_shape` of its tensor. That starts as its
/// static shape, which stays as it is when an assignment without validation takes the variable elsewhere.
void lower_declaration(Lowering& l) {
  if (l.node.outputs.empty()) fail(ErrorCode::kRuntime, "this op exists only in graphs");
  const Shape& shape = l.node.output().element_shape;
  const Expr handle = l.resource([&] { return make<VariableState>(l.node.name); });
  handle.value()->type = ir::Type::handle(DType::kResource, l.attr<DType>("dtype"), shape);
  l.out(handle);
}

Array initialized_value(Call& call) {
  const auto& variable = call.as<VariableState>(0);
  Array value = variable.read();
  if (!value) variable.fail_uninitialized();
  return value;
}

void lower_assign(Lowering& l) {
  const Expr handle = l.raw(0);
  const Expr value = unbox(l.raw(1), value_type(handle));
  const Shape shape = shape_of_variable(handle);
  if (!shape.is_compatible_with(value.type().shape())) {
    fail(ErrorCode::kValue, "cannot assign a value of shape {} to a variable of shape {}",
         value.type().shape().to_string(), shape.to_string());
  }
  l.builder.call(variable_calls::kAssign, Effect::kWrites, {handle, value}, {},
                 [shape](Call& call) { call.as<VariableState>(0).write(call.array(1), shape); });
  // A later read knows more than this value does, if it knows the sizes.
  l.environment.variables[handle.value()] = shape.covers(value.type().shape()) ? value : Expr();
}

void describe_ref(graph::TensorState& output, const Shape& shape) {
  output.shape = output.element_shape = shape;
  output.is_ref = true;
  output.ref = &output;
}

void describe_ref_write(Node& node) {
  graph::TensorState& output = node.output();
  output.is_ref = true;
  if (node.attrs.find("validate_shape") == nullptr || node.attrs.get<bool>("validate_shape")) {
    output.shape = node.input(0).shape;
    lower::infer_from_lowering(node);
    const bool is_whole = node.inputs.size() == 2;
    if (is_whole) output.shape = output.shape.merge_with(node.inputs[1].shape());
    return;
  }
  output.shape = node.inputs[1].shape();
  graph::TensorState& variable = *node.input(0).ref;
  const bool keeps_rank = variable.element_shape.has_rank() && output.shape.has_rank() &&
                          variable.element_shape.rank() == output.shape.rank();
  variable.element_shape = keeps_rank ? Shape::of_rank(output.shape.rank()) : Shape::unknown_rank();
  if (output.shape.has_rank() && output.shape.rank() != variable.shape.rank()) variable.shape = Shape::unknown_rank();
}

void add_accumulation(const std::string& name, Fn fn) {
  add_variable_updates(
      name, name + "VariableOp", [](Record record) { return record.input("value").types(kNumeric); },
      [fn](const Lowering& l, Expr old) { return map(fn, old, with_shape(l.in(1), old.dims())); });
}

void add_count_up_to(const char* name, const char* input) {
  op(name)
      .input(input, Role::kVariable)
      .types(graph::bit(int32) | graph::bit(int64))
      .effects(Effects::kWrites)
      .outputs(dtype_of_variable)
      .lower([](Lowering& l) {
        l.out(update_variable(l, 0, [](const Lowering& l, Expr old) {
          require(l.builder.truth(old.rank() == 0), "only a scalar can count, but the variable has shape {}",
                  {old.dims()});
          const int64_t limit = l.attr<int64_t>("limit");
          require_at_run_time(cast(old, int64) < l.builder.index(limit), "Reached limit of {}", {limit},
                              ErrorCode::kOutOfRange);
          return old + 1;
        }));
      });
}

void select_uninitialized(Call& call) {
  const Array names = call.array(0);
  const std::span<const bool> initialized = call.view(1).elements<bool>();
  std::vector<std::string> kept;
  for (size_t i = 0; i < initialized.size(); ++i) {
    if (!initialized[i]) kept.push_back(names.strings().at(i));
  }
  const Dims dims{std::ssize(kept)};
  call.set(0, Array::of_strings(dims, std::move(kept)));
}

void snapshot(Call& call) {
  if (const auto* variable = dynamic_cast<const VariableState*>(call.object(0)))
    return call.set_object(0, make<VariableState>(*variable));
  call.set_object(0, make<RandomState>(call.as<RandomState>(0)));
}

const Family kFamily([] {
  op("VariableV2").output_from("dtype").flag(&graph::OpDef::is_source).lower(lower_declaration).infer([](Node& node) {
    describe_ref(node.output(), node.attrs.get<Shape>("shape"));
  });
  op("VarHandleOp")
      .attr("trainable", false)
      .output(DType::kResource)
      .flag(&graph::OpDef::is_source)
      .lower(lower_declaration)
      .infer([](Node& node) {
        node.output().element_shape = node.attrs.get<Shape>("shape");
        lower::infer_from_lowering(node);
        node.output().is_trainable = node.attrs.get<bool>("trainable");
      });

  // A ref variable's `read` is the variable still, and is shown as an Identity.
  op("RefIdentity")
      .input("ref", Role::kVariable)
      .types(kAnyDType)
      .flag(&graph::OpDef::forwards_ref)
      .infer(describe_as_input)
      .lower(forward_input)
      .gradient(pass_gradient);
  // A resource variable as a ref, for the ops of a file that was written with one.
  op("RefOfHandle")
      .input("resource", Role::kVariable)
      .types(kAnyDType)
      .outputs(dtype_of_variable)
      .infer([](Node& node) { describe_ref(node.output(), node.input(0).element_shape); })
      .lower(forward_input)
      .gradient(pass_gradient);
  op("ReadVariableOp")
      .input("resource", Role::kVariable)
      .types(kAnyDType)
      .outputs(dtype_of_variable)
      .lower([](Lowering& l) { l.out(read_variable(l.environment, l.raw(0))); })
      .gradient(pass_gradient);
  op("IsVariableInitialized").input("ref", Role::kVariable).types(kAnyDType).output(boolean).lower([](Lowering& l) {
    l.outputs = l.builder.call("is_initialized", Effect::kNone, {l.raw(0)}, {{.dtype = boolean}}, [](Call& call) {
      call.allocate(0).elements<bool>()[0] = static_cast<bool>(call.as<VariableState>(0).read());
    });
  });
  // Gives the variable's rank.
  op("RequireInitialized").input("ref", Role::kVariable).types(kAnyDType).output(int32).lower([](Lowering& l) {
    l.outputs = l.builder.call("require_initialized", Effect::kOrdered, {l.raw(0)}, {{.dtype = int32}}, [](Call& call) {
      call.allocate(0).elements<int32_t>()[0] = initialized_value(call).rank();
    });
  });
  op("UninitializedNames")
      .input("names", Role::kAny)
      .input("initialized", Role::kBool)
      .infer([](Node& node) { node.output().shape = Shape::of_rank(1); })
      .lower([](Lowering& l) {
        l.outputs = l.builder.call("uninitialized_names", Effect::kNone, {l.raw(0), l.ranked(1, 1)},
                                   {ir::Type::box(DType::kString)}, select_uninitialized);
      });
  // A private copy of a variable or random stream, which costs nothing until one of them changes.
  op("Snapshot")
      .input("resource", Role::kVariable)
      .types(kAnyDType)
      .effects(Effects::kOrdered)
      .gradient(pass_gradient)
      .lower([](Lowering& l) {
        l.outputs = l.builder.call("snapshot", Effect::kNone, {l.raw(0)}, {l.raw(0).type()}, snapshot);
      });

  add_writes(
      "Assign", "AssignVariableOp", [](Record record) { return record.input("value").types(kAnyDType); }, lower_assign);
  add_accumulation("AssignAdd", Fn::kAdd);
  add_accumulation("AssignSub", Fn::kSub);
  add_count_up_to("CountUpTo", "ref");
  add_count_up_to("ResourceCountUpTo", "resource");
});

}  // namespace

Expr read_variable(lower::Environment& environment, Expr handle, bool early) {
  if (handle.dtype() != DType::kResource)
    fail(ErrorCode::kInvalidArgument, "a variable that was fed cannot be used as a variable");
  Expr& current = environment.variables[handle.value()];
  if (current) return current;
  if (early && handle.value()->is_constant()) {
    const auto* variable = dynamic_cast<const VariableState*>(handle.value()->array.storage().get());
    if (variable == nullptr || !variable->read()) return {};
  }
  current = handle.builder().call(variable_calls::kRead, Effect::kNone, {handle}, {value_type(handle)},
                                  [](Call& call) { call.set(0, initialized_value(call)); })[0];
  return current;
}

Expr read_ranked_variable(const Lowering& lowering, int index) {
  const Expr value = read_variable(lowering.environment, lowering.raw(index));
  if (value.type().boxed) throw lower::Needs{index, lower::Needs::kSizes};
  return value;
}

Expr update_variable(Lowering& lowering, int index, const std::function<Expr(const Lowering&, Expr)>& rule) {
  ir::Builder& builder = lowering.builder;
  const Expr handle = lowering.raw(index);
  const ir::Type type = value_type(handle);
  if (type.boxed) throw lower::Needs{index, lower::Needs::kSizes};
  {
    // The rule may find that it needs more, and must do so before the program locks the variable.
    ir::Scope rehearsal;
    const ir::Builder::Inside inside(builder, rehearsal);
    rule(lowering, builder.call("unused", Effect::kNone, {}, {type}, nullptr)[0]);
  }
  const Expr old = builder.call(variable_calls::kBorrow, Effect::kWrites, {handle}, {type}, [](Call& call) {
    call.set(0, call.context().loan.begin(call.as<VariableState>(0)));
  })[0];
  const Expr updated = rule(lowering, old);
  builder.call(variable_calls::kRepay, Effect::kWrites, {updated}, {},
               [](Call& call) { call.context().loan.repay(call.array(0)); });
  lowering.environment.variables[handle.value()] = updated;
  return old;
}

void add_writes(const std::string& ref_name, const std::string& resource_name,
                const std::function<Record(Record)>& declare, const std::function<void(Lowering&)>& write) {
  declare(op(resource_name).input("resource", Role::kVariable)).effects(Effects::kWrites).no_output().lower(write);
  declare(op(ref_name).input("ref", Role::kVariable))
      .effects(Effects::kWrites)
      .flag(&graph::OpDef::forwards_ref)
      .infer(describe_ref_write)
      .lower([write](Lowering& l) {
        write(l);
        l.out(l.raw(0));
      });
}

void add_variable_updates(const std::string& ref_name, const std::string& resource_name,
                          const std::function<Record(Record)>& declare,
                          const std::function<Expr(const Lowering&, Expr)>& rule) {
  add_writes(ref_name, resource_name, declare, [rule](Lowering& l) { update_variable(l, 0, rule); });
}

Tensor declare_variable(const std::string& name, DType dtype, const Shape& shape, bool trainable) {
  Tensor handle = graph::eager_tensor({DType::kResource, {}, make<VariableState>(name)});
  handle.state()->element_dtype = dtype;
  handle.state()->element_shape = shape;
  handle.state()->is_trainable = trainable;
  return handle;
}

Tensor make_variable(const std::string& name, const Tensor& initial_value, const Shape& shape, bool trainable) {
  Tensor handle = declare_variable(name, initial_value.dtype(), shape, trainable);
  static_cast<VariableState&>(*handle.state()->value.storage()).write(initial_value.state()->value, shape);
  return handle;
}

}  // namespace eddyflow::ops
