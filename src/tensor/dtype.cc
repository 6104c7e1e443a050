#include "tensor/dtype.h"

namespace eddyflow {

std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return "float32";
    case DType::kFloat64: return "float64";
    case DType::kInt32: return "int32";
    case DType::kUInt8: return "uint8";
    case DType::kString: return "string";
    case DType::kInt64: return "int64";
    case DType::kBool: return "bool";
    case DType::kInt8: return "int8";
    case DType::kInt16: return "int16";
    case DType::kUInt16: return "uint16";
    case DType::kUInt32: return "uint32";
    case DType::kUInt64: return "uint64";
    case DType::kFloat16: return "float16";
    case DType::kComplex64: return "complex64";
    case DType::kComplex128: return "complex128";
    case DType::kResource: return "resource";
    case DType::kVariant: return "variant";
  }
  return "unknown";
}

}  // namespace eddyflow
