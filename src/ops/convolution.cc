// A convolution is a product of the filter with a strided view of the padded input's patches.
// Inputs are NHWC and filters HWIO.

#include "ops/sweep.h"

namespace eddyflow {
namespace ops {
namespace {

struct Geometry {
  Expr batch;
  Expr in_channels;
  Expr out_channels;
  std::array<Sweep, 2> sweeps;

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

/// `image` on a canvas of zeros, with its pixels `step` apart from `start`.
Expr place(Expr image, const std::array<Expr, 2>& size, const std::array<Expr, 2>& start,
           const std::array<Expr, 2>& step) {
  Window window = Window::whole(image);
  for (int axis = 0; axis < 2; ++axis) {
    window.starts[axis + 1] = start[axis];
    window.axes[axis + 1].step = step[axis];
  }
  return update(zeros(image.builder(), image.dtype(), {image.dim(0), size[0], size[1], image.dim(3)}), window, image);
}

/// A matrix with one row for each position of the filter, and one column for each tap and channel.
Expr patches(Expr image, const Geometry& g, const std::array<Expr, 2>& positions, const std::array<Expr, 2>& step) {
  Window window = Window::whole(image);
  const auto& [h, w] = g.sweeps;
  window.axes = {window.axes[0],          {positions[0], 1, step[0]}, {positions[1], 2, step[1]},
                 {h.taps, 1, h.dilation}, {w.taps, 2, w.dilation},    window.axes[3]};
  return reshape(view(image, window), {g.batch * positions[0] * positions[1], h.taps * w.taps * image.dim(3)});
}

Expr input_patches(Expr input, const Geometry& g) {
  const auto& [h, w] = g.sweeps;
  const Expr one = input.builder().index(1);
  return patches(place(input, {h.padded, w.padded}, {h.pad_before, w.pad_before}, {one, one}), g, {h.output, w.output},
                 {h.stride, w.stride});
}

void lower_convolution(Lowering& l) {
  const Expr input = l.ranked(0, 4);
  const Expr filter = l.ranked(1, 4);
  const Geometry g = geometry_of(l, input.dims(), filter.dims());
  const Expr rows = input_patches(input, g);
  l.out(reshape(matmul(rows, reshape(filter, {rows.dim(1), g.out_channels})), g.output_dims()));
}

void lower_filter_gradient(Lowering& l) {
  const Expr input = l.ranked(0, 4);
  const Exprs filter = l.indices(1);
  const Geometry g = geometry_of(l, input.dims(), filter);
  const Expr rows = input_patches(input, g);
  const Expr upstream = reshape(with_shape(l.ranked(2, 4), g.output_dims()), {rows.dim(0), g.out_channels});
  l.out(reshape(matmul(rows, upstream, /*transpose_a=*/true), filter));
}

/// The convolution of the spread-out upstream gradient with the mirrored filter.
void lower_input_gradient(Lowering& l) {
  const Exprs input = l.indices(0);
  const Expr filter = l.ranked(1, 4);
  const Geometry g = geometry_of(l, input, filter.dims());
  const auto& [h, w] = g.sweeps;
  const Expr one = l.builder.index(1);
  const Expr spread = place(with_shape(l.ranked(2, 4), g.output_dims()), {h.input + h.reach, w.input + w.reach},
                            {h.reach - h.pad_before, w.reach - w.pad_before}, {h.stride, w.stride});
  const Expr rows = patches(spread, g, {h.input, w.input}, {one, one});

  Window mirrored = Window::whole(filter);
  for (int axis = 0; axis < 2; ++axis) {
    mirrored.starts[axis] = filter.dim(axis) - 1;
    mirrored.axes[axis].step = -one;
  }
  std::swap(mirrored.axes[2], mirrored.axes[3]);
  l.out(reshape(matmul(rows, reshape(view(filter, mirrored), {rows.dim(1), g.in_channels})), input));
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
