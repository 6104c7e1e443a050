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
    case DType::kResource: return "resource";
    case DType::kVariant: return "variant";
  }
  return "unknown";
}

}  // namespace eddyflow
