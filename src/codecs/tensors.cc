#include "codecs/tensors.h"

#include <cstring>

#include "codecs/files.h"

namespace eddyflow::codecs {
namespace {

constexpr int kReference = 100;
// What a few bytes of a file may stand for, by repeating their last value.
constexpr int64_t kMaxRepeatedBytes = int64_t{4} << 30;

/// `parts` numbers make one element.
template <class T, class Values>
void fill(const Array& array, const Values& values, int64_t parts = 1) {
  T* out = reinterpret_cast<T*>(array.buffer().data());
  const int64_t size = array.size() * parts;
  const int64_t given = std::min(static_cast<int64_t>(values.size()) / parts * parts, size);
  std::transform(values.begin(), values.begin() + given, out, [](auto value) { return static_cast<T>(value); });
  for (int64_t i = given; i < size; ++i) out[i] = given == 0 ? T{} : out[i - parts];
}

Array read_strings(const proto::TensorProto& tensor, const Dims& dims) {
  const int64_t count = byte_size(uint8, dims);
  if (std::string_view bytes = tensor.tensor_content(); !bytes.empty()) {
    const auto lengths = take_lengths(bytes, count, 0);
    if (!lengths) fail(ErrorCode::kDataLoss, "the bytes of a tensor are not {} strings", count);
    return cut_strings(dims, *lengths, bytes);
  }
  std::vector<std::string> strings(tensor.string_val().begin(), tensor.string_val().end());
  const std::string last = strings.empty() ? "" : strings.back();
  if (count - std::ssize(strings) > kMaxRepeatedBytes / (std::ssize(last) + static_cast<int64_t>(sizeof(std::string))))
    fail(ErrorCode::kResourceExhausted, "a constant that repeats one string {} times is too large", count);
  strings.resize(count, last);
  return Array::of_strings(dims, std::move(strings));
}

}  // namespace

DType read_dtype(int type) {
  const int base = type > kReference ? type - kReference : type;
  const auto dtype = static_cast<DType>(std::clamp(base, 0, kReference));
  if (has_bytes(dtype) || is_handle(dtype) || dtype == DType::kString) return dtype;
  fail(ErrorCode::kUnimplemented, "the dtype {} is not implemented",
       proto::DataType_IsValid(base) ? proto::DataType_Name(base) : std::to_string(base));
}

Shape read_shape(const proto::TensorShapeProto& shape) {
  if (shape.unknown_rank()) return Shape::unknown_rank();
  if (shape.dim_size() > kMaxRank)
    fail(ErrorCode::kInvalidArgument, "rank {} is above the limit of {}", shape.dim_size(), kMaxRank);
  std::vector<int64_t> dims;
  for (const auto& dim : shape.dim()) dims.push_back(std::max(dim.size(), kUnknown));
  return Shape(std::move(dims));
}

Dims read_dims(const proto::TensorShapeProto& shape) {
  const Shape read = read_shape(shape);
  if (!read.is_fully_defined())
    fail(ErrorCode::kDataLoss, "a stored tensor cannot have the shape {}", read.to_string());
  return to_dims(read);
}

void write(const Shape& shape, proto::TensorShapeProto& out) {
  out.set_unknown_rank(!shape.has_rank());
  for (const int64_t dim : shape.dims()) out.add_dim()->set_size(dim);
}

Array read_tensor(const proto::TensorProto& tensor) {
  const DType dtype = read_dtype(tensor.dtype());
  const Dims dims = read_dims(tensor.tensor_shape());
  if (dtype == DType::kString) return read_strings(tensor, dims);
  const std::string& content = tensor.tensor_content();
  const int64_t size = byte_size(dtype, dims);
  if (content.empty() ? size > kMaxRepeatedBytes : size != std::ssize(content)) {
    fail(ErrorCode::kDataLoss, "a {} tensor of shape {} cannot be made of the {} bytes that are stored", name_of(dtype),
         to_shape(dims).to_string(), tensor.ByteSizeLong());
  }
  Array array = Array::uninitialized(dtype, dims);
  if (dtype == boolean && !content.empty()) {
    fill<bool>(array, std::span(content));
  } else if (!content.empty()) {
    std::memcpy(array.buffer().data(), content.data(), content.size());
  }
  if (!content.empty()) return array;
  switch (dtype) {
    case DType::kFloat32: fill<float>(array, tensor.float_val()); break;
    case DType::kFloat64: fill<double>(array, tensor.double_val()); break;
    case DType::kFloat16: fill<uint16_t>(array, tensor.half_val()); break;
    case DType::kComplex64: fill<float>(array, tensor.scomplex_val(), 2); break;
    case DType::kComplex128: fill<double>(array, tensor.dcomplex_val(), 2); break;
    case DType::kBool: fill<bool>(array, tensor.bool_val()); break;
    case DType::kInt64: fill<int64_t>(array, tensor.int64_val()); break;
    case DType::kUInt64: fill<uint64_t>(array, tensor.uint64_val()); break;
    case DType::kUInt32: fill<uint32_t>(array, tensor.uint32_val()); break;
    case DType::kInt32: fill<int32_t>(array, tensor.int_val()); break;
    default: size_of(dtype) == 2 ? fill<uint16_t>(array, tensor.int_val()) : fill<uint8_t>(array, tensor.int_val());
  }
  return array;
}

void write(const Array& array, proto::TensorProto& out) {
  out.set_dtype(to_message(array.dtype()));
  write(array.shape(), *out.mutable_tensor_shape());
  if (array.dtype() == DType::kString)
    return out.mutable_string_val()->Add(array.strings().begin(), array.strings().end());
  if (!has_bytes(array.dtype()))
    fail(ErrorCode::kUnimplemented, "a {} tensor cannot be written to a file", name_of(array.dtype()));
  // Programs look for a single number in these lists.
  if (array.size() == 1 && array.dtype() == float32) return out.add_float_val(array.elements<float>()[0]);
  if (array.size() == 1 && array.dtype() == int32) return out.add_int_val(array.elements<int32_t>()[0]);
  out.set_tensor_content(bytes_in(array).data(), bytes_in(array).size());
}

std::optional<std::vector<uint64_t>> take_lengths(std::string_view& bytes, int64_t count, size_t gap) {
  if (count > std::ssize(bytes)) return std::nullopt;
  std::vector<uint64_t> lengths(count);
  uint64_t total = gap;
  for (uint64_t& length : lengths) {
    if (!take_varint(bytes, length) || length > bytes.size() || total + length > bytes.size()) return std::nullopt;
    total += length;
  }
  return total == bytes.size() ? std::optional(std::move(lengths)) : std::nullopt;
}

Array cut_strings(Dims dims, std::span<const uint64_t> lengths, std::string_view bytes) {
  std::vector<std::string> strings;
  strings.reserve(lengths.size());
  for (const uint64_t length : lengths) {
    strings.emplace_back(bytes.substr(0, length));
    bytes.remove_prefix(length);
  }
  return Array::of_strings(std::move(dims), std::move(strings));
}

}  // namespace eddyflow::codecs
