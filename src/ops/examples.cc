// Parsing serialized tf.train.Examples into dense and sparse tensors.

#include "codecs/example.pb.h"
#include "ops/record.h"

namespace eddyflow::ops {
namespace {

using proto::Feature;

// The inputs are the records, their names, three lists of keys, and a default for each dense key.
constexpr int kSparseKeys = 2;
constexpr int kDenseKeys = 3;
constexpr int kRaggedKeys = 4;
constexpr int kDefaults = 5;

template <class T>
const auto* values_in(const Feature& feature) {
  if constexpr (std::is_same_v<T, float>) {
    return feature.has_float_list() ? &feature.float_list().value() : nullptr;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return feature.has_int64_list() ? &feature.int64_list().value() : nullptr;
  } else {
    return feature.has_bytes_list() ? &feature.bytes_list().value() : nullptr;
  }
}

template <class T>
std::span<const T> elements_of(const Array& array) {
  if constexpr (std::is_same_v<T, std::string>) {
    return array.strings();
  } else {
    return array.elements<T>();
  }
}

/// One feature of every record, end to end.
template <class T>
struct Column {
  Column(std::span<const proto::Example* const> records, const std::string& key) {
    for (const proto::Example* record : records) {
      const auto found = record->features().feature().find(key);
      const bool is_there =
          found != record->features().feature().end() && found->second.kind_case() != Feature::KIND_NOT_SET;
      const auto* list = is_there ? values_in<T>(found->second) : nullptr;
      if (is_there && list == nullptr)
        fail(ErrorCode::kInvalidArgument, "Key: {}. Data types don't match: record {} holds another kind of list", key,
             counts.size());
      counts.push_back(is_there ? list->size() : kAbsent);
      if (is_there) values.insert(values.end(), list->begin(), list->end());
    }
  }

  int64_t longest() const { return counts.empty() ? 0 : std::max<int64_t>(std::ranges::max(counts), 0); }

  static constexpr int64_t kAbsent = -1;
  std::vector<T> values;
  std::vector<int64_t> counts;
};

template <class T>
Array to_array(std::vector<T> values, const Dims& dims) {
  if constexpr (std::is_same_v<T, std::string>) {
    return Array::of_strings(dims, std::move(values));
  } else {
    return Array::copy_of({dtype_of<T>(), dims, reinterpret_cast<std::byte*>(values.data())});
  }
}

/// If the first size of `shape` is unknown, short records are padded with the default.
template <class T>
Array dense(Column<T> column, const std::string& key, const Array& fallback, const Shape& shape, Dims dims) {
  Dims own = to_dims(shape);
  const bool pads = !own.empty() && own[0] == kUnknown;
  const int64_t unit = byte_size(uint8, {own.begin() + (pads ? 1 : 0), own.end()});
  if (pads) own[0] = unit == 0 ? 0 : column.longest() / unit;
  const int64_t size = byte_size(uint8, own);
  const std::span<const T> defaults = elements_of<T>(fallback);
  if (pads ? defaults.size() != 1 : !defaults.empty() && std::ssize(defaults) != size)
    fail(ErrorCode::kInvalidArgument, "the default of '{}' does not fit its shape {}", key, shape.to_string());
  std::vector<T> out;
  auto next = std::make_move_iterator(column.values.begin());
  for (const int64_t& count : column.counts) {
    const int64_t given = std::max<int64_t>(count, 0);
    if (count == column.kAbsent && defaults.empty() && size > 0)
      fail(ErrorCode::kInvalidArgument, "Feature: {} (data type: {}) is required but could not be found.", key,
           name_of(fallback.dtype()));
    if (count != column.kAbsent && (pads ? given > size || given % std::max<int64_t>(unit, 1) != 0 : given != size)) {
      fail(ErrorCode::kInvalidArgument, "Key: {}. Can't parse serialized Example: record {} has {} values for shape {}",
           key, &count - column.counts.data(), given, shape.to_string());
    }
    out.insert(out.end(), next, next + given);
    next += given;
    for (int64_t i = given; i < size; ++i) out.push_back(defaults[pads ? 0 : i]);
  }
  dims.insert(dims.end(), own.begin(), own.end());
  return to_array(std::move(out), dims);
}

template <class T>
std::array<Array, 3> sparse(Column<T> column, Dims dims) {
  std::vector<int64_t> indices;
  for (int64_t record = 0; record < std::ssize(column.counts); ++record) {
    for (int64_t i = 0; i < column.counts[record]; ++i) {
      if (!dims.empty()) indices.push_back(record);
      indices.push_back(i);
    }
  }
  dims.push_back(column.longest());
  const int64_t count = std::ssize(column.values);
  return {Array::of_integers(int64, {count, std::ssize(dims)}, indices), to_array(std::move(column.values), {count}),
          Array::of_integers(int64, {std::ssize(dims)}, dims)};
}

template <class Visitor>
auto visit_feature_dtype(DType dtype, Visitor visitor) {
  if (dtype == float32) return visitor(float{});
  if (dtype == int64) return visitor(int64_t{});
  if (dtype != DType::kString)
    fail(ErrorCode::kInvalidArgument, "a feature is float32, int64 or string, not {}", name_of(dtype));
  return visitor(std::string());
}

Arrays parse(const Arrays& inputs, const Attrs& attrs) {
  const Array& serialized = inputs[0];
  const graph::DTypes sparse_types = dtypes_in(attrs, "sparse_types");
  const auto& shapes = attrs.get<std::vector<Shape>>("dense_shapes");
  const std::vector<std::string>& sparse_keys = inputs[kSparseKeys].strings();
  const std::vector<std::string>& dense_keys = inputs[kDenseKeys].strings();
  if (inputs[kRaggedKeys].size() > 0) fail(ErrorCode::kUnimplemented, "ragged features are not implemented");
  if (serialized.rank() > 1)
    fail(ErrorCode::kInvalidArgument, "`serialized` must be a scalar or a vector, but has shape {}",
         serialized.shape().to_string());
  if (sparse_keys.size() != sparse_types.size() || dense_keys.size() != shapes.size())
    fail(ErrorCode::kInvalidArgument, "each feature needs one key");

  google::protobuf::Arena arena;
  std::vector<const proto::Example*> records;
  for (const std::string& bytes : serialized.strings()) {
    auto* record = google::protobuf::Arena::CreateMessage<proto::Example>(&arena);
    if (!record->ParseFromString(bytes))
      fail(ErrorCode::kInvalidArgument, "Could not parse example input: record {} is no Example", records.size());
    records.push_back(record);
  }
  Arrays outputs(3 * sparse_keys.size());
  for (size_t i = 0; i < sparse_keys.size(); ++i) {
    const auto parts = visit_feature_dtype(sparse_types[i], [&]<class T>(const T&) {
      return sparse(Column<T>(records, sparse_keys[i]), serialized.dims());
    });
    for (size_t part = 0; part < parts.size(); ++part) outputs[part * sparse_keys.size() + i] = parts[part];
  }
  for (size_t i = 0; i < dense_keys.size(); ++i) {
    const Array& fallback = inputs[kDefaults + i];
    outputs.push_back(visit_feature_dtype(fallback.dtype(), [&]<class T>(const T&) {
      return dense(Column<T>(records, dense_keys[i]), dense_keys[i], fallback, shapes[i], serialized.dims());
    }));
  }
  return outputs;
}

/// All the sparse features' indices, then their values, then their shapes, and then the dense features.
graph::DTypes output_dtypes(const Node& node) {
  const graph::DTypes values = dtypes_in(node.attrs, "sparse_types");
  if (node.attrs.get<std::vector<Shape>>("dense_shapes").size() + kDefaults != node.inputs.size())
    fail(ErrorCode::kInvalidArgument, "each dense feature needs one shape and one default");
  graph::DTypes dtypes(3 * values.size(), int64);
  std::ranges::copy(values, dtypes.begin() + values.size());
  for (const Tensor& fallback : std::span(node.inputs).subspan(kDefaults)) dtypes.push_back(fallback.dtype());
  return dtypes;
}

void describe(Node& node) {
  const Shape batch = node.inputs[0].shape();
  const auto& shapes = node.attrs.get<std::vector<Shape>>("dense_shapes");
  const int count = static_cast<int>(node.outputs.size() - shapes.size()) / 3;
  const int64_t rank = batch.has_rank() ? batch.rank() + 1 : kUnknown;
  for (int i = 0; i < count; ++i) {
    node.output(i).shape = {kUnknown, rank};
    node.output(count + i).shape = {kUnknown};
    node.output(2 * count + i).shape = {rank};
  }
  for (int i = 0; batch.has_rank() && i < std::ssize(shapes); ++i) {
    std::vector<int64_t> dims = batch.dims();
    dims.insert(dims.end(), shapes[i].dims().begin(), shapes[i].dims().end());
    node.output(3 * count + i).shape = Shape(std::move(dims));
  }
}

const Family kFamily([] {
  op("ParseExampleV2")
      .input("serialized")
      .input("names")
      .input("sparse_keys")
      .input("dense_keys")
      .input("ragged_keys")
      .input_list("dense_defaults", Role::kAny)
      .types(graph::bit(DType::kString))
      .attr("sparse_types", std::vector<int64_t>())
      .attr("dense_shapes", std::vector<Shape>())
      .outputs(output_dtypes)
      .infer(describe)
      .computes(parse);
});

}  // namespace
}  // namespace eddyflow::ops
