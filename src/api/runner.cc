#include "api/runner.h"

#include "api/boundary.h"

namespace eddyflow::api {
namespace {

constexpr size_t kMaxVariants = 8;

/// TensorFlow words this message with Python's tuples, and people search for those words.
std::string as_tuple(const Shape& shape) {
  const std::string list = shape.to_string();
  return fmt::format("({}{})", list.substr(1, list.size() - 2), shape.rank() == 1 ? "," : "");
}

void check_feed(const Tensor& feed, const Array& value) {
  const graph::TensorState& state = *feed.state();
  const auto refuse = [&](ErrorCode code, std::string_view what, std::string_view got, std::string_view wanted) {
    throw Error(code, fmt::format("Cannot feed value of {0} {1} for Tensor '{2}', which has {0} {3}", what, got,
                                  feed.name(), wanted))
        .at(state.node->label(), state.node->location);
  };
  if (value.dtype() != state.dtype) refuse(ErrorCode::kType, "dtype", name_of(value.dtype()), name_of(state.dtype));
  if (!fits(state.shape, value)) refuse(ErrorCode::kValue, "shape", as_tuple(value.shape()), as_tuple(state.shape));
}

}  // namespace

Array Resources::get(const graph::Node& node, absl::FunctionRef<Ref<Object>()> make) {
  const std::lock_guard lock(mutex_);
  Array& object = objects_[&node];
  if (!object) object = {DType::kResource, {}, make()};
  return object;
}

Tensor Resources::variable(const Tensor& declared) {
  const graph::TensorState* state = declared.state()->variable();
  if (state == nullptr || state->node == nullptr || !state->node->op->is_source)
    fail(ErrorCode::kType, "'{}' is not a variable of a graph", declared.name());
  Tensor handle = graph::eager_tensor(get(*state->node, [&] { return make<VariableState>(state->node->name); }));
  handle.state()->element_dtype = state->value_dtype();
  handle.state()->element_shape = state->element_shape;
  return handle;
}

Runner::Runner(lower::Signature signature, std::shared_ptr<Resources> resources)
    : signature_(std::move(signature)), schedule_(signature_), resources_(std::move(resources)) {}

Arrays (*Runner::host_execute)(engine::Executable&, Arrays, const RunOptions&) = nullptr;

Arrays Runner::run(Arrays arguments, const RunOptions& options) {
  const auto executable = prepare(arguments);
  return host_execute == nullptr ? executable->run(std::move(arguments), options)
                                 : host_execute(*executable, std::move(arguments), options);
}

std::vector<Shape> Runner::shapes_for(const Arrays& arguments) const {
  std::vector<Shape> shapes;
  for (const Array& argument : arguments) shapes.push_back(argument.shape());
  for (const Variant& variant : variants_) {
    if (!std::ranges::equal(variant.shapes, shapes, {}, &Shape::rank, &Shape::rank)) continue;
    std::ranges::transform(variant.shapes, shapes, shapes.begin(), &Shape::common_with);
  }
  return shapes;
}

std::shared_ptr<engine::Executable> Runner::prepare(const Arrays& arguments) {
  if (arguments.size() != signature_.feeds.size())
    fail(ErrorCode::kType, "expected {} arguments, but got {}", signature_.feeds.size(), arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    check_feed(signature_.feeds[i], arguments[i]);
  }

  const std::lock_guard lock(mutex_);
  for (const Variant& variant : variants_) {
    if (std::ranges::equal(variant.shapes, arguments, fits)) return variant.executable;
  }
  std::vector<Shape> shapes = shapes_for(arguments);
  auto program =
      lower_graph(signature_, schedule_, shapes, std::bind_front(&Resources::get, resources_.get()), kBoundary);
  auto executable = std::make_shared<engine::Executable>(std::move(program), engine::Executable::Tiers::kBoth);
  if (variants_.size() == kMaxVariants) variants_.erase(variants_.begin());
  return variants_.emplace_back(Variant{std::move(shapes), std::move(executable)}).executable;
}

const Array& value_of(const Tensor& tensor) {
  if (!tensor.is_eager()) fail(ErrorCode::kType, "expected a value, but '{}' is a tensor of a graph", tensor.name());
  return tensor.state()->value;
}

}  // namespace eddyflow::api
