#include "codegen/product.h"

#include "codegen/symbolic.h"
#include "kernels/product.h"
#include "kernels/product_tile.h"
#include "kernels/threads.h"
#include "plan/nest.h"

namespace eddyflow::codegen {
namespace {

// Up to this many vector FMAs, a product is straight-line code over registers.
constexpr int64_t kMaxUnrolledFmas = 128;
// A transposed operand is gathered lane by lane, which only a tiny one can afford.
constexpr int64_t kMaxGatheredMultiplies = 1024;

/// A matrix in the function being emitted.
struct Matrix {
  llvm::Value* data;
  llvm::Value* row_stride;
  llvm::Value* column_stride;
};

/// Emits one tile of the product.
template <class T>
struct EmittedTile {
  using V = Symbolic<T>;
  static constexpr DType kDType = dtype_of<T>();
  Emitter& emitter;
  Matrix a, b, out;
  int64_t depth;
  bool unroll;
  bool resume;
  int rows;
  int columns;
  std::array<std::array<llvm::Value*, kernels::kTileVectors>, kernels::kTileRows> sums{};

  int width() const { return emitter.vector_bytes / size_of(kDType); }
  Lanes lanes(int vector) const { return {std::min(width(), columns - vector * width())}; }
  llvm::Value* at(const Matrix& matrix, llvm::Value* row, llvm::Value* column) const {
    auto& ir = emitter.ir;
    return emitter.advance(
        matrix.data, kDType,
        ir.CreateAdd(ir.CreateMul(row, matrix.row_stride), ir.CreateMul(column, matrix.column_stride)));
  }
  llvm::Value* index(int value) const { return emitter.ir.getInt64(value); }

  template <class Body>
  void for_each_output(Body body) const {
    for (int row = 0; row < rows; ++row) {
      for (int vector = 0; vector * width() < columns; ++vector) body(row, vector);
    }
  }
  template <class Body>
  void for_each_depth(Body body) const {
    emitter.loop(index(0), emitter.ir.getInt64(depth), 1, unroll, body);
  }

  V sum(int row, int vector) const {
    return {&emitter, emitter.ir.CreateLoad(emitter.type(kDType, lanes(vector).count), sums[row][vector])};
  }
  void set_sum(int row, int vector, V value) {
    if (sums[row][vector] == nullptr) sums[row][vector] = emitter.local(value.value->getType());
    emitter.ir.CreateStore(value.value, sums[row][vector]);
  }
  V start(int row, int vector) const {
    if (resume) return {&emitter, emitter.load(at(out, index(row), index(vector * width())), kDType, lanes(vector))};
    return {&emitter, llvm::Constant::getNullValue(emitter.type(kDType, lanes(vector).count))};
  }
  V left(int row, llvm::Value* k, int vector) const {
    return {&emitter, emitter.load(at(a, index(row), k), kDType, lanes(vector), 0)};
  }
  V right(llvm::Value* k, int vector) const {
    return {&emitter, emitter.load(at(b, k, index(vector * width())), kDType, lanes(vector),
                                   Size{&emitter, b.column_stride}.known().value_or(1))};
  }
  void store(int row, int vector, V value) const {
    emitter.store(value.value, at(out, index(row), index(vector * width())), kDType, lanes(vector));
  }
};

/// Calls `body(start, size)` for whole tiles along one axis, then for what is left.
void cover(Emitter& emitter, int64_t size, int tile, bool unroll, absl::FunctionRef<void(llvm::Value*, int)> body) {
  const auto rest = static_cast<int>(size % tile);
  emitter.loop(emitter.ir.getInt64(0), emitter.ir.getInt64(size - rest), tile, unroll,
               [&](llvm::Value* start) { body(start, tile); });
  if (rest > 0) body(emitter.ir.getInt64(size - rest), rest);
}

template <class T>
void emit_typed(Emitter& emitter, const plan::Product& product) {
  auto& ir = emitter.ir;
  const auto constant = [&](plan::Slot slot) { return static_cast<int64_t>(emitter.plan.constants[slot]); };
  const int64_t batch = constant(product.batch);
  const int64_t rows = constant(product.rows);
  const int64_t depth = constant(product.depth);
  const int64_t columns = constant(product.columns);
  const int width = emitter.vector_bytes / static_cast<int>(sizeof(T));
  const bool unroll = batch * rows * depth * ((columns + width - 1) / width) <= kMaxUnrolledFmas;
  const auto a = plan::strides_of<Size>(product.a, {product.batch, product.rows, product.depth}, emitter);
  const auto b = plan::strides_of<Size>(product.b, {product.batch, product.depth, product.columns}, emitter);
  const auto moved = [&](llvm::Value* data, llvm::Value* index, llvm::Value* stride) {
    return emitter.advance(data, dtype_of<T>(), ir.CreateMul(index, stride));
  };
  const auto panel = static_cast<int>(product.panel_width);
  // Tiles of even heights: 8 rows are 4 and 4, since a tile of 2 would wait for its FMAs.
  const auto tile_rows =
      static_cast<int>(kernels::ceil_div(rows, std::max<int64_t>(1, kernels::ceil_div(rows, kernels::kTileRows))));
  if (rows == 0) return;
  llvm::Value* one = ir.getInt64(1);
  llvm::Value* out_stride = ir.getInt64(columns);

  emitter.loop(ir.getInt64(0), ir.getInt64(batch), 1, unroll, [&](llvm::Value* matrix) {
    llvm::Value* a_data = moved(emitter.data(product.a), matrix, a[0].value);
    llvm::Value* b_data = moved(emitter.data(product.b), matrix, b[0].value);
    llvm::Value* out_data = moved(emitter.data(product.out), matrix, ir.getInt64(rows * columns));
    // Columns go outermost, so that their part of `b` stays in the first-level cache for all the rows.
    const auto strip = [&](llvm::Value* first, int count) {
      const Matrix right = panel > 0 ? Matrix{moved(b_data, first, ir.getInt64(depth)), ir.getInt64(panel), one}
                                     : Matrix{moved(b_data, first, b[2].value), b[1].value, b[2].value};
      cover(emitter, rows, tile_rows, unroll, [&](llvm::Value* row, int height) {
        EmittedTile<T> tile{emitter,        {moved(a_data, row, a[1].value), a[1].value, a[2].value},
                            right,          {moved(moved(out_data, row, out_stride), first, one), out_stride, one},
                            depth,          unroll,
                            product.resume, height,
                            count};
        kernels::product_tile(tile);
      });
    };
    cover(emitter, columns, panel > 0 ? panel : kernels::tile_vectors(tile_rows) * width, unroll, strip);
  });
}

}  // namespace

bool wants_tiles(const plan::Plan& plan, const plan::Product& product) {
  const std::array dims{product.batch, product.rows, product.depth, product.columns};
  if (!std::ranges::all_of(dims, [&](plan::Slot slot) { return plan.is_constant(slot); })) return false;
  const auto size = [&](int i) { return static_cast<int64_t>(plan.constants[dims[i]]); };
  if (kernels::product_work(size(0), size(1), size(2), size(3)) >= kernels::kParallelWork / 2) return false;
  const bool is_tiny = size(1) * size(2) * size(3) <= kMaxGatheredMultiplies;
  if (size(3) == 1 && size(1) > 1 && !is_tiny) return false;
  if (product.b.layout != ir::Layout::kStrided) return true;
  const plan::Slot stride = product.b.strides[2];
  return plan.is_constant(stride) && (plan.constants[stride] <= 1 || is_tiny);
}

void emit_tiles(Emitter& emitter, const plan::Product& product) {
  product.out.dtype == float32 ? emit_typed<float>(emitter, product) : emit_typed<double>(emitter, product);
}

}  // namespace eddyflow::codegen
