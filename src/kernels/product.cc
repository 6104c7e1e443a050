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
// The other way round, a few rows of `a` stay in the first-level cache while a packed block of `b` streams by.
constexpr int64_t kBlockBytes = int64_t{256} << 10;
constexpr int64_t kPackedRows = int64_t{8} * kTileRows;
// A transposed `a` that is read in place takes a cache line for each k.
constexpr int64_t kDepthAcrossGrain = 96;
constexpr int64_t kPrefetchDistance = 16;
// Up to this many panels wide, a matrix is as good as packed.
constexpr int64_t kNarrowPanels = 4;
// A large matrix that is read in place is read this many rows at a time, which the prefetcher can follow.
constexpr int64_t kStreams = 16;
constexpr int64_t kCachedBytes = int64_t{128} << 10;
// A task of more rows than this is worth halving, so that a slow thread holds up less.
constexpr int64_t kTallTask = 1024;
// With fewer rows than this, a panel is read too few times to repay a copy.
constexpr int64_t kRowsWorthPacking = int64_t{3} * kTileRows;
constexpr int64_t kMultipliesPerOperation = 4;
constexpr int64_t kFewRows = 8;
constexpr int64_t kOwnCacheBytes = int64_t{512} << 10;

Strided moved(Strided matrix, int64_t rows, int64_t columns, int element_size) {
  matrix.data += (rows * matrix.row_stride + columns * matrix.column_stride) * element_size;
  return matrix;
}

/// The size of the fewest equal pieces, each a multiple of `grain` and at most `limit`, that cover `count`.
int64_t even_piece(int64_t count, int64_t limit, int64_t grain = 1) {
  if (count <= limit) return std::max<int64_t>(count, 1);
  return ceil_div(ceil_div(count, ceil_div(count, limit)), grain) * grain;
}

/// The same block without its first rows.
ProductBlock from_row(ProductBlock block, int64_t row, int element_size) {
  block.rows -= row;
  block.a = static_cast<const std::byte*>(block.a) + row * block.a_row_stride * element_size;
  if (block.a_rows) block.a_rows += row;
  if (block.out_rows) {
    block.out_rows += row;
  } else {
    block.out = static_cast<std::byte*>(block.out) + row * block.out_stride * element_size;
  }
  return block;
}

/// Copies the first rows of `a` to `out` as [tiles, depth, kTileRows].
template <class T>
void pack_left(const ProductBlock& block, int64_t rows, T* out) {
  std::array<int64_t, kPackedRows> starts{};
  std::array<bool, kPackedRows / kTileRows> contiguous{};
  contiguous.fill(true);
  const int64_t tiles = ceil_div(rows, kTileRows);
  for (int64_t i = 0; i < tiles * kTileRows; ++i) {
    const int64_t row = std::min(i, rows - 1);
    starts[i] = block.a_rows ? block.a_rows[row] : row * block.a_row_stride;
    contiguous[i / kTileRows] &= i % kTileRows == 0 || starts[i] == starts[i - 1] + 1;
  }
  const int64_t depth = block.depth;
  const auto column = [&](int64_t k) {
    return static_cast<const T*>(block.a) + (block.a_rows ? block.a_columns[k] : k * block.a_depth_stride);
  };
  for (int64_t k = 0; k < depth; ++k) {
    const T* const from = column(k);
    const T* const later = column(std::min(k + kPrefetchDistance, depth - 1));
    for (int64_t tile = 0; tile < tiles; ++tile) {
      T* const to = out + (tile * depth + k) * kTileRows;
      __builtin_prefetch(later + starts[tile * kTileRows]);
      if (contiguous[tile]) {
        std::memcpy(to, from + starts[tile * kTileRows], kTileRows * sizeof(T));
      } else {
        for (int i = 0; i < kTileRows; ++i) to[i] = from[starts[tile * kTileRows + i]];
      }
    }
  }
}

template <class T>
void run_with_packed_left(ProductFunction run, const ProductBlock& block) {
  alignas(64) std::array<T, kPackedRows * kDepthBlock> packed;
  for (int64_t first = 0; first < block.rows; first += kPackedRows) {
    const int64_t rows = std::min(kPackedRows, block.rows - first);
    pack_left(from_row(block, first, sizeof(T)), rows, packed.data());
    for (int64_t row = 0; row < rows; row += kTileRows) {
      ProductBlock tile = from_row(block, first + row, sizeof(T));
      tile.rows = std::min<int64_t>(kTileRows, rows - row);
      tile.a = packed.data() + row * block.depth;
      tile.a_row_stride = 1;
      tile.a_depth_stride = kTileRows;
      tile.a_rows = nullptr;
      run(tile);
    }
  }
}

/// Whether neighbours in memory belong to different rows of `a`.
bool is_left_transposed(const Product& p) {
  if (p.rows < 2 || p.depth < 2) return false;
  return (p.a_rows ? p.a_columns[1] - p.a_columns[0] : p.a.column_stride) != 1;
}

bool is_right_wide(const Product& p) {
  return std::abs(p.b.row_stride) * size_of(p.dtype) > kNarrowPanels * 2 * vector_kernels().vector_bytes;
}

bool needs_no_blocks(const Product& p) {
  return !is_right_wide(p) && p.b.column_stride == 1 && p.depth <= kDepthAcrossGrain;
}

/// Computes all of `whole`, which is a part of `p`, on this thread.
void multiply_block(const Product& p, const ProductBlock& whole) {
  alignas(64) std::array<std::byte, kBlockBytes> packed;
  const VectorKernels& kernels = vector_kernels();
  const int size = size_of(p.dtype);
  const ProductFunction run = kernels.product(p.dtype);
  const int64_t panel = 2 * kernels.vector_bytes / size;
  if (needs_no_blocks(p)) return run(whole);
  const bool is_wide = is_right_wide(p);
  const bool is_short = whole.rows < kRowsWorthPacking;
  const bool pack_b = p.b.column_stride != 1 || (is_wide && !is_short);
  const bool streams = !pack_b && is_wide && whole.depth * whole.columns * size > kCachedBytes;
  const bool across_grain = !is_short && is_left_transposed(p);
  const bool pack_a = across_grain && whole.columns > kNarrowPanels * panel;
  const int64_t deepest = across_grain && !pack_a ? kDepthAcrossGrain : kDepthBlock;
  const int64_t depth = even_piece(whole.depth, streams ? kStreams : deepest);
  const int64_t widest = is_short ? (pack_b ? 2 * panel : whole.columns) : kBlockBytes / size / depth / panel * panel;
  const int64_t width = even_piece(whole.columns, widest, panel);

  for (int64_t column = 0; column < whole.columns; column += width) {
    for (int64_t k = 0; k == 0 || k < whole.depth; k += depth) {
      ProductBlock block = whole;
      block.depth = std::min(depth, whole.depth - k);
      block.columns = std::min(width, whole.columns - column);
      block.resume |= k > 0;
      block.a = static_cast<const std::byte*>(whole.a) + k * whole.a_depth_stride * size;
      if (block.a_rows) block.a_columns += k;
      block.out = static_cast<std::byte*>(whole.out) + column * size;
      const Strided b = moved(p.b, k, column, size);
      block.b = pack_b ? packed.data() : b.data;
      if (pack_b) {
        kernels.pack(p.dtype, b, block.depth, block.columns, packed.data());
        block.b_stride = panel;
        block.b_panel_stride = block.depth * panel;
      }
      if (pack_a) {
        (p.dtype == float32 ? run_with_packed_left<float> : run_with_packed_left<double>)(run, block);
      } else {
        run(block);
      }
    }
  }
}

/// The height and width of tasks that keep all the threads busy, and have little to pack for their size. A
/// square is cut into rows, as the elementwise kernels that read it will be.
std::pair<int64_t, int64_t> task_size(const Product& p, int64_t threads) {
  const int64_t panel = 2 * vector_kernels().vector_bytes / size_of(p.dtype);
  // Tasks side by side would then write to the same cache line in every row.
  const bool shares_lines = p.columns * size_of(p.dtype) % 64 != 0;
  int64_t row_blocks = 1;
  int64_t column_blocks = 1;
  while (true) {
    const int64_t height = ceil_div(p.rows, row_blocks * kTileRows) * kTileRows;
    const int64_t width = ceil_div(p.columns, column_blocks * panel) * panel;
    const int64_t tasks = p.batch * row_blocks * column_blocks;
    if (threads == 1 || tasks >= 8 * threads || (tasks % threads == 0 && height <= kTallTask)) return {height, width};
    const bool by_columns = width >= 2 * panel && width > (shares_lines ? 4 : 1) * height;
    ++(by_columns ? column_blocks : row_blocks);
  }
}

/// Threads take the same rows as they do in the kernels around the product. If those are few they take whole panels,
/// so that each core keeps its part of `b` in its own cache.
void multiply_packed(const Product& p, int64_t work) {
  const int size = size_of(p.dtype);
  const int64_t threads = threads_for(work);
  const bool by_rows = p.rows >= kFewRows * threads && p.depth * p.columns * size <= kOwnCacheBytes;
  const auto height =
      static_cast<int32_t>(even_piece(by_rows ? ceil_div(p.rows, threads) : p.rows, kRowBlock, kTileRows));
  const auto body = [a = p.a, b = p.b.data, out = p.out, rows = p.rows, depth = p.depth, columns = p.columns, height,
                     width = static_cast<int32_t>(p.panel_width), dtype = p.dtype,
                     resume = p.resume](int64_t begin, int64_t end) {
    const int size = size_of(dtype);
    const ProductFunction run = vector_kernels().product(dtype);
    const int64_t panels = ceil_div(columns, width);
    const int64_t depth_block = rows <= kTileRows ? depth : kDepthBlock * static_cast<int64_t>(sizeof(float)) / size;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task / panels * height;
      const int64_t column = task % panels * width;
      for (int64_t k = 0; k < depth; k += depth_block) {
        run({moved(a, row, k, size).data, b + (column * depth + k * width) * size,
             out + (row * columns + column) * size, std::min<int64_t>(height, rows - row),
             std::min(depth_block, depth - k), std::min<int64_t>(width, columns - column), a.row_stride,
             a.column_stride, width, columns, resume || k > 0});
      }
    }
  };
  parallel_for(ceil_div(p.rows, height) * ceil_div(p.columns, p.panel_width), work, body);
}

/// One of the matrices, whole.
ProductBlock block_of(const Product& p, int64_t matrix, int size) {
  return {p.a.data + matrix * p.a_batch_stride * size,
          p.b.data + matrix * p.b_batch_stride * size,
          p.out + matrix * p.rows * p.columns * size,
          p.rows,
          p.depth,
          p.columns,
          p.a.row_stride,
          p.a.column_stride,
          p.b.row_stride,
          p.columns,
          p.resume,
          0,
          p.a_rows,
          p.a_columns,
          p.out_rows};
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
      static_cast<double>(batch * std::max(rows, kFewRows) * columns) * static_cast<double>(depth);
  return static_cast<int64_t>(std::min(multiplies / kMultipliesPerOperation, 1e15));
}

void multiply(Product product) {
  Product& p = product;
  if (p.batch == 0 || p.rows == 0 || p.columns == 0) return;
  if (p.panel_width > 0) return multiply_packed(p, product_work(1, p.rows, p.depth, p.columns));
  if (p.columns == 1 && p.rows > 1 && p.a_rows == nullptr) {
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
  const auto [height, width] = task_size(p, threads_for(work));
  const int64_t row_blocks = ceil_div(p.rows, height);
  const int64_t column_blocks = ceil_div(p.columns, width);
  if (row_blocks * column_blocks == 1 && needs_no_blocks(p)) {
    return parallel_for(p.batch, work, [&](int64_t begin, int64_t end) {
      const ProductFunction run = vector_kernels().product(p.dtype);
      for (int64_t matrix = begin; matrix < end; ++matrix) run(block_of(p, matrix, size));
    });
  }

  parallel_for(p.batch * column_blocks * row_blocks, work, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task % row_blocks * height;
      const int64_t column = task / row_blocks % column_blocks * width;
      const int64_t matrix = task / row_blocks / column_blocks;
      Product part = p;
      part.b = moved(p.b, 0, column, size);
      part.b.data += matrix * p.b_batch_stride * size;
      ProductBlock block = from_row(block_of(p, matrix, size), row, size);
      block.b = part.b.data;
      block.out = static_cast<std::byte*>(block.out) + column * size;
      block.columns = std::min(width, p.columns - column);
      block.rows = std::min(height, block.rows);
      multiply_block(part, block);
    }
  });
}

}  // namespace eddyflow::kernels
