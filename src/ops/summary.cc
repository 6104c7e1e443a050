// What TensorBoard shows. TensorFlow 1's ops give a serialized Summary, and TensorFlow 2's write a tensor to a log.

#include "ops/summary.h"

#include <chrono>

#include "codecs/event.pb.h"
#include "codecs/png.h"
#include "codecs/tensors.h"
#include "ops/record.h"

namespace eddyflow::ops {
namespace {

proto::Event new_event() {
  proto::Event event;
  event.set_wall_time(std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  return event;
}

std::vector<double> numbers_in(const Array& array) {
  return visit_dtype(array.dtype(), [&]<class T>(T) {
    return std::vector<double>(array.elements<T>().begin(), array.elements<T>().end());
  });
}

proto::Summary::Value& add_value(proto::Summary& summary, const std::string& tag) {
  summary.add_value()->set_tag(tag);
  return *summary.mutable_value()->rbegin();
}

void add_scalars(const Arrays& inputs, const Attrs& /*attrs*/, proto::Summary& summary) {
  if (inputs[0].dims() != inputs[1].dims())
    fail(ErrorCode::kInvalidArgument, "a scalar summary needs a scalar, but got shape {}",
         inputs[1].shape().to_string());
  for (size_t i = 0; const double number : numbers_in(inputs[1]))
    add_value(summary, inputs[0].strings()[i++]).set_simple_value(static_cast<float>(number));
}

/// Each bucket is a tenth wider than the one nearer to 0.
std::vector<double> make_bucket_limits() {
  std::vector<double> limits{1e-12};
  while (limits.back() * 1.1 < 1e20) limits.push_back(limits.back() * 1.1);
  limits.push_back(std::numeric_limits<double>::max());
  std::vector<double> all;
  std::transform(limits.rbegin(), limits.rend(), std::back_inserter(all), std::negate());
  all.push_back(0);
  all.insert(all.end(), limits.begin(), limits.end());
  return all;
}

void add_histogram(const Arrays& inputs, const Attrs& /*attrs*/, proto::Summary& summary) {
  static const std::vector<double> limits = make_bucket_limits();
  const std::string& tag = only_string(inputs[0], "tag");
  proto::HistogramProto& out = *add_value(summary, tag).mutable_histo();
  out.set_min(limits.back());
  out.set_max(limits.front());
  std::vector<double> counts(limits.size());
  for (const double x : numbers_in(inputs[1])) {
    if (!std::isfinite(x))
      fail(ErrorCode::kInvalidArgument, "{} in summary histogram for: {}", std::isnan(x) ? "Nan" : "Infinity", tag);
    ++counts[std::upper_bound(limits.begin(), limits.end() - 1, x) - limits.begin()];
    out.set_min(std::min(out.min(), x));
    out.set_max(std::max(out.max(), x));
    out.set_num(out.num() + 1);
    out.set_sum(out.sum() + x);
    out.set_sum_squares(out.sum_squares() + x * x);
  }
  for (size_t i = 0; i < counts.size(); ++i) {
    // A run of empty buckets counts as one.
    if (counts[i] == 0 && i + 1 < counts.size() && counts[i + 1] == 0) continue;
    out.add_bucket_limit(limits[i]);
    out.add_bucket(counts[i]);
  }
}

/// Floats fill the range of a byte, with 0 in its middle if any is negative. A pixel that is not finite is red.
Array to_pixels(const ArrayView& image) {
  Array pixels = Array::copy_of(image);
  if (image.dtype == uint8) return pixels;
  const std::vector<double> values = numbers_in(pixels);
  const int64_t channels = image.dims.back();
  const auto is_finite = [&](int64_t i) {
    return std::ranges::all_of(std::span(values).subspan(i - i % channels, channels),
                               [](double x) { return std::isfinite(x); });
  };
  double least = 0;
  double greatest = 0;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (is_finite(i)) least = std::min(least, values[i]), greatest = std::max(greatest, std::abs(values[i]));
  }
  const float scale = greatest < 1e-6 ? 0 : (least < 0 ? 127.F : 255.F) / static_cast<float>(greatest);
  pixels = Array::uninitialized(uint8, image.dims);
  for (int64_t i = 0; uint8_t& byte : pixels.elements<uint8_t>()) {
    const float red = i % channels % 3 == 0 ? 255 : 0;
    byte = static_cast<uint8_t>(is_finite(i) ? static_cast<float>(values[i]) * scale + (least < 0 ? 128.F : 0.F) : red);
    ++i;
  }
  return pixels;
}

void require_images(const Array& images) {
  if (images.rank() != 4 || !is_plain(images.dtype()))
    fail(ErrorCode::kInvalidArgument,
         "images must be numbers of shape [count, height, width, channels], but have shape {}",
         images.shape().to_string());
}

void add_images(const Arrays& inputs, const Attrs& attrs, proto::Summary& summary) {
  require_images(inputs[1]);
  const int64_t most = attrs.get<int64_t>("max_images");
  for_each_row(inputs[1].view(), [&](int64_t i, const ArrayView& image) {
    if (i >= most) return;
    auto& out =
        *add_value(summary, only_string(inputs[0], "tag") + (most == 1 ? "/image" : fmt::format("/image/{}", i)))
             .mutable_image();
    out.set_encoded_image_string(codecs::encode_png(to_pixels(image).view()));
    out.set_height(static_cast<int>(image.dims[0]));
    out.set_width(static_cast<int>(image.dims[1]));
    out.set_colorspace(static_cast<int>(image.dims[2]));
  });
}

void add_tensor(const Arrays& inputs, const Attrs& /*attrs*/, proto::Summary& summary) {
  auto& value = add_value(summary, only_string(inputs[0], "tag"));
  codecs::write(inputs[1], *value.mutable_tensor());
  if (!value.mutable_metadata()->ParseFromString(only_string(inputs[2], "metadata")))
    fail(ErrorCode::kInvalidArgument, "`metadata` is no serialized SummaryMetadata");
}

void merge(const Arrays& inputs, const Attrs& /*attrs*/, proto::Summary& summary) {
  for (const Array& input : inputs) {
    for (const std::string& bytes : input.strings()) {
      if (!summary.MergeFromString(bytes))
        fail(ErrorCode::kInvalidArgument, "Could not parse one of the summary inputs");
    }
  }
  for (absl::flat_hash_map<std::string, int> seen; const auto& value : summary.value()) {
    if (seen[value.tag()]++ > 0 && !value.tag().empty())
      fail(ErrorCode::kInvalidArgument, "Duplicate tag {} found in summary inputs", value.tag());
  }
}

void add_summary(Record record, void (*fill)(const Arrays&, const Attrs&, proto::Summary&)) {
  record.types(graph::bit(DType::kString))
      .outputs({{DType::kString, {}}})
      .computes([fill](const Arrays& inputs, const Attrs& attrs) {
        proto::Summary summary;
        fill(inputs, attrs, summary);
        return Arrays{Array::of_strings({}, {summary.SerializeAsString()})};
      });
}

Arrays write_summary(const Arrays& inputs, const Attrs& attrs) {
  auto* log = dynamic_cast<EventLog*>(inputs[0].storage().get());
  if (log == nullptr || inputs[1].size() != 1)
    fail(ErrorCode::kInvalidArgument, "a summary needs a writer, and a step that is one number");
  proto::Event event = new_event();
  event.set_step(inputs[1].integer(0));
  add_tensor({inputs[3], inputs[2], inputs[4]}, attrs, *event.mutable_summary());
  log->add(event.SerializeAsString());
  return {};
}

/// A row for each of some equal buckets: its two edges, and its count.
Arrays count_in_buckets(const Arrays& inputs, const Attrs& attrs) {
  const std::vector<double> numbers = numbers_in(inputs[0]);
  const int64_t count = std::max<int64_t>(attrs.get<int64_t>("buckets"), 0);
  Array rows = Array::zeros(float64, {count, 3});
  if (numbers.empty() || count == 0) return {rows};
  if (!std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); }))
    fail(ErrorCode::kInvalidArgument, "a histogram needs finite numbers");
  const std::span<double> out = rows.elements<double>();
  const auto [least, greatest] = std::ranges::minmax(numbers);
  const double width = greatest / static_cast<double>(count) - least / static_cast<double>(count);
  for (int64_t i = 0; i < count; ++i) {
    out[3 * i] = least + width * static_cast<double>(i);
    out[3 * i + 1] = i + 1 == count ? greatest : least + width * static_cast<double>(i + 1);
  }
  const auto last = static_cast<double>(count - 1);
  for (const double x : numbers)
    ++out[3 * static_cast<int64_t>(width > 0 ? std::min((x - least) / width, last) : last) + 2];
  return {rows};
}

/// The width and the height as text, and then each image.
Arrays encode_images(const Arrays& inputs, const Attrs& /*attrs*/) {
  require_images(inputs[0]);
  std::vector<std::string> strings{std::to_string(inputs[0].dims()[2]), std::to_string(inputs[0].dims()[1])};
  for_each_row(inputs[0].view(),
               [&](int64_t /*i*/, const ArrayView& image) { strings.push_back(codecs::encode_png(image)); });
  const Dims dims{std::ssize(strings)};
  return {Array::of_strings(dims, std::move(strings))};
}

const Family kFamily([] {
  add_summary(op("ScalarSummary").input("tags").input("values", Role::kAny), add_scalars);
  add_summary(op("HistogramSummary").input("tag").input("values", Role::kAny), add_histogram);
  add_summary(op("ImageSummary").input("tag").input("tensor", Role::kAny).attr("max_images", int64_t{3}), add_images);
  add_summary(op("TensorSummaryV2").input("tag").input("tensor", Role::kAny).input("metadata"), add_tensor);
  add_summary(op("MergeSummary").input_list("inputs"), merge);

  op("WriteSummary")
      .input("writer", Role::kAny)
      .input("step", Role::kIndex)
      .input("tensor", Role::kAny)
      .input("tag", Role::kAny)
      .input("metadata", Role::kAny)
      .effects(Effects::kPrints)
      .no_output()
      .computes(write_summary);
  op("CountInBuckets").input("values").outputs({{float64, {kUnknown, 3}}}).computes(count_in_buckets);
  op("EncodeImages")
      .input("images")
      .types(graph::bit(uint8))
      .outputs({{DType::kString, {kUnknown}}})
      .computes(encode_images);
});

}  // namespace

EventLog::EventLog(const std::string& path) : file_(path, "", /*appends=*/true) {
  proto::Event first = new_event();
  first.set_file_version("brain.Event:2");
  add(first.SerializeAsString());
}

void EventLog::add(std::string_view event) {
  const std::lock_guard lock(mutex_);
  file_.write(event);
  file_.flush();
}

void EventLog::close() {
  const std::lock_guard lock(mutex_);
  file_.close();
}

}  // namespace eddyflow::ops
