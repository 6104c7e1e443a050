// Convolution of NHWC inputs with HWIO filters.

#include "kernels/convolution.h"

#include "ops/sweep.h"

namespace eddyflow {
namespace ops {
namespace {

struct Geometry {
  Expr batch;
  Expr in_channels;
  Expr out_channels;
  Sweeps sweeps;

  Exprs input_dims() const { return {batch, sweeps[0].input, sweeps[1].input, in_channels}; }
  Exprs output_dims() const { return {batch, sweeps[0].output, sweeps[1].output, out_channels}; }
};

Geometry geometry_of(const Lowering& l, const Exprs& input, const Exprs& filter) {
  require(l.builder.truth(input.size() == 4 && filter.size() == 4), "expected shapes of rank 4, but got {} and {}",
          {input, filter});
  require_shape(input);
  require_shape(filter);
  const Expr channels = require_equal(input[3], filter[2],
                                      "the input of shape {} and the filter of shape {} differ in their input channels "
                                      "(grouped convolution is not implemented)",
                                      {input, filter});
  Geometry geometry{input[0], channels, filter[3]};
  for (int axis = 0; axis < 2; ++axis)
    geometry.sweeps[axis] = sweep_of(l, input, axis, filter[axis], spatial_attr(l, "dilations", axis));
  return geometry;
}

using Kernel = void (*)(const kernels::Convolution&, std::byte*, std::byte*, std::byte*);

/// `out_channels` is the last size of the kernel's second operand, whichever that is.
Expr run(const char* name, Kernel kernel, const Geometry& g, const std::array<Expr, 2>& operands, const Exprs& dims) {
  return call_on_windows(
      name, g.input_dims(), g.sweeps, operands, dims,
      [kernel](const kernels::Windows& windows, const ArrayView& first, const ArrayView& second, const ArrayView& out) {
        kernel({windows, second.dims.back()}, first.bytes, second.bytes, out.bytes);
      });
}

void lower_convolution(Lowering& l) {
  const Expr input = l.ranked(0, 4);
  const Expr filter = l.ranked(1, 4);
  const Geometry g = geometry_of(l, input.dims(), filter.dims());
  l.out(run("convolve", kernels::convolve, g, {input, filter}, g.output_dims()));
}

void lower_filter_gradient(Lowering& l) {
  const Expr input = l.ranked(0, 4);
  const Exprs filter = l.indices(1);
  const Geometry g = geometry_of(l, input.dims(), filter);
  const Expr upstream = with_shape(l.ranked(2, 4), g.output_dims());
  l.out(run("convolve_to_filter", kernels::convolve_to_filter, g, {input, upstream}, filter));
}

void lower_input_gradient(Lowering& l) {
  const Exprs input = l.indices(0);
  const Expr filter = l.ranked(1, 4);
  const Geometry g = geometry_of(l, input, filter.dims());
  const Expr upstream = with_shape(l.ranked(2, 4), g.output_dims());
  l.out(run("convolve_to_images", kernels::convolve_to_images, g, {upstream, filter}, input));
}

// Each of the three is linear in both its tensors, and their gradients are the other two.
Tensor convolve(const Backprop& b, const Tensor& input, const Tensor& filter) {
  return call_op("Conv2D", {input, filter}, b.node.attrs);
}
Tensor to_input(const Backprop& b, const Tensor& like, const Tensor& filter, const Tensor& upstream) {
  return call_op("Conv2DBackpropInput", {shape(like), filter, upstream}, b.node.attrs);
}
Tensor to_filter(const Backprop& b, const Tensor& input, const Tensor& like, const Tensor& upstream) {
  return call_op("Conv2DBackpropFilter", {input, shape(like), upstream}, b.node.attrs);
}

Record convolution(const char* name) {
  return op(name).attr("dilations", std::vector<int64_t>{1, 1, 1, 1}).types(kFloating);
}

const Family kFamily([] {
  convolution("Conv2D").input("input").input("filter").lower(lower_convolution).gradient([](Backprop& b) {
    b.give(0, [&] { return to_input(b, b.input(0), b.input(1), b.upstream()); });
    b.give(1, [&] { return to_filter(b, b.input(0), b.input(1), b.upstream()); });
  });
  convolution("Conv2DBackpropInput")
      .input("input_sizes", Role::kIndex)
      .input("filter")
      .input("out_backprop")
      .outputs([](const Node& node) { return graph::DTypes{node.input(1).dtype}; })
      .lower(lower_input_gradient)
      .gradient([](Backprop& b) {
        b.give(1, [&] { return to_filter(b, b.upstream(), b.input(1), b.input(2)); });
        b.give(2, [&] { return convolve(b, b.upstream(), b.input(1)); });
      });
  convolution("Conv2DBackpropFilter")
      .input("input")
      .input("filter_sizes", Role::kIndex)
      .input("out_backprop")
      .lower(lower_filter_gradient)
      .gradient([](Backprop& b) {
        b.give(0, [&] { return to_input(b, b.input(0), b.upstream(), b.input(2)); });
        b.give(2, [&] { return convolve(b, b.input(0), b.upstream()); });
      });
});

}  // namespace
}  // namespace ops

Tensor conv2d(const Operand& input, const Operand& filter, int stride, const std::string& padding) {
  return call_op("Conv2D", {input, filter},
                 {{"strides", std::vector<int64_t>{1, stride, stride, 1}}, {"padding", padding}});
}

}  // namespace eddyflow
