// Gaussian elimination with partial pivoting. It recurses on halves, which leaves most of the work to products.

#include "kernels/solve.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>

#include "kernels/product.h"
#include "kernels/threads.h"

namespace eddyflow::kernels {
namespace {

/// An update with fewer multiplications than this costs less than setting up a product.
constexpr int64_t kSmallUpdate = 2048;
constexpr int64_t kSmallOrder = 32;
constexpr int64_t kSmallSides = 32;

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
  Range first_half() const { return {begin, begin + size() / 2}; }
  Range second_half() const { return {begin + size() / 2, end}; }
};

/// A square matrix with the right-hand sides beside it.
template <class T>
class System {
 public:
  System(DType dtype, int64_t order, int64_t sides)
      : dtype_(dtype), order_(order), width_(order + sides), cells_(order * width_) {}

  bool solve(const T* matrix, bool transposed, const T* sides, T* out) {
    const Range all{0, order_};
    const Range right{order_, width_};
    for (int64_t i = 0; i < order_; ++i) {
      for (int64_t j = 0; j < order_; ++j) row(i)[j] = matrix[transposed ? j * order_ + i : i * order_ + j];
      std::copy_n(sides + i * right.size(), right.size(), row(i) + order_);
    }
    if (!factor(all)) return false;
    substitute_forward(all, right);
    substitute_backward(all, right);
    for (int64_t i = 0; i < order_; ++i) std::copy_n(row(i) + order_, right.size(), out + i * right.size());
    return true;
  }

 private:
  T* row(int64_t index) { return cells_.data() + index * width_; }

  /// [rows, columns] -= [rows, inner] * [inner, columns]
  void subtract(Range rows, Range inner, Range columns) {
    if (rows.size() * inner.size() * columns.size() < kSmallUpdate || inner.size() < 4) {
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t k = inner.begin; k < inner.end; ++k) {
          const T factor = row(i)[k];
          std::transform(row(i) + columns.begin, row(i) + columns.end, row(k) + columns.begin, row(i) + columns.begin,
                         [factor](T cell, T above) { return cell - factor * above; });
        }
      }
      return;
    }
    product_.resize(std::max<size_t>(product_.size(), rows.size() * columns.size()));
    const auto block = [&](Range down, Range across) {
      return Strided{reinterpret_cast<std::byte*>(row(down.begin) + across.begin), width_, 1};
    };
    multiply({dtype_, 1, rows.size(), inner.size(), columns.size(), block(rows, inner), block(inner, columns), 0, 0,
              reinterpret_cast<std::byte*>(product_.data())});
    for (int64_t i = 0; i < rows.size(); ++i) {
      T* cells = row(rows.begin + i) + columns.begin;
      std::transform(cells, cells + columns.size(), product_.data() + i * columns.size(), cells, std::minus());
    }
  }

  bool eliminate(int64_t column) {
    int64_t pivot = column;
    for (int64_t i = column + 1; i < order_; ++i) {
      if (std::abs(row(i)[column]) > std::abs(row(pivot)[column])) pivot = i;
    }
    if (pivot != column) std::swap_ranges(row(column), row(column + 1), row(pivot));
    const T divisor = row(column)[column];
    for (int64_t i = column + 1; i < order_; ++i) row(i)[column] /= divisor;
    return divisor != 0;
  }

  bool factor(Range columns) {
    if (columns.size() == 1) return eliminate(columns.begin);
    const Range left = columns.first_half();
    const Range right = columns.second_half();
    if (!factor(left)) return false;
    substitute_forward(left, right);
    subtract({left.end, order_}, left, right);
    return factor(right);
  }

  void substitute_forward(Range rows, Range columns) {
    if (rows.size() == 1) return;
    substitute_forward(rows.first_half(), columns);
    subtract(rows.second_half(), rows.first_half(), columns);
    substitute_forward(rows.second_half(), columns);
  }

  void substitute_backward(Range rows, Range columns) {
    if (rows.size() == 1) {
      T* cells = row(rows.begin);
      for (int64_t j = columns.begin; j < columns.end; ++j) cells[j] /= cells[rows.begin];
      return;
    }
    substitute_backward(rows.second_half(), columns);
    subtract(rows.first_half(), rows.second_half(), columns);
    substitute_backward(rows.first_half(), columns);
  }

  DType dtype_;
  int64_t order_, width_;
  std::vector<T> cells_, product_;
};

/// A system so small that recursing would take longer than solving. Its rows are whole vectors.
template <class T>
bool solve_small(int64_t order, int64_t count, const T* matrix, bool transposed, const T* sides, T* out) {
  using Vector [[gnu::vector_size(16)]] = T;
  constexpr int64_t kLanes = 16 / sizeof(T);
  const int64_t left = ceil_div(order, kLanes);
  const int64_t width = left + ceil_div(count, kLanes);
  Vector cells[kSmallOrder][(kSmallOrder + kSmallSides) / kLanes];
  Vector* rows[kSmallOrder];
  const auto fill = [](Vector* to, const T* from, int64_t size, int64_t stride) {
    for (int64_t j = 0; j < size; j += kLanes, ++to) {
      Vector part{};
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < kLanes; ++lane) part[lane] = from[std::min(j + lane, size - 1) * stride];
      *to = part;
    }
  };
  for (int64_t i = 0; i < order; ++i) {
    rows[i] = cells[i];
    fill(rows[i], matrix + (transposed ? i : i * order), order, transposed ? order : 1);
    fill(rows[i] + left, sides + i * count, count, 1);
  }
  const auto at = [&](int64_t i, int64_t j) { return reinterpret_cast<const T*>(rows[i])[j]; };
  const auto subtract = [&](int64_t i, T factor, int64_t k, int64_t from) {
    for (int64_t j = from; j < width; ++j) rows[i][j] -= factor * rows[k][j];
  };
  for (int64_t k = 0; k < order; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < order; ++i) pivot = std::abs(at(i, k)) > std::abs(at(pivot, k)) ? i : pivot;
    if (pivot != k) std::swap(rows[k], rows[pivot]);
    if (at(k, k) == 0) return false;
    for (int64_t i = k + 1; i < order; ++i) subtract(i, at(i, k) / at(k, k), k, k / kLanes);
  }
  for (int64_t k = order; k-- > 0;) {
    for (int64_t j = left; j < width; ++j) rows[k][j] /= at(k, k);
    for (int64_t i = 0; i < k; ++i) subtract(i, at(i, k), k, left);
    std::memcpy(out + k * count, rows[k] + left, count * sizeof(T));
  }
  return true;
}

template <class T>
bool solve_all(const ArrayView& matrices, bool transposed, const ArrayView& sides, const ArrayView& out) {
  const int64_t order = matrices.dims.back();
  const int64_t count = sides.dims.back();
  std::atomic<bool> is_solved = true;
  const auto solve_some = [&](int64_t begin, int64_t end) {
    std::optional<System<T>> system;
    if (order > kSmallOrder || count > kSmallSides) system.emplace(out.dtype, order, count);
    for (int64_t i = begin; i < end; ++i) {
      const T* matrix = reinterpret_cast<const T*>(matrices.bytes) + i * order * order;
      const T* right = reinterpret_cast<const T*>(sides.bytes) + i * order * count;
      T* to = reinterpret_cast<T*>(out.bytes) + i * order * count;
      if (!(system ? system->solve(matrix, transposed, right, to)
                   : solve_small(order, count, matrix, transposed, right, to)))
        is_solved = false;
    }
  };
  // The products of a large system share the threads among themselves.
  const int64_t batch = out.size() / (order * count);
  if (order * order * (order + count) > kParallelWork * 8) {
    solve_some(0, batch);
  } else {
    parallel_for(batch, batch * order * order * (order + count), solve_some);
  }
  return is_solved;
}

}  // namespace

bool solve(const ArrayView& matrices, bool transposed, const ArrayView& sides, const ArrayView& out) {
  if (out.size() == 0) return true;
  return (out.dtype == float32 ? solve_all<float> : solve_all<double>)(matrices, transposed, sides, out);
}

}  // namespace eddyflow::kernels
