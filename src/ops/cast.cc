#include "ops/record.h"

namespace eddyflow {
namespace ops {
namespace {

/// As visit_dtype, for the real numbers that are only stored too.
template <class Visitor>
void visit_real(DType dtype, Visitor visitor) {
  switch (dtype) {
    case DType::kInt8: return visitor(int8_t{});
    case DType::kInt16: return visitor(int16_t{});
    case DType::kUInt16: return visitor(uint16_t{});
    case DType::kUInt32: return visitor(uint32_t{});
    case DType::kUInt64: return visitor(uint64_t{});
    case DType::kFloat16: return visitor(_Float16{});
    default: return visit_dtype(dtype, visitor);
  }
}

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> && !std::is_integral_v<From>) {
    // What no integer holds becomes the lowest, as in the CPU's own conversion.
    const auto number = static_cast<double>(value);
    if (std::is_same_v<To, uint64_t> && number >= 0 && number < 0x1p64) return static_cast<To>(number);
    return static_cast<To>(std::abs(number) < 0x1p63 ? static_cast<int64_t>(number)
                                                     : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): it is a number
  }
}

Arrays cast_stored(const Arrays& inputs, const Attrs& attrs) {
  const Array& x = inputs[0];
  if (x.dtype() == attrs.get<DType>("DstT")) return inputs;
  Array y = Array::uninitialized(attrs.get<DType>("DstT"), x.dims());
  visit_real(x.dtype(), [&]<class From>(From) {
    visit_real(y.dtype(), [&]<class To>(To) {
      std::ranges::transform(x.elements<From>(), y.elements<To>().begin(), converted<To, From>);
    });
  });
  return {y};
}

const Family kFamily([] {
  op("Cast")
      .input("x")
      .types(~(graph::bit(DType::kString) | graph::bit(DType::kResource) | graph::bit(DType::kVariant)))
      .output_from("DstT")
      .infer([](Node& node) {
        lower::infer_from_lowering(node);
        node.output().shape = node.inputs[0].shape();
      })
      .lower([](Lowering& l) {
        const DType to = l.attr<DType>("DstT");
        is_only_stored(to) || is_only_stored(l.raw(0).dtype()) ? lower_as_call(l, cast_stored)
                                                               : l.out(cast(l.in(0), to));
      })
      .gradient([](Backprop& b) { b.set(0, cast(b.upstream(), b.input(0).dtype())); });
});

}  // namespace
}  // namespace ops

Tensor cast(const Operand& x, DType dtype) { return call_op("Cast", {x}, {{"DstT", dtype}}); }

}  // namespace eddyflow
