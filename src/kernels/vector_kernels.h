#pragma once

#include "tensor/fn.h"

namespace eddyflow::kernels {

/// Applies a primitive to `count` contiguous elements. `out` may be one of the operands.
using MapFunction = void (*)(const void* a, const void* b, const void* c, void* out, int64_t count);

/// Reduces each of `rows` contiguous rows of `length` elements, in the order that fn.h states.
using ReduceFunction = void (*)(const void* in, int64_t rows, int64_t length, Word identity, void* out);

/// Where the first greatest, or least, element is.
struct LocateFunctions {
  /// In each of `rows` contiguous rows of `length` elements.
  void (*along)(const void* in, int64_t rows, int64_t length, Word identity, int32_t* out);
  /// In each column, given the best of the rows before. The rows are numbered from `first`.
  void (*across)(const void* in, int32_t first, int64_t rows, int64_t columns, void* best, int32_t* out);
};

/// out[rows, columns] = a[rows, depth] * b[depth, columns], added to `out` if `resume` is set.
/// Strides count elements; `b` and `out` have contiguous rows.
struct ProductBlock {
  const void* a;
  const void* b;
  void* out;
  int64_t rows, depth, columns;
  int64_t a_row_stride, a_depth_stride, b_stride, out_stride;
  bool resume;
  /// Unless 0, `b` is in panels of two vectors, which lie this far apart.
  int64_t b_panel_stride = 0;
  /// Unless null, a[i, k] lies at a_rows[i] + a_columns[k], and the strides of `a` are unused.
  const int64_t* a_rows = nullptr;
  const int64_t* a_columns = nullptr;
  /// Unless null, where each row of `out` starts.
  const int64_t* out_rows = nullptr;
};
using ProductFunction = void (*)(const ProductBlock&);

struct Strided;
/// Copies a matrix to `out` as [panels, depth, two vectors]. The end of the last panel is left undefined.
using PackFunction = void (*)(DType, const Strided& from, int64_t depth, int64_t columns, void* out);

struct Pooling;
/// Does the windows of some lines of the output, which are counted through the whole batch.
using PoolFunction = void (*)(const Pooling&, int64_t begin, int64_t end);

struct Philox;
/// Makes `count` blocks of a random stream, `stride` apart. `out` has room for a whole last vector.
using PhiloxFunction = void (*)(const Philox& from, uint64_t stride, int64_t count, void* out);

/// The precompiled kernels of one instruction set.
struct VectorKernels {
  int vector_bytes;
  MapFunction (*map)(TypedFn);
  ReduceFunction (*reduce)(Fn, DType);
  LocateFunctions (*locate)(Fn, DType);
  ProductFunction (*product)(DType);
  PackFunction pack;
  PoolFunction pool;
  PhiloxFunction philox;
};

/// Those of the widest instruction set that the CPU has and the settings allow.
const VectorKernels& vector_kernels();

extern const VectorKernels kAvx2Kernels;
extern const VectorKernels kAvx512Kernels;

}  // namespace eddyflow::kernels
