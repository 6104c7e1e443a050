#pragma once

namespace eddyflow::library_math {

// For what no vector formula covers. Every tier calls these very functions, one element at a time.
template <class T>
T sin(T x);
template <class T>
T cos(T x);
template <class T>
T erf(T x);
template <class T>
T fmod(T x, T y);
/// For integers, a negative exponent counts as zero.
template <class T>
T pow(T x, T y);

}  // namespace eddyflow::library_math
