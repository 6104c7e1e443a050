#pragma once

// The loops of a kernel, worked out once for both tiers. `Size` is int64_t in the interpreter and
// an IR value in the compiler, where == means "provably equal".

#include "plan/plan.h"

namespace eddyflow::plan {

template <class Size>
struct NestAxis {
  Size size;
  /// In elements, for each access of the kernel.
  absl::InlinedVector<Size, 6> strides;
};

/// The strides of one access to a tensor of shape `dims`.
template <class Size, class Read>
absl::InlinedVector<Size, 4> strides_of(const Access& access, const Slots& dims, Read& read) {
  absl::InlinedVector<Size, 4> strides(dims.size(), read.literal(0));
  Size dense = read.literal(1);
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (access.layout == ir::Layout::kStrided) strides[axis] = read(access.strides[axis]);
    if (access.layout != ir::Layout::kDense) continue;
    strides[axis] = dense;
    dense = dense * read(dims[axis]);
  }
  return strides;
}

/// Axes of size 1 are gone, and neighbours that every access runs through evenly are one.
template <class Size>
struct Nest {
  absl::InlinedVector<NestAxis<Size>, 3> outer;
  /// The reduced axis, if there is one. The stride of a reduction's store on it leads to the next chunk.
  std::optional<NestAxis<Size>> reduced;
  /// The innermost axis that is kept. A reduction over the last axis has none.
  std::optional<NestAxis<Size>> inner;

  /// `read(slot)` gives a scalar of the frame, and `read.literal(n)` a constant.
  template <class Read>
  Nest(const Kernel& kernel, Read&& read) {
    const int rank = static_cast<int>(kernel.dims.size());
    const int reduced_axis = kernel.axis.value_or(-1);
    absl::InlinedVector<NestAxis<Size>, 4> axes;
    for (const Slot dim : kernel.dims) axes.push_back({read(dim), {}});
    for (size_t i = 0; i < kernel.accesses.size(); ++i) {
      const Access& access = kernel.accesses[i];
      const bool reduced_store = i >= kernel.loads() && kernel.outputs[i - kernel.loads()].reduction;
      const auto strides = strides_of<Size>(access, reduced_store ? access.base.dims : kernel.dims, read);
      for (int axis = 0; axis < rank; ++axis) axes[axis].strides.push_back(strides[axis]);
    }

    size_t first_mergeable = 0;
    for (int axis = 0; axis < rank; ++axis) {
      if (axis == reduced_axis) {
        reduced = std::move(axes[axis]);
        first_mergeable = outer.size();
      } else if (axes[axis].size == read.literal(1)) {
        continue;
      } else if (outer.size() > first_mergeable && continues(outer.back(), axes[axis])) {
        outer.back() = {outer.back().size * axes[axis].size, std::move(axes[axis].strides)};
      } else {
        outer.push_back(std::move(axes[axis]));
      }
    }
    if (reduced && reduced_axis == rank - 1) return;
    if (outer.size() > first_mergeable) {
      inner = std::move(outer.back());
      outer.pop_back();
    } else {
      inner = {read.literal(1), {}};
      inner->strides.resize(kernel.accesses.size(), read.literal(1));
    }
  }

 private:
  static bool continues(const NestAxis<Size>& slow, const NestAxis<Size>& fast) {
    for (size_t i = 0; i < slow.strides.size(); ++i) {
      if (!(slow.strides[i] == fast.strides[i] * fast.size)) return false;
    }
    return true;
  }
};

}  // namespace eddyflow::plan
