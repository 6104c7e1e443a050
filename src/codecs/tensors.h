#pragma once

// Dtypes, shapes and tensors, to and from their messages.

#include <optional>

#include "codecs/tensor.pb.h"
#include "tensor/array.h"

namespace eddyflow::codecs {

/// A reference type counts as what it refers to. Raises for a dtype that is not implemented.
DType read_dtype(int type);
inline proto::DataType to_message(DType dtype) { return static_cast<proto::DataType>(dtype); }

Shape read_shape(const proto::TensorShapeProto& shape);
/// Raises unless every size is known.
Dims read_dims(const proto::TensorShapeProto& shape);
void write(const Shape& shape, proto::TensorShapeProto& out);

Array read_tensor(const proto::TensorProto& tensor);
void write(const Array& array, proto::TensorProto& out);

/// The elements of a tensor that does not hold strings.
inline std::span<char> bytes_in(const Array& array) {
  return {reinterpret_cast<char*>(array.buffer().data()), static_cast<size_t>(array.view().byte_size())};
}

/// Takes the lengths of `count` strings from the front of `bytes`. Empty unless those strings, after a gap of
/// `gap` bytes, are just what remains.
std::optional<std::vector<uint64_t>> take_lengths(std::string_view& bytes, int64_t count, size_t gap);
Array cut_strings(Dims dims, std::span<const uint64_t> lengths, std::string_view bytes);

}  // namespace eddyflow::codecs
