#include "lower/lower.h"

#include <map>

#include "base/scoped.h"
#include "graph/control.h"
#include "lower/kept.h"

namespace eddyflow::lower {
namespace {

using graph::Node;
using graph::Region;
using graph::TensorState;

/// Ends the lowering of a region whose last instruction always fails.
struct Unreachable {};

/// One region, as far as it is lowered.
struct Frame {
  const Region* region;
  Frame* parent;
  Environment environment;
  absl::flat_hash_map<const TensorState*, Expr> values;
  /// By node id and output, so that a graph always gives the same program.
  std::map<std::pair<int64_t, int>, Kept> kept;
  /// In a loop's body: this iteration's number, and for a backward loop, how many are left with it.
  Expr iteration;
  Expr remaining;
  /// Empty if the region always fails.
  std::optional<Exprs> results;
};

std::pair<int64_t, int> key_of(const TensorState& tensor) { return {tensor.node->id, tensor.index}; }

/// `type`, without the sizes that varied in `earlier`.
ir::Type widen_like(ir::Type type, const ir::Type& earlier) {
  if (type.boxed || earlier.boxed) return join(type, earlier);
  for (int axis = 0; type.rank() == earlier.rank() && axis < type.rank(); ++axis) {
    if (earlier.dims[axis] == nullptr) type.dims[axis] = nullptr;
  }
  return type;
}

/// Runs an op as an eager one, once the run has shown the ranks and values that its rule needs.
Exprs lower_late(ir::Builder& builder, const Node& node, const Exprs& inputs) {
  std::vector<ir::Type> types;
  for (const Tensor& output : node.outputs) types.push_back(type_of(builder, *output.state(), output.shape()));
  if (node.op->forwards_ref && node.input(0).is_ref) types[0] = inputs[0].type();
  std::vector<std::pair<DType, Shape>> elements;
  for (const Expr& input : inputs)
    elements.emplace_back(input.type().element_dtype, input.type().element.value_or(Shape::unknown_rank()));

  const auto effect = node.op->effects == graph::Effects::kWrites ? ir::Effect::kWrites : ir::Effect::kOrdered;
  Exprs outputs =
      builder.call(node.op->name, effect, inputs, types, [op = node.op, attrs = node.attrs, elements](Call& call) {
        Tensors tensors;
        for (int i = 0; i < std::ssize(elements); ++i) {
          TensorState& state = *tensors.emplace_back(graph::eager_tensor(call.array(i))).state();
          std::tie(state.element_dtype, state.element_shape) = elements[i];
        }
        for (int i = 0; const Tensor& result : graph::evaluate(*op, tensors, attrs))
          call.set(i++, result.state()->value);
      });
  if (node.op->forwards_ref && node.input(0).is_ref) outputs[0] = inputs[0];
  return outputs;
}

class Lowerer final : Reader {
 public:
  Lowerer(const Schedule& schedule, const Boundary& boundary) : schedule_(schedule), boundary_(boundary) {}

  std::unique_ptr<ir::Program> run(const Signature& signature, const std::vector<Shape>& shapes,
                                   const Environment::Resources& resources) {
    Frame root{&signature.graph->root(), nullptr, {&resources}};
    for (int i = 0; const Tensor& feed : signature.feeds) {
      root.values[feed.state()] = builder_.call(
          "argument", ir::Effect::kNone, {}, {type_of(builder_, *feed.state(), shapes[i])}, boundary_.argument(i))[0];
      ++i;
    }
    lower_region(root, [&] {
      for (const Tensor& fetch : signature.fetches) {
        if (fetch.state()->node != nullptr) set_site(*fetch.state()->node);
        builder_.call("result", ir::Effect::kOrdered, {read(*fetch.state())}, {}, boundary_.result);
      }
      return Exprs();
    });
    return builder_.finish();
  }

 private:
  void set_site(const Node& node) { builder_.site = std::make_shared<Site>(Site{node.label(), node.location}); }

  Frame inner_frame(const Region& region) const { return {&region, frame_, frame_->environment}; }

  const Frame* open_frame(const Region& region) const {
    const Frame* frame = frame_;
    while (frame != nullptr && frame->region->origin != region.origin) frame = frame->parent;
    return frame;
  }
  bool follows(const Region& arm) const override { return open_frame(arm) != nullptr; }
  Expr position_in(const Region& body) const override {
    const Frame* frame = open_frame(body);
    ensure(frame != nullptr && frame->remaining, "a loop's values are read in a backward loop");
    return frame->region->reversed == body.reversed ? frame->iteration : frame->remaining - 1;
  }

  /// The value of a tensor. For a ref, that is the variable's handle.
  Expr value(const TensorState& tensor) {
    if (tensor.is_eager) {
      const Expr constant = builder_.constant(tensor.value);
      if (is_handle(tensor.dtype)) constant.value()->type = type_of(builder_, tensor, {});
      return constant;
    }
    for (const Frame* frame = frame_; frame != nullptr; frame = frame->parent) {
      if (const auto found = frame->values.find(&tensor); found != frame->values.end()) return found->second;
      if (const auto kept = frame->kept.find(key_of(tensor)); kept != frame->kept.end())
        return kept->second.restore(kept->second.parts, *this);
    }
    throw Error(ErrorCode::kInvalidArgument, std::string(kNotComputed));
  }

  /// The same, but a ref gives what its variable holds now.
  Expr read(const TensorState& tensor) {
    const Expr found = value(tensor);
    return found.dtype() == tensor.dtype ? found : boundary_.read_variable(frame_->environment, found, /*early=*/false);
  }

  void bind(const TensorState& tensor, Expr value) {
    // The graph may know a rank that the rule did not, from set_shape or a shape invariant.
    if (value.dtype() == tensor.dtype && !is_handle(tensor.dtype))
      value = unbox(value, builder_.type_of(tensor.dtype, tensor.shape));
    frame_->values.try_emplace(&tensor, value);
  }

  void lower_region(Frame& frame, absl::FunctionRef<Exprs()> results) {
    const Scoped inside(frame_, &frame);
    const Scoped site(builder_.site, builder_.site);
    try {
      for (const Node* node : schedule_.order(*frame.region)) {
        set_site(*node);
        is_loop(*node) ? lower_loop(*node) : is_branch(*node) ? lower_branch(*node) : lower_op(*node);
      }
      for (const auto& [tensor, depth] : schedule_.exports(*frame.region)) {
        frame.kept.try_emplace(key_of(*tensor), Kept::of(read(*tensor), depth));
      }
      frame.results = results();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kInternal) throw;
      builder_.check(builder_.truth(false),
                     error.code() >= ErrorCode::kValue ? ErrorCode::kInvalidArgument : error.code(), error.message());
    } catch (const Unreachable&) {  // NOLINT(bugprone-empty-catch): the failing check is in place
    }
    std::erase_if(frame.kept,
                  [&](const auto& entry) { return !frame.results || entry.second.depth >= frame.region->depth; });
  }

  void lower_op(const Node& node) {
    Exprs inputs;
    const int count = static_cast<int>(node.inputs.size());
    for (int i = 0; i < count; ++i) {
      const bool as_variable = node.op->input(i, count).role == graph::Role::kVariable;
      inputs.push_back(as_variable ? value(node.input(i)) : read(node.input(i)));
    }
    Lowering lowering(builder_, node, inputs, frame_->environment);
    try {
      node.op->lower(lowering);
    } catch (const Needs&) {
      lowering.outputs = lower_late(builder_, node, inputs);
      for (const Expr& input : node.op->effects == graph::Effects::kWrites ? inputs : Exprs())
        frame_->environment.variables.erase(input.value());
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) bind(node.output(i), lowering.outputs[i]);
  }

  void forget_written(const Node& node) {
    if (schedule_.footprint(node).calls_host) frame_->environment.variables.clear();
    for (const TensorState* variable : schedule_.footprint(node).written)
      frame_->environment.variables.erase(value(*variable).value());
  }

  std::vector<size_t> needed_slots(const Node& node) const {
    std::vector<size_t> slots;
    for (size_t i = 0; i < node.regions[1]->results.size(); ++i) {
      if (schedule_.needs(node, i)) slots.push_back(i);
    }
    return slots;
  }

  void lower_results(Frame& frame, const std::vector<size_t>& slots) {
    lower_region(frame, [&] {
      Exprs results;
      for (const size_t i : slots) results.push_back(read(*frame.region->results[i].state()));
      return results;
    });
  }

  Expr as_condition(Expr x) {
    x = unbox(x, {.dtype = boolean});
    require(builder_.truth(x.rank() == 0), "a condition must be a scalar, but has shape {}", {x.dims()});
    return x;
  }

  void lower_branch(const Node& node) {
    const Expr condition = as_condition(read(node.input(0)));
    const std::vector<size_t> slots = needed_slots(node);
    if (const auto known = condition.known()) {
      Frame arm = inner_frame(*node.regions[*known != 0 ? 0 : 1]);
      lower_results(arm, slots);
      if (!arm.results) throw Unreachable();
      frame_->environment = std::move(arm.environment);
      frame_->kept.merge(arm.kept);
      for (size_t j = 0; j < slots.size(); ++j) bind(*node.outputs[slots[j]].state(), (*arm.results)[j]);
      return;
    }

    ir::Branch branch(condition);
    std::array arms{inner_frame(*node.regions[0]), inner_frame(*node.regions[1])};
    for (int i = 0; i < 2; ++i) {
      const ir::Builder::Inside inside(builder_, branch.arm(i));
      lower_results(arms[i], slots);
    }
    Exprs results;
    for (size_t j = 0; j < slots.size(); ++j) {
      const auto from = [&](const Frame& arm) { return arm.results ? (*arm.results)[j] : Expr(); };
      results.push_back(branch.join(from(arms[0]), from(arms[1])));
    }
    for (int i = 0; i < 2; ++i) {
      for (auto& [key, kept] : arms[i].kept) keep_past_branch(kept, branch, condition, i, *node.regions[i]);
      frame_->kept.merge(arms[i].kept);
    }
    branch.finish();
    if (!arms[0].results && !arms[1].results) throw Unreachable();
    forget_written(node);
    for (size_t j = 0; j < slots.size(); ++j) bind(*node.outputs[slots[j]].state(), results[j]);
  }

  void lower_loop(const Node& node) {
    const std::vector<size_t> slots = needed_slots(node);
    Exprs initial;
    std::vector<ir::Type> types;
    for (const size_t i : slots) types.push_back(initial.emplace_back(read(*node.inputs[i].state())).type());

    const Schedule::Footprint& footprint = schedule_.footprint(node);
    forget_written(node);
    for (const TensorState* variable : footprint.touched) {
      const Expr handle = value(*variable);
      if (handle.dtype() == DType::kResource && !footprint.calls_host &&
          std::ranges::count(footprint.written, variable) == 0) {
        boundary_.read_variable(frame_->environment, handle, /*early=*/true);
      }
    }
    // Assume that every size stays put, and try again with those that turn out not to. An inner
    // loop remembers those between the tries of an outer one, or nesting would cost exponentially.
    if (const auto known = widest_.find(&node); known != widest_.end()) {
      std::ranges::transform(types, known->second, types.begin(), widen_like);
    }
    while (!try_loop(node, slots, initial, types)) {
    }
    widest_[&node] = std::move(types);
  }

  bool try_loop(const Node& node, const std::vector<size_t>& slots, const Exprs& initial,
                std::vector<ir::Type>& types) {
    ir::Loop loop(builder_, swaps_memory(node));
    Frame test = inner_frame(*node.regions[0]);
    Frame body = inner_frame(*node.regions[1]);
    body.iteration = loop.carry(builder_.index(0), {.dtype = int64}, ir::Role::kCounter);
    const Expr iterations = is_backward_loop(node) ? read(*node.inputs.back().state()) : Expr();
    if (iterations) {
      body.remaining =
          loop.carry(iterations, {.dtype = int64}, body.region->reversed ? ir::Role::kCountdown : ir::Role::kState);
    }
    Exprs params;
    for (size_t j = 0; j < slots.size(); ++j) {
      const bool unchanged = body.region->results[slots[j]].state() == body.region->params[slots[j]].state();
      params.push_back(unchanged ? initial[j] : loop.carry(initial[j], types[j]));
    }
    const auto bind_params = [&](Frame& frame) {
      const Scoped inside(frame_, &frame);
      for (size_t j = 0; j < slots.size(); ++j) bind(*frame.region->params[slots[j]].state(), params[j]);
    };

    Expr condition = builder_.truth(false);
    if (const ir::Builder::Inside inside(builder_, loop.test()); iterations) {
      condition = body.remaining > 0;
    } else {
      bind_params(test);
      lower_region(test, [&] { return Exprs{condition = as_condition(read(*test.region->results[0].state()))}; });
    }
    {
      const ir::Builder::Inside inside(builder_, loop.body());
      bind_params(body);
      lower_results(body, slots);
      const Exprs next = body.results.value_or(params);
      bool stable = true;
      for (size_t j = 0; j < slots.size(); ++j) {
        const ir::Type wider = join(types[j], next[j].type());
        stable &= wider == std::exchange(types[j], wider);
      }
      if (!stable) return false;
      loop.set_next(body.iteration, body.iteration + 1);
      if (iterations) loop.set_next(body.remaining, body.remaining - 1);
      for (size_t j = 0; j < slots.size(); ++j) {
        if (!loop.is_invariant(params[j])) loop.set_next(params[j], next[j]);
      }
    }

    LoopKeeper keeper(loop, *body.region);
    for (auto& [key, kept] : body.kept) keeper.add(kept);
    loop.finish(condition);
    for (auto& [key, kept] : body.kept) keeper.finish(kept);
    frame_->kept.merge(body.kept);
    for (size_t j = 0; j < slots.size(); ++j) {
      bind(*node.outputs[slots[j]].state(), loop.is_invariant(params[j]) ? params[j] : loop.result(params[j]));
    }
    bind(*node.outputs.back().state(), iterations ? iterations : loop.result(body.iteration));
    return true;
  }

  const Schedule& schedule_;
  const Boundary& boundary_;
  ir::Builder builder_;
  Frame* frame_ = nullptr;
  absl::flat_hash_map<const Node*, std::vector<ir::Type>> widest_;
};

}  // namespace

std::unique_ptr<ir::Program> lower_graph(const Signature& signature, const Schedule& schedule,
                                         const std::vector<Shape>& feed_shapes, const Environment::Resources& resources,
                                         const Boundary& boundary) {
  return Lowerer(schedule, boundary).run(signature, feed_shapes, resources);
}

}  // namespace eddyflow::lower
