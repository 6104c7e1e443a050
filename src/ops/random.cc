#include "ops/random.h"

#include "ops/record.h"
#include "runtime/random_state.h"

namespace eddyflow {
namespace ops {
namespace {

/// `parameters` are the inputs between the shape and the stream.
void lower_draw(Lowering& l, DType dtype, Exprs parameters,
                const std::function<void(kernels::Philox, Call&, const ArrayView&)>& fill) {
  const Exprs dims = l.indices(0);
  require_shape(dims);
  const bool has_stream = l.input_count() > 1 + std::ssize(parameters);
  const auto own_stream = [&] { return make<RandomState>(l.attr<int64_t>("seed"), l.attr<int64_t>("seed2")); };
  parameters.insert(parameters.begin(), has_stream ? l.raw(l.input_count() - 1) : l.resource(own_stream));
  l.outputs = l.builder.call(l.node.op->name, Effect::kOrdered, parameters, {{.dtype = dtype, .dims = values_of(dims)}},
                             [fill](Call& call) {
                               const ArrayView out = call.allocate(0);
                               fill(call.as<RandomState>(0).reserve(out.size()), call, out);
                             });
}

Record random_op(const char* name) {
  return op(name)
      .input("shape", Role::kIndex)
      .attr("seed", int64_t{0})
      .attr("seed2", int64_t{0})
      .effects(Effects::kOrdered);
}

void add_distribution(const char* name, void (*fill)(kernels::Philox, const ArrayView&)) {
  random_op(name).optional_input("stream", Role::kAny).output_from("dtype").lower([fill](Lowering& l) {
    const DType dtype = l.attr<DType>("dtype");
    if (!is_floating(dtype)) fail(ErrorCode::kType, "`dtype` must be float32 or float64, not {}", name_of(dtype));
    lower_draw(l, dtype, {}, [fill](kernels::Philox from, Call& /*call*/, const ArrayView& out) { fill(from, out); });
  });
}

const Family kFamily([] {
  add_distribution("RandomUniform", kernels::fill_uniform);
  add_distribution("RandomStandardNormal", kernels::fill_normal);
  add_distribution("TruncatedNormal", kernels::fill_truncated_normal);

  random_op("RandomUniformInt")
      .input("minval")
      .input("maxval")
      .optional_input("stream", Role::kAny)
      .types(graph::bit(int32) | graph::bit(int64))
      .outputs([](const Node& node) { return graph::DTypes{node.input(1).dtype}; })
      .lower([](Lowering& l) {
        require_at_run_time(l.index(1) < l.index(2), "`minval` must be below `maxval`, but they are {} and {}",
                            {l.index(1), l.index(2)});
        lower_draw(l, l.raw(1).dtype(), {l.index(1), l.index(2)},
                   [](kernels::Philox from, Call& call, const ArrayView& out) {
                     fill_uniform_integers(from, call.integer(1), call.integer(2), out);
                   });
      });
});

/// TensorFlow's graph seed when only an op seed is given.
constexpr int64_t kDefaultGraphSeed = 87654321;

Tensor draw(const char* name, const Shape& shape, int64_t seed, DType dtype, SourceLocation where) {
  const graph::LocationScope location(where);
  std::vector<Operand> operands{integers(shape.dims(), int64)};
  const graph::Graph* graph = graph::current_graph();
  if (graph == nullptr || graph->is_function()) operands.emplace_back(make_random_stream(kDefaultGraphSeed, seed));
  return call_op(name, operands,
                 {{"dtype", dtype}, {"seed", kDefaultGraphSeed}, {"seed2", operands.size() == 1 ? seed : 0}});
}

}  // namespace

Tensor make_random_stream(int64_t seed, int64_t seed2) {
  Tensor handle = graph::eager_tensor({DType::kResource, {}, make<RandomState>(seed, seed2)});
  handle.state()->element_dtype = int64;
  return handle;
}

}  // namespace ops

Tensor random_uniform(const Shape& shape, int64_t seed, DType dtype, SourceLocation where) {
  return ops::draw("RandomUniform", shape, seed, dtype, where);
}
Tensor random_normal(const Shape& shape, int64_t seed, DType dtype, SourceLocation where) {
  return ops::draw("RandomStandardNormal", shape, seed, dtype, where);
}

}  // namespace eddyflow
