#include "runtime/summarize.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

namespace eddyflow {
namespace {

/// The digits that the type always keeps, or all that it needs if those do not read back.
template <class T>
std::string float_text(T value) {
  using Limits = std::numeric_limits<T>;
  const std::string brief = fmt::format("{:.{}g}", value, Limits::digits10);
  double parsed = 0;
  if (absl::SimpleAtod(brief, &parsed) && static_cast<T>(parsed) == value) return brief;
  return std::isnan(value) ? "nan" : fmt::format("{:.{}g}", value, Limits::max_digits10);
}

std::string element_text(const Array& array, int64_t index) {
  if (array.dtype() == DType::kString) return absl::Utf8SafeCEscape(array.strings()[index]);
  if (array.dtype() == float32) return float_text(array.elements<float>()[index]);
  if (array.dtype() == float64) return float_text(array.elements<double>()[index]);
  return std::to_string(array.integer(index));
}

void leading(const Array& array, int axis, int64_t limit, int64_t& next, std::string& out) {
  const bool innermost = axis == array.rank() - 1;
  for (int64_t i = 0; i < array.dims()[axis]; ++i) {
    if (next >= limit) {
      out += innermost && axis > 0 ? "..." : "";
      return;
    }
    if (innermost) {
      out += (i > 0 ? " " : "") + element_text(array, next++);
    } else {
      out += '[';
      leading(array, axis + 1, limit, next, out);
      out += ']';
    }
  }
}

void ends(const Array& array, int axis, int64_t position, int64_t limit, std::string& out) {
  if (axis == array.rank()) {
    const bool quoted = array.dtype() == DType::kString;
    out += quoted ? '"' + element_text(array, position) + '"' : element_text(array, position);
    return;
  }
  const int64_t size = array.dims()[axis];
  const int inner_axes = array.rank() - axis - 1;
  const std::string separator = inner_axes == 0 ? " " : std::string(inner_axes, '\n') + std::string(axis + 1, ' ');
  out += '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) out += separator;
    if (i == limit && size > 2 * limit) {
      out += "...";
      i = size - limit - 1;
    } else {
      ends(array, axis + 1, position * size + i, limit, out);
    }
  }
  out += ']';
}

}  // namespace

std::string summarize_leading(const Array& array, int64_t limit) {
  limit = limit < 0 ? array.size() : std::min(limit, array.size());
  std::string out;
  int64_t next = 0;
  if (array.rank() > 0) {
    leading(array, 0, limit, next, out);
  } else if (limit > 0) {
    out = element_text(array, 0);
  }
  return limit < array.size() ? out + "..." : out;
}

std::string summarize_ends(const Array& array, int64_t limit) {
  std::string out;
  ends(array, 0, 0, limit, out);
  return out;
}

}  // namespace eddyflow
