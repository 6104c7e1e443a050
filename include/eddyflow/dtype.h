#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace eddyflow {

/// Element types, numbered as in TensorFlow's files.
enum class DType : uint8_t {
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kUInt8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kUInt16 = 17,
  kComplex128 = 18,
  kFloat16 = 19,
  kResource = 20,
  kVariant = 21,
  kUInt32 = 22,
  kUInt64 = 23,
};

inline constexpr DType float32 = DType::kFloat32;
inline constexpr DType float64 = DType::kFloat64;
inline constexpr DType int32 = DType::kInt32;
inline constexpr DType int64 = DType::kInt64;
inline constexpr DType uint8 = DType::kUInt8;
inline constexpr DType boolean = DType::kBool;

std::string_view name_of(DType dtype);

constexpr bool is_floating(DType dtype) { return dtype == float32 || dtype == float64; }
constexpr bool is_integer(DType dtype) { return dtype == int32 || dtype == int64 || dtype == uint8; }
/// Whether the engine computes with it: the numbers above, and booleans.
constexpr bool is_plain(DType dtype) { return is_floating(dtype) || is_integer(dtype) || dtype == boolean; }
/// Whether it is a number that can be held, fed, saved and passed on, but has no arithmetic.
constexpr bool is_only_stored(DType dtype) {
  using enum DType;
  return dtype == kInt8 || dtype == kInt16 || dtype == kComplex64 || (dtype >= kUInt16 && dtype <= kFloat16) ||
         dtype == kUInt32 || dtype == kUInt64;
}
constexpr bool has_bytes(DType dtype) { return is_plain(dtype) || is_only_stored(dtype); }

/// Bytes in one element of a dtype that has them.
constexpr int size_of(DType dtype) {
  using enum DType;
  switch (dtype) {
    case kComplex128: return 16;
    case kFloat64:
    case kInt64:
    case kUInt64:
    case kComplex64: return 8;
    case kFloat32:
    case kInt32:
    case kUInt32: return 4;
    case kFloat16:
    case kInt16:
    case kUInt16: return 2;
    default: return 1;
  }
}

template <class T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, int32_t> ||
                  std::is_same_v<T, int64_t> || std::is_same_v<T, uint8_t> || std::is_same_v<T, bool>;

template <Element T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, bool>) return boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? float32 : float64;
  if (sizeof(T) == 1) return uint8;
  return sizeof(T) == 4 ? int32 : int64;
}

}  // namespace eddyflow
