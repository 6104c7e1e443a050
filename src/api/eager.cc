// An eager op is a program of one op. Programs are cached by op, attributes, dtypes and ranks, and
// by sizes or values only for the inputs whose rule has asked for them.

#include <absl/container/flat_hash_map.h>

#include "api/boundary.h"
#include "engine/executable.h"

namespace eddyflow::api {
namespace {

using graph::OpDef;
using graph::TensorState;

constexpr size_t kMaxCachedPrograms = 4096;

/// One bit for each of an op's declared inputs.
struct Specialization {
  uint32_t sizes = 0;
  uint32_t values = 0;
};

struct Program {
  std::shared_ptr<engine::Executable> executable;
  /// For each output that is a handle, the dtype that it holds.
  graph::DTypes element_dtypes;
};

struct Cache {
  absl::flat_hash_map<const OpDef*, Specialization> specializations;
  absl::flat_hash_map<std::string, std::shared_ptr<const Program>> programs;
  std::string key;
};

/// The shape that a program assumes for an input, or for what a variable holds.
Shape assumed_shape(const TensorState& input, bool with_sizes) {
  Shape shape = input.dtype == DType::kResource ? input.element_shape : input.value.shape();
  if (input.dtype == DType::kResource && with_sizes && !shape.has_rank()) {
    const auto& variable = static_cast<const VariableState&>(*input.value.storage());
    if (!variable.read()) variable.fail_uninitialized();
    return Shape::of_rank(variable.read().rank());
  }
  return with_sizes || input.dtype == DType::kResource ? shape : Shape::of_rank(shape.rank());
}

class Key {
 public:
  explicit Key(std::string& bytes) : bytes_(bytes) { bytes.clear(); }

  template <class T>
    requires std::is_scalar_v<T>
  void add(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));  // NOLINT(bugprone-sizeof-expression)
  }
  template <std::ranges::contiguous_range Items>
  void add(const Items& items) {
    add(static_cast<int32_t>(items.size()));
    bytes_.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(*items.data()));
  }
  void add(const Shape& shape) {
    add(shape.has_rank());
    add(shape.dims());
  }
  void add(const std::vector<Shape>& shapes) {
    add(shapes.size());
    for (const Shape& shape : shapes) add(shape);
  }
  void add(const Array& array) { add(std::span(array.buffer().data(), array.size() * size_of(array.dtype()))); }

  void add(const TensorState& input, bool with_sizes, bool with_value) {
    add(static_cast<uint16_t>(static_cast<int>(input.dtype) << 8 | input.value.rank()));
    if (is_handle(input.dtype)) add(input.element_dtype);
    if (input.dtype == DType::kResource) {
      add(assumed_shape(input, with_sizes));
    } else if (with_sizes) {
      add(input.value.dims());
    }
    if (with_value) add(input.value);
  }

 private:
  std::string& bytes_;
};

lower::Expr lower_input(ir::Builder& builder, const TensorState& input, int index, bool with_sizes, bool with_value) {
  if (with_value) return builder.constant(input.value);
  const Shape shape = assumed_shape(input, with_sizes);
  ir::Type type = lower::type_of(builder, input, shape);
  if (input.dtype == DType::kResource) type.element = shape;
  return builder.call("argument", ir::Effect::kNone, {}, {type}, kBoundary.argument(index))[0];
}

bool has(uint32_t bits, const OpDef& op, int index, const Tensors& inputs) {
  return bits != 0 && (bits >> op.input_position(index, static_cast<int>(inputs.size())) & 1) != 0;
}

Program lower_op(const OpDef& op, const Tensors& inputs, const graph::Attrs& attrs, Specialization known) {
  try {
    graph::check_inputs(op, inputs);
  } catch (Error& error) {
    throw error.code() == ErrorCode::kType ? error.set_code(ErrorCode::kInvalidArgument) : error;
  }
  const graph::Node node{.op = &op, .inputs = inputs, .attrs = attrs};
  op.output_dtypes(node);
  ir::Builder builder;
  lower::Exprs values;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    values.push_back(
        lower_input(builder, node.input(i), i, has(known.sizes, op, i, inputs), has(known.values, op, i, inputs)));
  }
  lower::Environment environment;
  lower::Lowering lowering(builder, node, std::move(values), environment);
  op.lower(lowering);
  Program program;
  for (const lower::Expr& output : lowering.outputs) {
    builder.call("result", ir::Effect::kOrdered, {output}, {}, kBoundary.result);
    program.element_dtypes.push_back(output.type().element_dtype);
  }
  // An optimizer's step over a variable and its slots is a long formula, and worth compiling once it is hot.
  using Tiers = engine::Executable::Tiers;
  const bool has_slots = std::ranges::count(op.inputs, graph::Role::kVariable, &graph::InputDef::role) > 1;
  program.executable =
      std::make_shared<engine::Executable>(builder.finish(), has_slots ? Tiers::kBoth : Tiers::kInterpreterOnly);
  return program;
}

std::shared_ptr<const Program> find_program(const OpDef& op, const Tensors& inputs, const graph::Attrs& attrs) {
  thread_local Cache cache;
  Specialization& known = cache.specializations[&op];
  while (true) {
    Key key(cache.key);
    key.add(&op);
    key.add(uint64_t{known.sizes} << 32 | known.values);
    for (const auto& [name, value] : attrs) {
      key.add(name);
      std::visit([&](const auto& held) { key.add(held); }, value);
    }
    for (int i = 0; i < std::ssize(inputs); ++i)
      key.add(*inputs[i].state(), has(known.sizes, op, i, inputs), has(known.values, op, i, inputs));
    if (const auto found = cache.programs.find(cache.key); found != cache.programs.end()) return found->second;

    if (cache.programs.size() == kMaxCachedPrograms) cache.programs.clear();
    try {
      auto program = std::make_shared<const Program>(lower_op(op, inputs, attrs, known));
      return cache.programs[cache.key] = std::move(program);
    } catch (const lower::Needs& needs) {
      const uint32_t bit = 1U << op.input_position(needs.input, static_cast<int>(inputs.size()));
      uint32_t& bits = needs.fact == lower::Needs::kValue ? known.values : known.sizes;
      if ((bits & bit) != 0)
        fail(ErrorCode::kUnimplemented, "this op is not implemented for {} tensors",
             name_of(inputs[needs.input].dtype()));
      bits |= bit;
    }
  }
}

Tensors evaluate(const OpDef& op, Tensors& inputs, const graph::Attrs& attrs) {
  if (!op.lower) fail(ErrorCode::kRuntime, "this op exists only in graphs");
  const std::shared_ptr<const Program> program = find_program(op, inputs, attrs);
  Arrays arguments;
  for (const Tensor& input : inputs) {
    Array& value = input.state()->value;
    arguments.push_back(input.handles() == 1 ? std::move(value) : value);
  }
  static const RunOptions options;
  Tensors outputs;
  for (Array& result : program->executable->run(std::move(arguments), options)) {
    TensorState& output = *outputs.emplace_back(graph::eager_tensor(std::move(result))).state();
    output.element_dtype = program->element_dtypes[outputs.size() - 1];
    if (output.dtype == DType::kResource) output.element_shape = inputs[0].state()->element_shape;
  }
  return outputs;
}

[[maybe_unused]] const graph::Evaluator kInstalled = graph::evaluate = evaluate;

}  // namespace
}  // namespace eddyflow::api
