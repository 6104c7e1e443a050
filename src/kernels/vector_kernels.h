#pragma once

#include "tensor/fn.h"

namespace eddyflow::kernels {

/// Applies a primitive to `count` contiguous elements. `out` may be one of the operands.
using MapFunction = void (*)(const void* a, const void* b, const void* c, void* out, int64_t count);

/// Reduces each of `rows` contiguous rows of `length` elements, in the order that fn.h states.
using ReduceFunction = void (*)(const void* in, int64_t rows, int64_t length, Word identity, void* out);

/// out[rows, columns] = a[rows, depth] * b[depth, columns], added to `out` if `resume` is set.
/// Strides count elements; `b` and `out` have contiguous rows.
struct ProductBlock {
  const void* a;
  const void* b;
  void* out;
  int64_t rows, depth, columns;
  int64_t a_row_stride, a_depth_stride, b_stride, out_stride;
  bool resume;
};
using ProductFunction = void (*)(const ProductBlock&);

struct Philox;
/// Makes `count` blocks of a random stream, `stride` apart. `out` has room for a whole last vector.
using PhiloxFunction = void (*)(const Philox& from, uint64_t stride, int64_t count, void* out);

/// The precompiled kernels of one instruction set.
struct VectorKernels {
  int vector_bytes;
  MapFunction (*map)(TypedFn);
  ReduceFunction (*reduce)(Fn, DType);
  ProductFunction (*product)(DType);
  PhiloxFunction philox;
};

/// Those of the widest instruction set that the CPU has and the settings allow.
const VectorKernels& vector_kernels();

extern const VectorKernels kAvx2Kernels;
extern const VectorKernels kAvx512Kernels;

}  // namespace eddyflow::kernels
