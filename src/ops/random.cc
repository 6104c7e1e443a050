#include "ops/random.h"

#include "kernels/samplers.h"
#include "ops/selection.h"
#include "ops/state.h"
#include "runtime/random_state.h"

namespace eddyflow {
namespace ops {
namespace {

using kernels::Philox;

constexpr auto kBlocksPerValue = static_cast<double>(kernels::kBlocksPerValue);
constexpr graph::DTypeSet kIntegers = graph::bit(int32) | graph::bit(int64);

/// A generator's state is the two halves of the counter, and then the key.
Philox from_state(const ArrayView& state) {
  const std::span<const uint64_t> words = state.elements<uint64_t>();
  return {words[2], words[1], words[0]};
}

bool is_stateless(const Lowering& l) { return l.node.op->effects == Effects::kNone; }

/// What a sampler makes. `fill` finds the parameters among the operands of its call, from 0 on.
struct Sample {
  DType dtype;
  Exprs dims;
  std::function<void(Philox, Call&, const ArrayView&)> fill;
  Exprs parameters;
  /// How far a stream moves on, if not by kBlocksPerValue for each element.
  Expr blocks;
};

/// Moves the op's stream on, and gives where it stood as a generator's state. The drawing itself is
/// then without effects, so a long loop need not remember what it drew.
Expr reserve(const Lowering& l, Expr blocks) {
  const auto own_stream = [&] { return make<RandomState>(l.attr<int64_t>("seed"), l.attr<int64_t>("seed2")); };
  const bool has_stream = l.input_count() == std::ssize(l.node.op->inputs);
  const Expr stream = has_stream ? l.raw(l.input_count() - 1) : l.resource(own_stream);
  return l.builder.call("reserve", Effect::kOrdered, {stream, blocks}, {l.builder.type_of(int64, {3})}, [](Call& call) {
    const Philox first = call.as<RandomState>(0).reserve(call.integer(1));
    std::ranges::copy(std::array{first.block, first.stream, first.key}, call.allocate(0).elements<uint64_t>().begin());
  })[0];
}

Expr draw(const Lowering& l, Sample sample) {
  require_shape(sample.dims);
  const bool is_state = !is_stateless(l) || l.attr<bool>("seed_is_state");
  const Expr seed = is_stateless(l)
                        ? l.ranked(l.input_count() - 1, 1)
                        : reserve(l, sample.blocks ? sample.blocks : product(l.builder, sample.dims) * kBlocksPerValue);
  const int length = is_state ? 3 : 2;
  require(eq(seed.dim(0), length), "`seed` must have shape [{}], but has shape {}", {length, seed.dims()});
  const int source = static_cast<int>(sample.parameters.size());
  sample.parameters.push_back(cast(seed, int64));
  const ir::Type type{.dtype = sample.dtype, .dims = values_of(sample.dims)};
  return l.builder.call(l.node.op->name, Effect::kNone, sample.parameters, {type}, [=, fill = sample.fill](Call& call) {
    const ArrayView given = call.view(source);
    const std::span<const uint64_t> seeds = given.elements<uint64_t>();
    fill(is_state ? from_state(given) : Philox::from_seeds(seeds[0], seeds[1]), call, call.allocate(0));
  })[0];
}

/// Adds a sampler twice: with a stream for its last input, and with a seed.
void add_sampler(const char* stateful, const char* stateless, const std::function<Record(Record)>& declare) {
  declare(op(stateful))
      .optional_input("stream", Role::kAny)
      .attr("seed", int64_t{0})
      .attr("seed2", int64_t{0})
      .effects(Effects::kOrdered);
  declare(op(stateless)).input("seed", Role::kIndex).attr("seed_is_state", false);
}

DType checked_dtype(const Lowering& l, const char* attr, graph::DTypeSet allowed) {
  const DType dtype = l.attr<DType>(attr);
  if ((allowed & graph::bit(dtype)) == 0) fail(ErrorCode::kType, "`{}` cannot be {}", attr, name_of(dtype));
  return dtype;
}

void add_distribution(const char* stateful, const char* stateless, graph::DTypeSet types,
                      void (*fill)(Philox, const ArrayView&)) {
  add_sampler(stateful, stateless, [=](Record record) {
    return record.input("shape", Role::kIndex).attr("dtype", float32).output_from("dtype").lower([=](Lowering& l) {
      l.out(draw(l, {checked_dtype(l, "dtype", types), l.indices(0),
                     [fill](Philox from, Call& /*call*/, const ArrayView& out) { fill(from, out); }}));
    });
  });
}

void lower_integers(Lowering& l) {
  const Exprs dims = l.indices(0);
  // An empty range is no mistake if nothing is drawn from it.
  require_at_run_time((l.index(1) < l.index(2)) | eq(product(l.builder, dims), 0),
                      "`minval` must be below `maxval`, but they are {} and {}", {l.index(1), l.index(2)});
  const auto fill = [](Philox from, Call& call, const ArrayView& out) {
    fill_uniform_integers(from, call.integer(0), call.integer(1), out);
  };
  l.out(draw(l, {l.raw(1).dtype(), dims, fill, {l.index(1), l.index(2)}}));
}

/// The second output is the order that the rows were taken in.
void lower_shuffle(Lowering& l) {
  const Expr value = l.in(0);
  const Expr count = value.rank() == 0 ? l.builder.index(1) : value.dim(0);
  const auto fill = [](Philox from, Call& /*call*/, const ArrayView& out) { fill_permutation(from, out); };
  const Expr order = draw(l, {int64, {count}, fill, {}, (count + 2) / 4});
  l.outputs = {value.rank() == 0 ? value : Selection::along(value, order, 0).gather(), order};
}

void shuffle_gradient(Backprop& b) {
  if (b.input(0).shape() == Shape{}) return pass_gradient(b);
  b.set(0, call_op("GatherAdd", {zeros_like(b.input(0)), b.output(1), 0, b.upstream()}));
}

void lower_multinomial(Lowering& l) {
  const Expr logits = l.ranked(0, 2);
  const Expr samples = l.index(1);
  require(logits.dim(1) > 0, "`logits` needs at least one class, but has shape {}", {logits.dims()});
  // A class whose logit is not finite is never drawn.
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Expr finite = map(Fn::kAbs, logits) < kInfinity;
  const Expr top = reduce(Fn::kMax, select(finite, logits, literal(logits, -kInfinity)), 0b10);
  const Expr weights = map(Fn::kExp, cast(logits, float64) - cast(top, float64));
  const auto fill = [](Philox from, Call& call, const ArrayView& out) { fill_categorical(from, call.view(0), out); };
  const Expr drawn = draw(l, {int64,
                              {logits.dim(0), samples},
                              fill,
                              {select(finite, weights, literal(weights, 0))},
                              logits.dim(0) * ((samples + 3) / 4) * (8 * kBlocksPerValue)});
  l.out(cast(drawn, checked_dtype(l, "output_dtype", kIntegers)));
}

/// Samples of float64 for each parameter in input 1. Only a stateless op's `shape` includes theirs.
Expr draw_by_parameter(const Lowering& l, void (*fill)(Philox, const ArrayView&, const ArrayView&)) {
  const Expr parameters = cast(l.in(1), float64);
  const Exprs own = parameters.dims();
  Exprs dims = l.indices(0);
  if (!is_stateless(l)) dims.insert(dims.end(), own.begin(), own.end());
  Expr fits = l.builder.truth(own.size() <= dims.size());
  for (size_t i = 1; i <= std::min(own.size(), dims.size()); ++i)
    fits = fits & eq(own[own.size() - i], dims[dims.size() - i]);
  require(fits, "`shape` must end with the parameters' shape {}, but is {}", {own, dims});
  return draw(l, {float64,
                  dims,
                  [fill](Philox from, Call& call, const ArrayView& out) { fill(from, call.view(0), out); },
                  {parameters}});
}

/// Moves a generator's state past as many values as the product of `delta`, and gives the old one.
void lower_skip(Lowering& l) {
  const Expr blocks = product(l.builder, l.indices(1)) * kBlocksPerValue;
  l.out(update_variable(l, 0, [blocks](const Lowering& l, Expr old) {
    const Expr state = with_shape(old, {l.builder.index(3)});
    const Expr low = element(state, 0);
    const Expr sum = low + blocks;
    // Adding the lowest integer turns the signed comparison into an unsigned one.
    const Expr lowest = l.builder.index(std::numeric_limits<int64_t>::min());
    const Expr carry = cast(sum + lowest < low + lowest, int64);
    return size_vector(l.builder, {sum, element(state, 1) + carry, element(state, 2)}, int64);
  }));
}

const Family kFamily([] {
  add_distribution("RandomUniform", "StatelessRandomUniform", kFloating, kernels::fill_uniform);
  add_distribution("RandomStandardNormal", "StatelessRandomNormal", kFloating, kernels::fill_normal);
  add_distribution("TruncatedNormal", "StatelessTruncatedNormal", kFloating, kernels::fill_truncated_normal);
  add_distribution("RandomUniformFullInt", "StatelessRandomUniformFullInt", kIntegers,
                   [](Philox from, const ArrayView& out) { fill_uniform_integers(from, 0, 0, out); });

  const auto like_input_1 = [](const Node& node) { return graph::DTypes{node.input(1).dtype}; };
  add_sampler("RandomUniformInt", "StatelessRandomUniformInt", [&](Record record) {
    return record.input("shape", Role::kIndex)
        .input("minval")
        .input("maxval")
        .types(kIntegers)
        .outputs(like_input_1)
        .lower(lower_integers);
  });
  add_sampler("RandomShuffle", "StatelessShuffle", [](Record record) {
    return record.input("value")
        .outputs([](const Node& node) { return graph::DTypes{node.input(0).dtype, int64}; })
        .lower(lower_shuffle)
        .gradient(shuffle_gradient);
  });
  add_sampler("Multinomial", "StatelessMultinomial", [](Record record) {
    return record.input("logits")
        .input("num_samples", Role::kIndex)
        .types(kFloating)
        .attr("output_dtype", int64)
        .output_from("output_dtype")
        .lower(lower_multinomial);
  });
  add_sampler("RandomGamma", "StatelessRandomGammaV2", [&](Record record) {
    return record.input("shape", Role::kIndex)
        .input("alpha")
        .types(kFloating)
        .outputs(like_input_1)
        .lower([](Lowering& l) { l.out(cast(draw_by_parameter(l, kernels::fill_gamma), l.raw(1).dtype())); })
        .gradient([](Backprop& /*b*/) {
          fail(ErrorCode::kUnimplemented, "the gradient of a gamma sample in `alpha` is not implemented");
        });
  });
  add_sampler("RandomPoissonV2", "StatelessRandomPoisson", [](Record record) {
    return record.input("shape", Role::kIndex)
        .input("rate")
        .types(kNumeric)
        .attr("dtype", int64)
        .output_from("dtype")
        .lower([](Lowering& l) {
          l.out(cast(draw_by_parameter(l, kernels::fill_poisson), checked_dtype(l, "dtype", kFloating | kIntegers)));
        });
  });

  op("RngReadAndSkip")
      .input("resource", Role::kVariable)
      .input("delta", Role::kIndex)
      .types(graph::bit(int64))
      .output(int64)
      .effects(Effects::kWrites)
      .lower(lower_skip);
});

/// TensorFlow's graph seed when only an op seed is given.
constexpr int64_t kDefaultGraphSeed = 87654321;

Tensor seeded(const char* name, const Shape& shape, int64_t seed, DType dtype, SourceLocation where) {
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

void restart_random_stream(const Tensor& stream) {
  static_cast<RandomState&>(*stream.state()->value.storage()).restart();
}

}  // namespace ops

Tensor random_uniform(const Shape& shape, int64_t seed, DType dtype, SourceLocation where) {
  return ops::seeded("RandomUniform", shape, seed, dtype, where);
}
Tensor random_normal(const Shape& shape, int64_t seed, DType dtype, SourceLocation where) {
  return ops::seeded("RandomStandardNormal", shape, seed, dtype, where);
}

}  // namespace eddyflow
