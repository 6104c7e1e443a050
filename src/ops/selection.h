#pragma once

#include "ops/record.h"

namespace eddyflow::ops {

/// The slices of a table that a tensor of indices names. Every index is checked before any slice
/// is touched, so a bad one leaves the table as it was.
class Selection {
 public:
  /// Each index picks along `axis`.
  static Selection along(Expr table, Expr indices, int axis);
  /// The last axis of `indices` holds coordinates for the axes of the table that follow its first
  /// `batch_dims`, which the table and the indices share.
  static Selection at(Expr table, Expr indices, int64_t batch_dims);

  /// The shape of all the slices together.
  const Exprs& dims() const { return dims_; }

  /// With `last_only`, a slice that is named again later gives zeros.
  Expr gather(bool last_only = false) const;
  /// Combines `slices` into the table with `fn`, in order. Without `fn`, they replace what is there.
  Expr scatter(Expr slices, std::optional<Fn> fn) const;

  /// Which axes of the table are indexed: `depth` of them from `axis` on. Those before it are taken
  /// whole, unless they are a batch.
  struct Axes {
    int axis;
    int depth;
    bool batched;
  };

 private:
  Selection(Expr table, Expr indices, Exprs outer, Axes axes);
  /// The slices as checked windows, if they are few enough to be compiled one by one.
  std::vector<Window> windows() const;
  /// For slices that are single elements, which a kernel can read by itself.
  Expr gather_elements() const;
  Exprs stacked_dims(int64_t count) const;

  Expr table_;
  Expr indices_;
  Expr count_;
  Exprs dims_;
  Axes axes_;
};

}  // namespace eddyflow::ops
