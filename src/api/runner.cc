#include "api/runner.h"

#include "api/boundary.h"

namespace eddyflow::api {
namespace {

constexpr size_t kMaxVariants = 8;

bool fits(const Shape& shape, const Array& array) {
  return std::ranges::equal(shape.dims(), array.dims(),
                            [](int64_t wanted, int64_t got) { return wanted == kUnknown || wanted == got; });
}

}  // namespace

Array Resources::get(const graph::Node& node, absl::FunctionRef<Ref<Object>()> make) {
  const std::lock_guard lock(mutex_);
  Array& object = objects_[&node];
  if (!object) object = {DType::kResource, {}, make()};
  return object;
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
    const Tensor& feed = signature_.feeds[i];
    const graph::TensorState& state = *feed.state();
    if (arguments[i].dtype() == state.dtype && (!state.shape.has_rank() || fits(state.shape, arguments[i]))) continue;
    const Error error =
        arguments[i].dtype() == state.dtype
            ? Error(ErrorCode::kValue,
                    fmt::format("Cannot feed value of shape {} for Tensor '{}', which has shape {}",
                                arguments[i].shape().to_string(), feed.name(), state.shape.to_string()))
            : Error(ErrorCode::kType, fmt::format("Cannot feed value of dtype {} for Tensor '{}', which has dtype {}",
                                                  name_of(arguments[i].dtype()), feed.name(), name_of(state.dtype)));
    throw Error(error).at(state.node->label(), state.node->location);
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
