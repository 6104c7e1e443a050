#include "tensor/library_math.h"

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace eddyflow::library_math {

template <class T>
T sin(T x) {
  return std::sin(x);
}
template <class T>
T cos(T x) {
  return std::cos(x);
}
template <class T>
T erf(T x) {
  return std::erf(x);
}
template <class T>
T fmod(T x, T y) {
  return std::fmod(x, y);
}

template <class T>
T pow(T x, T y) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(x, y);
  } else {
    uint64_t result = 1;
    for (auto square = static_cast<uint64_t>(x); y > 0; y /= 2, square *= square) {
      if (y % 2 == 1) result *= square;
    }
    return static_cast<T>(result);
  }
}

template float sin(float);
template double sin(double);
template float cos(float);
template double cos(double);
template float erf(float);
template double erf(double);
template float fmod(float, float);
template double fmod(double, double);
template float pow(float, float);
template double pow(double, double);
template int32_t pow(int32_t, int32_t);
template int64_t pow(int64_t, int64_t);
template uint8_t pow(uint8_t, uint8_t);

}  // namespace eddyflow::library_math
