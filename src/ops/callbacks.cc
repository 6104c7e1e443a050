// Ops that call a function of the host language.
//
// A differentiable one has a last output besides those of `Tout`: its pullback, which is another
// host function. That takes the op's floating inputs and then the gradients of its floating outputs,
// and gives the gradients of those inputs and a pullback of its own.

#include "ops/callbacks.h"

#include "ops/record.h"
#include "runtime/journal.h"

namespace eddyflow::ops {
namespace {

graph::DTypes declared_dtypes(const Node& node) { return dtypes_in(node.attrs, "Tout"); }

graph::DTypes with_pullback(const Node& node) {
  graph::DTypes dtypes = declared_dtypes(node);
  dtypes.push_back(DType::kVariant);
  return dtypes;
}

void describe_results(Node& node) {
  for (const Tensor& output : node.outputs) output.state()->element_dtype = boolean;
}

Arrays call_host(Call& call, int operand_count) {
  Arrays values;
  for (int i = 1; i < operand_count; ++i) values.push_back(call.array(i));
  const auto run = [&] {
    call.context().as_host([&] { values = call.as<HostFunction>(0).call(std::move(values)); });
    return std::move(values);
  };
  Journal* journal = call.context().journal();
  return journal == nullptr ? run() : journal->record(run);
}

/// The function is an attribute, or else the first input. A replayed op has a journal's reader last.
void lower_callback(Lowering& l) {
  const bool replayed = l.node.attrs.find("replayed") != nullptr;
  Exprs operands = l.raw_from(replayed ? l.input_count() - 1 : 0);
  if (!replayed && l.node.attrs.find("function") != nullptr)
    operands.insert(operands.begin(), l.builder.constant(l.attr<Array>("function")));
  std::vector<ir::Type> types;
  for (const DType dtype : l.node.op->output_dtypes(l.node))
    types.push_back(is_handle(dtype) ? opaque_type() : ir::Type::box(dtype));
  const auto routine = [replayed, operands = static_cast<int>(operands.size()), count = types.size()](Call& call) {
    Arrays results = replayed ? call.as<Journal::Reader>(0).next() : call_host(call, operands);
    ensure(results.size() == count, "a host function gives every result");
    for (int i = 0; i < std::ssize(results); ++i) call.set(i, std::move(results[i]));
  };
  l.outputs = l.builder.call(l.node.op->name, Effect::kWrites, operands, types, routine);
  l.environment.variables.clear();
}

void lower_open_journal(Lowering& l) {
  l.outputs = l.builder.call(
      "open_journal", Effect::kNone, l.raw_from(0), {opaque_type()}, [count = l.input_count()](Call& call) {
        Journal::Variables variables;
        for (int i = 1; i < count; ++i) add_variable(variables, call.object(i));
        call.set_object(0, make<Journal::Reader>(call.take(0).downcast<Journal>(), std::move(variables)));
      });
}

void call_pullback(Backprop& b) {
  const int output_count = static_cast<int>(b.node.outputs.size());
  std::vector<Operand> operands{b.output(output_count - 1)};
  std::vector<int> floating;
  std::vector<int64_t> dtypes;
  for (int i = 0; i < b.input_count(); ++i) {
    if (!is_floating(b.input(i).dtype())) continue;
    floating.push_back(i);
    operands.emplace_back(b.input(i));
    dtypes.push_back(static_cast<int64_t>(b.input(i).dtype()));
  }
  for (int i = 0; i < output_count; ++i) {
    if (is_floating(b.output(i).dtype())) operands.emplace_back(b.upstream(i));
  }
  const Tensors gradients = call_op_all("EagerPyFuncGrad", operands, {{"Tout", dtypes}});
  for (size_t i = 0; i < floating.size(); ++i) {
    if (!gradients[i].is_eager()) gradients[i].state()->shape = b.input(floating[i]).shape();
    b.set(floating[i], gradients[i]);
  }
}

Record callback(const char* name) {
  return op(name)
      .input_list("input", Role::kAny)
      .effects(Effects::kCallsHost)
      .infer(describe_results)
      .lower(lower_callback);
}

const Family kFamily([] {
  callback("PyFunc").outputs(declared_dtypes);
  callback("PyFuncStateless").outputs(declared_dtypes);
  callback("EagerPyFunc").outputs(with_pullback).gradient(call_pullback);
  callback("EagerPyFuncGrad").outputs(with_pullback).gradient(call_pullback);
  op("OpenJournal")
      .input("journal", Role::kAny)
      .input_list("resources", Role::kAny)
      .effects(Effects::kOrdered)
      .infer(describe_results)
      .lower(lower_open_journal);
});

}  // namespace

Tensor opaque_tensor(const Ref<Object>& object) {
  Tensor tensor = graph::eager_tensor({DType::kVariant, {}, object});
  tensor.state()->element_dtype = boolean;
  return tensor;
}

void (*flush_host_output)() = nullptr;

}  // namespace eddyflow::ops
