#include <algorithm>
#include <array>

#include "kernels/product_tile.h"
#include "kernels/simd/pack.h"
#include "kernels/strided_copy.h"

namespace eddyflow::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kAheadBytes = 192;
constexpr int64_t kRowsAhead = 8;
constexpr int kVectorsPerLine = 64 / sizeof(Pack<float>);

/// Computes a product tile. With kRagged, only the lanes of `tail` exist in its last vector. With kListed, the
/// elements of `a` are found through the block's lists.
template <class T, int kRows, int kVectors, bool kRagged, bool kListed>
struct NativeTile {
  using P = Pack<T>;
  const ProductBlock& block;
  int64_t first_row;
  int64_t column;
  int64_t panel_stride;
  typename P::Mask tail;
  const T* a[kRows];
  const T* b;
  P sums[kRows][kVectors];

  /// How far one k lies from the first, in each operand.
  struct Depth {
    int64_t a, b;
  };

  template <class Body>
  void for_each_output(Body body) const {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector) body(row, vector);
    }
  }
  template <class Body>
  void for_each_depth(Body body) const {
#pragma GCC unroll 4
    for (int64_t k = 0; k < block.depth; ++k)
      body(Depth{kListed ? block.a_columns[k] : k * block.a_depth_stride, k * block.b_stride});
  }

  static constexpr bool is_masked(int vector) { return kRagged && vector == kVectors - 1; }
  P load(const T* from, int vector) const { return is_masked(vector) ? P::load(from, tail) : P::load(from); }
  T* out(int row, int vector) const {
    const int64_t start = block.out_rows ? block.out_rows[first_row + row] : (first_row + row) * block.out_stride;
    return static_cast<T*>(block.out) + start + column + vector * P::kLanes;
  }
  P sum(int row, int vector) const { return sums[row][vector]; }
  void set_sum(int row, int vector, P value) { sums[row][vector] = value; }
  P start(int row, int vector) const { return block.resume ? load(out(row, vector), vector) : P::splat(0); }
  P left(int row, Depth k, int /*vector*/) const { return P::splat(a[row][k.a]); }
  P right(Depth k, int vector) const {
    // A single row reads `b` as fast as it can come.
    if (kRows == 1 && vector % kVectorsPerLine == 0)
      __builtin_prefetch(b + k.b + vector / 2 * panel_stride + kRowsAhead * block.b_stride);
    return load(b + k.b + vector / 2 * panel_stride + vector % 2 * P::kLanes, vector);
  }
  void store(int row, int vector, P value) const {
    is_masked(vector) ? value.store(out(row, vector), tail) : value.store(out(row, vector));
  }
};

/// Computes the tiles from `column` up to `end`.
template <class T, int kRows, int kVectors, bool kRagged, bool kListed>
[[gnu::flatten, gnu::noinline]] void run_tiles(const ProductBlock& shared, int64_t row, int64_t column, int64_t end) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  // No store can alias a copy.
  const ProductBlock block = shared;
  NativeTile<T, kRows, kVectors, kRagged, kListed> tile{block, row, column,
                                                        block.b_panel_stride != 0 ? block.b_panel_stride : 2 * kLanes,
                                                        Pack<T>::first(block.columns % kLanes)};
  for (int i = 0; i < kRows; ++i)
    tile.a[i] = static_cast<const T*>(block.a) + (kListed ? block.a_rows[row + i] : (row + i) * block.a_row_stride);
  for (; tile.column < end; tile.column += kVectors * kLanes) {
    tile.b = static_cast<const T*>(block.b) + tile.column / (2 * kLanes) * tile.panel_stride;
    // Another core may have read these lines, and a store would then wait for each in turn.
    for (int i = 0; i < kRows; ++i) {
      for (int vector = 0; vector < kVectors; vector += kVectorsPerLine)
        __builtin_prefetch(tile.out(i, vector), /*for writing*/ 1);
    }
    product_tile(tile);
  }
}

/// Covers kRows rows from `column` on, with the widest tiles that fit.
template <class T, bool kListed, int kRows, int kVectors = tile_vectors(kRows)>
void run_tile_row(const ProductBlock& block, int64_t row, int64_t column = 0) {
  constexpr int64_t kWidth = kVectors * Pack<T>::kLanes;
  const int64_t end = block.columns - (block.columns - column) % kWidth;
  if (column < end) run_tiles<T, kRows, kVectors, false, kListed>(block, row, column, end);
  if (block.columns - end > kWidth - Pack<T>::kLanes) {
    run_tiles<T, kRows, kVectors, true, kListed>(block, row, end, block.columns);
  } else if constexpr (kVectors > 1) {
    if (end < block.columns) run_tile_row<T, kListed, kRows, kVectors / 2>(block, row, end);
  }
}

template <class T, bool kListed, int kRows = kTileRows>
void run_tile_rows(const ProductBlock& block, int64_t row = 0) {
  // 8 rows are 4 and 4, since a tile of 2 would wait for its FMAs.
  const auto leaves_few = [&] { return kRows > 4 && (block.rows - row == 7 || block.rows - row == 8); };
  for (; row + kRows <= block.rows && !leaves_few(); row += kRows) run_tile_row<T, kListed, kRows>(block, row);
  if constexpr (kRows > 1) run_tile_rows<T, kListed, kRows - 1>(block, row);
}

template <class T>
void run_block(const ProductBlock& block) {
  block.a_rows ? run_tile_rows<T, true>(block) : run_tile_rows<T, false>(block);
}

/// Writes as many rows of one vector as 16 bytes hold elements, from columns that are contiguous.
template <class T>
EDDYFLOW_INLINE void transpose_strip(const T* from, int64_t column_stride, T* to, int64_t row_stride) {
  constexpr int kSide = 16 / sizeof(T);
  // Each 16 bytes of a vector hold a square of their own, so no shuffle crosses them.
  const auto gather = [&]<class Tag>(const auto& self, Tag tag, const T* column) {
    if constexpr (hn::MaxLanes(Tag()) == kSide) {
      return hn::LoadU(tag, column);
    } else {
      const hn::Half<Tag> half;
      return hn::Combine(tag, self(self, half, column + hn::MaxLanes(half) * column_stride), self(self, half, column));
    }
  };
  const hn::ScalableTag<T> tag;
  const auto column = [&](int i) { return gather(gather, tag, from + i * column_stride); };
  const auto store_pair = [&](auto left, auto right, int row) {
    hn::StoreU(hn::InterleaveLower(tag, left, right), tag, to + row * row_stride);
    hn::StoreU(hn::InterleaveUpper(tag, left, right), tag, to + (row + 1) * row_stride);
  };
  if constexpr (kSide == 2) {
    store_pair(column(0), column(1), 0);
  } else {
    const std::array columns{column(0), column(1), column(2), column(3)};
    store_pair(hn::InterleaveLower(tag, columns[0], columns[2]), hn::InterleaveLower(tag, columns[1], columns[3]), 0);
    store_pair(hn::InterleaveUpper(tag, columns[0], columns[2]), hn::InterleaveUpper(tag, columns[1], columns[3]), 2);
  }
}

template <class T>
[[gnu::flatten]] void pack_matrix(Strided matrix, int64_t depth, int64_t columns, T* out) {
  using P = Pack<T>;
  constexpr int64_t kWidth = 2 * P::kLanes;
  const auto* from = reinterpret_cast<const T*>(matrix.data);
  const auto target = [&](int64_t k, int64_t column) {
    return out + (column / kWidth * depth + k) * kWidth + column % kWidth;
  };
  const auto copy_elements = [&](int64_t first_k, int64_t first_column, int64_t end) {
    for (int64_t column = first_column; column < end; ++column) {
      T* const to = target(0, column);
      for (int64_t k = first_k; k < depth; ++k)
        to[k * kWidth] = from[k * matrix.row_stride + column * matrix.column_stride];
    }
  };
  int64_t column = 0;
  if (matrix.column_stride == 1) {
    // A few rows at a time, so that both the reads and the writes are in runs.
    constexpr int64_t kRun = 8;
    for (int64_t first = 0; first < depth; first += kRun) {
      const int64_t end = std::min(first + kRun, depth);
      for (column = 0; column + kWidth <= columns; column += kWidth) {
        T* const to = target(0, column);
        for (int64_t k = first; k < end; ++k) {
          const T* const row = from + k * matrix.row_stride + column;
          __builtin_prefetch(row + kRun * matrix.row_stride);
          P::load(row).store(to + k * kWidth);
          P::load(row + P::kLanes).store(to + k * kWidth + P::kLanes);
        }
      }
      for (; column < columns; column += P::kLanes) {
        const auto mask = P::first(std::min(columns - column, P::kLanes));
        for (int64_t k = first; k < end; ++k)
          P::load(from + k * matrix.row_stride + column, mask).store(target(k, column));
      }
    }
    return;
  }
  for (constexpr int64_t kSide = 16 / sizeof(T); matrix.row_stride == 1 && column + P::kLanes <= columns;
       column += P::kLanes) {
    T* const to = target(0, column);
    int64_t k = 0;
    for (; k + kSide <= depth; k += kSide) {
      const T* const strip = from + column * matrix.column_stride + k;
      // Four strips take a cache line of each column, so each asks ahead in a quarter of the columns.
      for (int64_t i = k / kSide % 4; i < P::kLanes; i += 4)
        __builtin_prefetch(strip + i * matrix.column_stride + kAheadBytes / sizeof(T));
      transpose_strip(strip, matrix.column_stride, to + k * kWidth, kWidth);
    }
    copy_elements(k, column, column + P::kLanes);
  }
  copy_elements(0, column, columns);
}

}  // namespace

ProductFunction find_product(DType dtype) { return dtype == float32 ? run_block<float> : run_block<double>; }

void pack_right(DType dtype, const Strided& from, int64_t depth, int64_t columns, void* out) {
  dtype == float32 ? pack_matrix(from, depth, columns, static_cast<float*>(out))
                   : pack_matrix(from, depth, columns, static_cast<double*>(out));
}

}  // namespace eddyflow::kernels::HWY_NAMESPACE
