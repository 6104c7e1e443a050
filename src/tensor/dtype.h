#pragma once

#include <eddyflow/dtype.h>

#include "base/error.h"

namespace eddyflow {

/// Calls `visitor` with a zero of the C++ type that stands for a plain dtype.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::kFloat32: return visitor(float{});
    case DType::kFloat64: return visitor(double{});
    case DType::kInt32: return visitor(int32_t{});
    case DType::kInt64: return visitor(int64_t{});
    case DType::kUInt8: return visitor(uint8_t{});
    case DType::kBool: return visitor(bool{});
    default: fail(ErrorCode::kUnimplemented, "this is not implemented for {} tensors", name_of(dtype));
  }
}

/// Whether a tensor of this dtype is a handle to one object: a variable, a TensorArray.
constexpr bool is_handle(DType dtype) { return dtype == DType::kResource || dtype == DType::kVariant; }

}  // namespace eddyflow
