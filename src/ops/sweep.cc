#include "ops/sweep.h"

namespace eddyflow::ops {

int64_t spatial_attr(const Lowering& l, const char* name, int axis) {
  const auto& values = l.attr<std::vector<int64_t>>(name);
  if (values.size() != 4 || std::ranges::min(values) < 1 ||
      std::ranges::max(values) > std::numeric_limits<int32_t>::max()) {
    fail(ErrorCode::kInvalidArgument, "`{}` must be 4 positive numbers", name);
  }
  if (values[0] != 1 || values[3] != 1)
    fail(ErrorCode::kUnimplemented, "`{}` along the batch or the channels is not implemented", name);
  return values[axis + 1];
}

Sweep sweep_of(const Lowering& l, const Exprs& images, int axis, Expr taps, int64_t dilation) {
  const auto& padding = l.attr<std::string>("padding");
  if (padding != "SAME" && padding != "VALID")
    fail(ErrorCode::kInvalidArgument, "`padding` must be 'SAME' or 'VALID', not '{}'", padding);
  const bool same = padding == "SAME";
  Sweep s{images[axis + 1], taps, l.builder.index(spatial_attr(l, "strides", axis)), l.builder.index(dilation)};
  s.reach = (s.taps - 1) * s.dilation;
  require((s.taps > 0) & ((s.reach <= s.input) | l.builder.truth(same)),
          "a window of {} taps, {} apart, does not fit axis {} of the input of shape {}",
          {taps, dilation, axis + 1, images});
  s.output = ceil_div(same ? s.input : s.input - s.reach, s.stride);
  const Expr extra = same ? max((s.output - 1) * s.stride + s.reach + 1 - s.input, 0) : l.builder.index(0);
  s.pad_before = extra / 2;
  return s;
}

Expr call_on_windows(std::string name, const Exprs& images, const Sweeps& sweeps, const std::array<Expr, 2>& tensors,
                     const Exprs& dims, WindowRoutine routine) {
  // The sizes go first, since a call's first operand is the one that it may overwrite.
  Exprs operands{images[0], images[3]};
  for (const Sweep& s : sweeps)
    operands.insert(operands.end(), {s.input, s.output, s.taps, s.stride, s.dilation, s.pad_before});
  operands.insert(operands.end(), tensors.begin(), tensors.end());
  return images[0].builder().call(
      std::move(name), Effect::kNone, operands, {{.dtype = tensors[0].dtype(), .dims = values_of(dims)}},
      [routine = std::move(routine)](Call& call) {
        int operand = 0;
        const auto next = [&] { return call.integer(operand++); };
        const auto axis = [&] { return kernels::WindowAxis{next(), next(), next(), next(), next(), next()}; };
        const ArrayView out = call.allocate(0);
        const kernels::Windows windows{out.dtype, next(), next(), axis(), axis()};
        if (out.size() > 0) routine(windows, call.view(operand), call.view(operand + 1), out);
      })[0];
}

}  // namespace eddyflow::ops
