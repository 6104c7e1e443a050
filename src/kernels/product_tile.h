#pragma once

#include "tensor/formulas.h"

namespace eddyflow::kernels {

/// The most rows of a tile, and the most vectors in one row.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 8;

/// How many vectors wide a tile of `rows` rows is: enough independent sums to hide the latency of
/// an FMA, and few enough to stay in 16 registers.
constexpr int tile_vectors(int rows) {
  if (rows == 1) return kTileVectors;
  return rows == 2 ? 4 : 2;
}

/// One register tile of a matrix product. Each output is a single FMA chain in k order, so the
/// bits do not depend on the tile's shape, the vector width, or whether `machine` computes the
/// tile or emits code for it.
template <class Machine>
EDDYFLOW_INLINE void product_tile(Machine& machine) {
  machine.for_each_output([&](int row, int vector) { machine.set_sum(row, vector, machine.start(row, vector)); });
  machine.for_each_depth([&](auto k) {
    machine.for_each_output([&](int row, int vector) {
      machine.set_sum(row, vector,
                      fma(machine.left(row, k, vector), machine.right(k, vector), machine.sum(row, vector)));
    });
  });
  machine.for_each_output([&](int row, int vector) { machine.store(row, vector, machine.sum(row, vector)); });
}

}  // namespace eddyflow::kernels
