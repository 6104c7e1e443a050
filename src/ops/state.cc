// Variables. TensorFlow 1's ref variables and resource variables share every rule: to a program,
// both are a handle.

#include "ops/state.h"

#include <eddyflow/variable.h>

#include "runtime/context.h"
#include "runtime/random_state.h"

namespace eddyflow {
namespace ops {
namespace {

Shape shape_of_variable(Expr handle) { return handle.type().element.value_or(Shape::unknown_rank()); }

ir::Type value_type(Expr handle) {
  return handle.builder().type_of(handle.type().element_dtype, shape_of_variable(handle));
}

void lower_declaration(Lowering& l) {
  const Shape& shape = l.attr<Shape>("shape");
  const Expr handle = l.resource([&] { return make<VariableState>(l.node.name, shape); });
  handle.value()->type = ir::Type::handle(DType::kResource, l.attr<DType>("dtype"), shape);
  l.out(handle);
}

void lower_assign(Lowering& l) {
  const Expr handle = l.raw(0);
  const Expr value = unbox(l.raw(1), value_type(handle));
  const Shape shape = shape_of_variable(handle);
  if (!shape.is_compatible_with(value.type().shape())) {
    fail(ErrorCode::kValue, "cannot assign a value of shape {} to a variable of shape {}",
         value.type().shape().to_string(), shape.to_string());
  }
  l.builder.call("assign", Effect::kWrites, {handle, value}, {},
                 [](Call& call) { call.as<VariableState>(0).write(call.array(1)); });
  // A later read knows more than this value does, if it knows the sizes.
  l.environment.variables[handle.value()] = shape.covers(value.type().shape()) ? value : Expr();
}

/// The ref form of a write gives the ref back, and the resource form gives nothing.
void add_writes(const std::string& ref_name, const std::string& resource_name,
                const std::function<Record(Record)>& declare, const std::function<void(Lowering&)>& write) {
  declare(op(resource_name).input("resource", Role::kVariable)).effects(Effects::kWrites).no_output().lower(write);
  declare(op(ref_name).input("ref", Role::kVariable))
      .effects(Effects::kWrites)
      .flag(&graph::OpDef::forwards_ref)
      .infer([](Node& node) {
        node.output().is_ref = true;
        node.output().shape = node.input(0).shape;
        lower::infer_from_lowering(node);
      })
      .lower([write](Lowering& l) {
        write(l);
        l.out(l.raw(0));
      });
}

void add_accumulation(const std::string& name, Fn fn) {
  add_variable_updates(
      name, name + "VariableOp", [](Record record) { return record.input("value").types(kNumeric); },
      [fn](const Lowering& l, Expr old) { return map(fn, old, with_shape(l.in(1), old.dims())); });
}

void snapshot(Call& call) {
  if (const auto* variable = dynamic_cast<const VariableState*>(call.object(0)))
    return call.set_object(0, variable->clone());
  call.set_object(0, make<RandomState>(call.as<RandomState>(0)));
}

const Family kFamily([] {
  op("VariableV2").output_from("dtype").flag(&graph::OpDef::is_source).lower(lower_declaration).infer([](Node& node) {
    graph::TensorState& output = node.output();
    output.shape = node.attrs.get<Shape>("shape");
    output.is_ref = true;
    output.ref = &output;
  });
  op("VarHandleOp")
      .attr("trainable", false)
      .output(DType::kResource)
      .flag(&graph::OpDef::is_source)
      .lower(lower_declaration)
      .infer([](Node& node) {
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
  op("ReadVariableOp")
      .input("resource", Role::kVariable)
      .types(kAnyDType)
      .outputs([](const Node& node) { return graph::DTypes{node.input(0).value_dtype()}; })
      .lower([](Lowering& l) { l.out(read_variable(l.environment, l.raw(0))); })
      .gradient(pass_gradient);
  op("IsVariableInitialized").input("ref", Role::kVariable).types(kAnyDType).output(boolean).lower([](Lowering& l) {
    l.outputs = l.builder.call("is_initialized", Effect::kNone, {l.raw(0)}, {{.dtype = boolean}}, [](Call& call) {
      call.allocate(0).elements<bool>()[0] = static_cast<bool>(call.as<VariableState>(0).read());
    });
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
  add_variable_updates(
      "ApplyGradientDescent", "ResourceApplyGradientDescent",
      [](Record record) { return record.input("alpha").input("delta").types(kFloating); },
      [](const Lowering& l, Expr old) { return old - l.ranked(1, 0) * with_shape(l.in(2), old.dims()); });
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
  current = handle.builder().call("read_variable", Effect::kNone, {handle}, {value_type(handle)}, [](Call& call) {
    const auto& variable = call.as<VariableState>(0);
    Array value = variable.read();
    if (!value) variable.fail_uninitialized();
    call.set(0, std::move(value));
  })[0];
  return current;
}

Expr read_ranked_variable(const Lowering& lowering, int index) {
  const Expr value = read_variable(lowering.environment, lowering.raw(index));
  if (value.type().boxed) throw lower::Needs{index, lower::Needs::kSizes};
  return value;
}

void add_variable_updates(const std::string& ref_name, const std::string& resource_name,
                          const std::function<Record(Record)>& declare,
                          const std::function<Expr(const Lowering&, Expr)>& rule) {
  add_writes(ref_name, resource_name, declare, [rule](Lowering& l) {
    const Expr handle = l.raw(0);
    const ir::Type type = value_type(handle);
    if (type.boxed) throw lower::Needs{0, lower::Needs::kSizes};
    {
      // The rule may find that it needs more, and must do so before the program locks the variable.
      ir::Scope rehearsal;
      const ir::Builder::Inside inside(l.builder, rehearsal);
      rule(l, l.builder.call("unused", Effect::kNone, {}, {type}, nullptr)[0]);
    }
    const Expr old = l.builder.call("borrow_variable", Effect::kWrites, {handle}, {type}, [](Call& call) {
      call.set(0, call.context().loan.begin(call.as<VariableState>(0)));
    })[0];
    const Expr updated = rule(l, old);
    l.builder.call("repay_variable", Effect::kWrites, {updated}, {},
                   [](Call& call) { call.context().loan.repay(call.array(0)); });
    l.environment.variables[handle.value()] = updated;
  });
}

Tensor make_variable(const std::string& name, const Tensor& initial_value, const Shape& shape, bool trainable) {
  const Array& value = initial_value.state()->value;
  const Ref<VariableState> variable = make<VariableState>(name, shape);
  variable->write(value);
  Tensor handle = graph::eager_tensor({DType::kResource, {}, variable});
  handle.state()->element_dtype = value.dtype();
  handle.state()->element_shape = shape;
  handle.state()->is_trainable = trainable;
  return handle;
}

}  // namespace ops

Operand::Operand(const Variable& variable, SourceLocation where) : Operand(variable.value(where), where) {}

Variable::Variable(const Operand& initial_value, const std::string& name, bool trainable) {
  const graph::LocationScope location(initial_value.where());
  const Tensor value = initial_value.to_tensor();
  graph::Graph* graph = graph::current_graph();
  if (graph == nullptr) {
    handle_ = ops::make_variable(name, value, value.shape(), trainable);
    return;
  }
  if (graph->is_function() || graph->region != &graph->root()) {
    throw Error(ErrorCode::kValue, "make it outside the function, loop or branch, and capture it")
        .at("Variable", initial_value.where());
  }
  handle_ = apply_op(graph::find_op("VarHandleOp"), {},
                     {{"dtype", value.dtype()}, {"shape", value.shape()}, {"trainable", trainable}}, name)
                .outputs[0];
  apply_op(graph::find_op("AssignVariableOp"), {handle_, value}, {}, handle_.state()->node->name + "/Assign")
      .node->is_initializer = true;
}

Tensor Variable::value(SourceLocation where) const { return call_op("ReadVariableOp", {{handle_, where}}); }
Tensor Variable::assign(const Operand& value) const { return update("AssignVariableOp", value); }
Tensor Variable::assign_add(const Operand& delta) const { return update("AssignAddVariableOp", delta); }
Tensor Variable::assign_sub(const Operand& delta) const { return update("AssignSubVariableOp", delta); }
DType Variable::dtype() const { return handle_.state()->element_dtype; }
Shape Variable::shape() const { return handle_.state()->element_shape; }

Tensor Variable::update(const char* op, const Operand& value) const {
  const graph::LocationScope location(value.where());
  graph::Node* write = apply_op(graph::find_op(op), {handle_, value.to_tensor(dtype())}).node;
  if (write == nullptr) return this->value();
  const Scoped after(write->region->graph->control_inputs, {write});
  return this->value();
}

Tensor global_variables_initializer() {
  graph::Graph* graph = graph::current_graph();
  if (graph == nullptr) return constant(true);
  std::vector<graph::Node*> initializers;
  std::ranges::copy_if(graph->nodes(), std::back_inserter(initializers), &graph::Node::is_initializer);
  const Scoped after(graph->control_inputs, initializers);
  return make_constant(Array::scalar(boolean, true), "init");
}

}  // namespace eddyflow
