#include "kernels/product.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/product_tile.h"
#include "kernels/threads.h"
#include "kernels/vector_kernels.h"

namespace eddyflow::kernels {
namespace {

// A panel of `b` stays in the first-level cache while a block of `a` streams from the second.
constexpr int64_t kDepthBlock = 256;
constexpr int64_t kRowBlock = int64_t{24} * kTileRows;
constexpr int64_t kMaxPanelBytes = int64_t{2} * 64;
// With fewer rows than this, a panel is read too few times to repay a copy.
constexpr int64_t kRowsWorthPacking = int64_t{3} * kTileRows;
constexpr int64_t kMultipliesPerOperation = 4;

Strided moved(Strided matrix, int64_t rows, int64_t columns, int element_size) {
  matrix.data += (rows * matrix.row_stride + columns * matrix.column_stride) * element_size;
  return matrix;
}

/// Computes at most kRowBlock rows of one matrix.
void multiply_block(const Product& p, int64_t out_stride) {
  alignas(64) std::array<std::byte, kDepthBlock * kMaxPanelBytes> panel;
  alignas(64) std::array<std::byte, kDepthBlock * kRowBlock * sizeof(float)> packed;
  const int size = size_of(p.dtype);
  const ProductFunction run = vector_kernels().product(p.dtype);
  const int64_t panel_width = 2 * vector_kernels().vector_bytes / size;
  const bool pack_a = p.a.column_stride != 1 && p.columns > 2 * panel_width && p.rows > 1;
  const bool pack_b = p.b.column_stride != 1 || (p.rows >= kRowsWorthPacking && p.b.row_stride > 4 * panel_width);
  // A tile of few rows is wider, so the same panel holds less of its depth.
  const int64_t wider = pack_b ? tile_vectors(static_cast<int>(std::min<int64_t>(p.rows, kTileRows))) / 2 : 1;
  const int64_t width = pack_b || p.rows >= kRowsWorthPacking ? wider * panel_width : p.columns;
  const int64_t depth_block = kDepthBlock * static_cast<int64_t>(sizeof(float)) / size / wider;

  for (int64_t k = 0; k == 0 || k < p.depth; k += depth_block) {
    const int64_t depth = std::min(depth_block, p.depth - k);
    Strided a = moved(p.a, 0, k, size);
    if (pack_a) {
      strided_copy({a.data, a.column_stride, a.row_stride}, {packed.data(), p.rows, 1}, depth, p.rows, size);
      a = {packed.data(), 1, p.rows};
    }
    for (int64_t column = 0; column < p.columns; column += width) {
      const int64_t columns = std::min(width, p.columns - column);
      Strided b = moved(p.b, k, column, size);
      if (pack_b) {
        strided_copy(b, {panel.data(), width, 1}, depth, columns, size);
        b = {panel.data(), width, 1};
      }
      run({a.data, b.data, p.out + column * size, p.rows, depth, columns, a.row_stride, a.column_stride, b.row_stride,
           out_stride, p.resume || k > 0});
    }
  }
}

/// Threads take whole panels, so that each core keeps its part of `b` in its own cache.
void multiply_packed(const Product& p, int64_t work) {
  const int size = size_of(p.dtype);
  const ProductFunction run = vector_kernels().product(p.dtype);
  const int64_t width = p.panel_width;
  const int64_t depth_block = p.rows <= kTileRows ? p.depth : kDepthBlock * static_cast<int64_t>(sizeof(float)) / size;
  const int64_t panels = ceil_div(p.columns, width);
  parallel_for(ceil_div(p.rows, kRowBlock) * panels, work, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task / panels * kRowBlock;
      const int64_t column = task % panels * width;
      for (int64_t k = 0; k < p.depth; k += depth_block) {
        run({moved(p.a, row, k, size).data, p.b.data + (column * p.depth + k * width) * size,
             p.out + (row * p.columns + column) * size, std::min(kRowBlock, p.rows - row),
             std::min(depth_block, p.depth - k), std::min(width, p.columns - column), p.a.row_stride, p.a.column_stride,
             width, p.columns, p.resume || k > 0});
      }
    }
  });
}

}  // namespace

int64_t panel_width(DType dtype, std::optional<int64_t> rows, int64_t columns) {
  const int64_t lanes = vector_kernels().vector_bytes / size_of(dtype);
  const int vectors = tile_vectors(static_cast<int>(std::min<int64_t>(rows.value_or(kTileRows), kTileRows)));
  return lanes * std::min<int64_t>(vectors, ceil_div(columns, lanes));
}

void pack_panels(Strided matrix, int64_t depth, int64_t columns, int64_t width, int element_size, std::byte* out) {
  const int64_t panel_bytes = depth * width * element_size;
  // Each thread writes the panels that it is likely to read.
  parallel_for(ceil_div(columns, width), depth * columns, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t filled = std::min(width, columns - panel * width);
      if (filled < width) std::memset(out + panel * panel_bytes, 0, panel_bytes);
      strided_copy(moved(matrix, 0, panel * width, element_size), {out + panel * panel_bytes, width, 1}, depth, filled,
                   element_size);
    }
  });
}

int64_t product_work(int64_t batch, int64_t rows, int64_t depth, int64_t columns) {
  // A product of few rows is bound by reading `b`, so it counts as if it had more.
  const double multiplies =
      static_cast<double>(batch * std::max(rows, kMultipliesPerOperation) * columns) * static_cast<double>(depth);
  return static_cast<int64_t>(std::min(multiplies / kMultipliesPerOperation, 1e15));
}

void multiply(Product product) {
  Product& p = product;
  if (p.batch == 0 || p.rows == 0 || p.columns == 0) return;
  if (p.panel_width > 0) return multiply_packed(p, product_work(1, p.rows, p.depth, p.columns));
  if (p.columns == 1 && p.rows > 1) {
    // The transposed product has the same bytes, and fills its vectors.
    p = {p.dtype,
         p.batch,
         1,
         p.depth,
         p.rows,
         {p.b.data, 0, p.b.row_stride},
         {p.a.data, p.a.column_stride, p.a.row_stride},
         p.b_batch_stride,
         p.a_batch_stride,
         p.out,
         p.resume};
  }
  if (p.columns == 1) p.b.column_stride = 1;

  const int size = size_of(p.dtype);
  const int64_t work = product_work(p.batch, p.rows, p.depth, p.columns);
  const int64_t threads = work >= kParallelWork ? available_threads() : 1;

  const int64_t strip = int64_t{kTileVectors} * vector_kernels().vector_bytes / size;
  int64_t row_blocks = ceil_div(p.rows, kRowBlock);
  int64_t column_blocks = 1;
  if (const int64_t wanted = ceil_div(threads, p.batch); p.rows >= p.columns) {
    row_blocks = ceil_div(row_blocks, wanted) * wanted;
  } else {
    column_blocks = wanted;
  }
  const int64_t height = ceil_div(ceil_div(p.rows, row_blocks), kTileRows) * kTileRows;
  const int64_t width = ceil_div(ceil_div(p.columns, column_blocks), strip) * strip;
  row_blocks = ceil_div(p.rows, height);
  column_blocks = ceil_div(p.columns, width);

  parallel_for(p.batch * column_blocks * row_blocks, work, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task % row_blocks * height;
      const int64_t column = task / row_blocks % column_blocks * width;
      const int64_t matrix = task / row_blocks / column_blocks;
      Product block = p;
      block.rows = std::min(height, p.rows - row);
      block.columns = std::min(width, p.columns - column);
      block.a = moved(p.a, row, 0, size);
      block.a.data += matrix * p.a_batch_stride * size;
      block.b = moved(p.b, 0, column, size);
      block.b.data += matrix * p.b_batch_stride * size;
      block.out += ((matrix * p.rows + row) * p.columns + column) * size;
      multiply_block(block, p.columns);
    }
  });
}

}  // namespace eddyflow::kernels
