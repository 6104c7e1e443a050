// Readers of the parts of neural networks. Images with their channels first are transposed on the way in and out.

#include "models/reading.h"
#include "ops/record.h"

namespace eddyflow::models {
namespace {

using Numbers = std::vector<int64_t>;

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluAlpha = 1.6732632423543772;

bool has_channels_first(const Reading& r) {
  const std::string& format = r.attr("data_format").s();
  if (format.empty() || format == "NHWC" || format == "NDHWC") return false;
  if (format != "NCHW") fail(ErrorCode::kUnimplemented, "{} with data_format={}", r.def.op(), format);
  return true;
}

Tensor channels_last(const Reading& r, const Tensor& x) {
  return has_channels_first(r) ? transpose(x, {0, 2, 3, 1}) : x;
}
Tensor as_given(const Reading& r, const Tensor& x) { return has_channels_first(r) ? transpose(x, {0, 3, 1, 2}) : x; }

/// In `roles`, `i` is images, `s` their shape, `-` an input that Eddyflow's op lacks, and `.` any other.
void add_windowed(const char* op, std::string_view roles, bool gives_images = true) {
  add_reader(op, [=](Reading& r) {
    std::vector<Operand> operands;
    for (size_t i = 0; i < roles.size(); ++i) {
      if (roles[i] == '-') continue;
      const bool reorders = roles[i] == 's' && has_channels_first(r);
      operands.emplace_back(roles[i] == 'i' ? channels_last(r, r[i])
                            : reorders      ? gather(r[i], integers(Numbers{0, 2, 3, 1}))
                                            : r[i]);
    }
    graph::Attrs attrs;
    for (auto [name, value] : r.attrs) {
      if (auto* numbers = std::get_if<Numbers>(&value);
          numbers != nullptr && numbers->size() == 4 && has_channels_first(r))
        std::rotate(numbers->begin() + 1, numbers->begin() + 2, numbers->end());
      attrs.add(name, value);
    }
    const Tensor y = call_op(op, operands, attrs);
    return gives_images ? as_given(r, y) : y;
  });
}

/// One two-dimensional convolution, whose channels are those of all the planes under the filter.
Tensor read_conv3d(Reading& r) {
  const Numbers strides = r.attr_or("strides", Numbers());
  const Numbers dilations = r.attr_or("dilations", Numbers(5, 1));
  if (has_channels_first(r) || strides.size() != 5 || dilations.size() != 5 || std::min(strides[1], dilations[1]) < 1 ||
      std::max(strides[1], dilations[1]) > 1 << 20)
    fail(ErrorCode::kValue, "`strides` and `dilations` must be 5 positive numbers");
  const Tensor in = shape(r[0]);
  const Tensor taps = shape(r[1]);
  const Tensor reach = (taps[0] - 1) * dilations[1];
  const bool is_same = r.attr("padding").s() == "SAME";
  const Tensor depth = floordiv((is_same ? in[1] : in[1] - reach) + (strides[1] - 1), strides[1]);
  const Tensor extra = maximum((depth - 1) * strides[1] + reach + 1 - in[1], 0);
  const Tensor amounts =
      reshape(stack({0, 0, floordiv(extra, 2), extra - floordiv(extra, 2), 0, 0, 0, 0, 0, 0}), {5, 2});
  const Tensor planes = expand_dims(range(0, depth, 1) * strides[1], 1) + range(0, taps[0], 1) * dilations[1];
  const Tensor stacked = transpose(gather(call_op("Pad", {r[0], amounts}), planes, 1), {0, 1, 3, 4, 2, 5});
  const Tensor y =
      call_op("Conv2D",
              {reshape(stacked, stack({in[0] * depth, in[2], in[3], taps[0] * in[4]})),
               reshape(transpose(r[1], {1, 2, 0, 3, 4}), stack({taps[1], taps[2], taps[0] * taps[3], taps[4]}))},
              {{"strides", Numbers{strides[0], strides[2], strides[3], strides[4]}},
               {"dilations", Numbers{dilations[0], dilations[2], dilations[3], dilations[4]}},
               {"padding", r.attr("padding").s()}});
  return reshape(y, concat({stack({in[0], depth}), slice(shape(y), 0, 1, 4)}, 0));
}

/// A vector along the channels, in a shape that broadcasts against `x`.
Tensor along_channels(const Reading& r, const Tensor& vector, const Tensor& x) {
  if (!has_channels_first(r)) return vector;
  return reshape(vector, concat({stack({-1}), ones_like(slice(shape(x), 0, 2, kMaxRank))}, 0));
}

Tensor sum_to_channels(const Reading& r, const Tensor& x) {
  const Tensor like = along_channels(r, fill(stack({shape(x)[has_channels_first(r) ? 1 : -1]}), false), x);
  return reshape(call_op("SumTo", {x, like}), {-1});
}

/// What normalizing and its gradient share. Half floats are computed as single ones.
struct Batch {
  Batch(const Reading& r, const Tensor& given)
      : r(r),
        x(cast(given, r[2].dtype())),
        count(cast(floordiv(size(x, int64), maximum(size(r[2], int64), 1)), x.dtype())) {}
  Tensor spread(const Tensor& vector) const { return along_channels(r, vector, x); }
  Tensor mean(const Tensor& of) const { return sum_to_channels(r, of) / count; }
  Tensor scaling(const Tensor& variance) const { return rsqrt(variance + r.attr_or("epsilon", 1e-4)); }

  const Reading& r;
  Tensor x;
  Tensor count;
  bool is_training = r.attr_or("is_training", true);
};

Tensors read_batch_norm(Reading& r) {
  const Batch batch(r, r[0]);
  const Tensor mean = batch.is_training ? batch.mean(batch.x) : r[3];
  const Tensor centered = batch.x - batch.spread(mean);
  const Tensor variance = batch.is_training ? batch.mean(square(centered)) : r[4];
  const Tensor y = centered * batch.spread(batch.scaling(variance) * r[1]) + batch.spread(r[2]);
  Tensors outputs{cast(y, r[0].dtype()), mean, variance, mean, variance};
  if (batch.is_training) outputs[2] = variance * batch.count / maximum(batch.count - 1, 1);
  if (const double rate = r.attr_or("exponential_avg_factor", 1.0); batch.is_training && rate != 1) {
    for (const int i : {1, 2}) outputs[i] = (1 - rate) * r[i + 2] + rate * outputs[i];
  }
  if (r.def.op().ends_with("V3")) outputs.push_back(zeros({}, mean.dtype()));
  return outputs;
}

Tensors read_batch_norm_gradient(Reading& r) {
  const Batch batch(r, r[1]);
  const Tensor upstream = cast(r[0], batch.x.dtype());
  const Tensor normal = (batch.x - batch.spread(r[3])) * batch.spread(batch.scaling(r[4]));
  const Tensor of_scale = sum_to_channels(r, upstream * normal);
  const Tensor of_offset = sum_to_channels(r, upstream);
  const Tensor own = batch.is_training ? upstream - batch.spread(of_offset / batch.count) -
                                             normal * batch.spread(of_scale / batch.count)
                                       : upstream;
  const Tensor none = zeros({0}, of_scale.dtype());
  return {cast(own * batch.spread(r[2] * batch.scaling(r[4])), r[1].dtype()), of_scale, of_offset, none, none};
}

const ops::Family kFamily([] {
  add_reader("Softsign", [](Reading& r) { return r[0] / (1 + abs(r[0])); });
  add_reader("LeakyRelu", [](Reading& r) { return where(r[0] > 0, r[0], r[0] * r.attr_or("alpha", 0.2)); });
  add_reader("Selu",
             [](Reading& r) { return kSeluScale * where(r[0] < 0, kSeluAlpha * call_op("Expm1", {r[0]}), r[0]); });
  // These take the upstream gradient, and then the forward op's input or output.
  add_reader("ReluGrad", [](Reading& r) { return where(r[1] > 0, r[0], 0); });
  add_reader("Relu6Grad", [](Reading& r) { return where((r[1] > 0) & (r[1] < 6), r[0], 0); });
  add_reader("LeakyReluGrad", [](Reading& r) { return where(r[1] > 0, r[0], r[0] * r.attr_or("alpha", 0.2)); });
  add_reader("EluGrad", [](Reading& r) { return where(r[1] < 0, (r[1] + 1) * r[0], r[0]); });
  add_reader("SeluGrad", [](Reading& r) { return r[0] * where(r[1] < 0, r[1] + kSeluScale * kSeluAlpha, kSeluScale); });
  add_reader("SoftplusGrad", [](Reading& r) { return r[0] * sigmoid(r[1]); });
  add_reader("SoftsignGrad", [](Reading& r) { return r[0] / square(1 + abs(r[1])); });

  add_reader("BiasAdd BiasAddV1", [](Reading& r) {
    return has_channels_first(r) ? r[0] + along_channels(r, r[1], r[0]) : call_op("BiasAdd", r.operands());
  });
  add_reader("BiasAddGrad", [](Reading& r) { return sum_to_channels(r, r[0]); });
  add_windowed("Conv2D", "i.");
  add_windowed("Conv2DBackpropInput", "s.i");
  add_windowed("Conv2DBackpropFilter", "i.i", /*gives_images=*/false);
  add_windowed("MaxPool", "i");
  add_windowed("MaxPoolGrad", "i-i");
  add_windowed("MaxPoolGradGrad", "i-i");
  add_windowed("AvgPool", "i");
  add_windowed("AvgPoolGrad", "si");
  add_reader("Conv3D", read_conv3d);
  add_readers("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", read_batch_norm);
  add_readers("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", read_batch_norm_gradient);
});

}  // namespace
}  // namespace eddyflow::models
