#include "ops/selection.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <numeric>
#include <ranges>

#include "ir/control.h"
#include "kernels/threads.h"
#include "kernels/vector_kernels.h"

namespace eddyflow::ops {
namespace {

constexpr int64_t kMaxWindows = 4;
/// What a jump to another slice costs, in simple operations.
constexpr int64_t kWorkPerSlice = 4;

int64_t size_of_axes(const Dims& dims, int begin, int end) {
  return std::accumulate(dims.begin() + begin, dims.begin() + end, int64_t{1}, std::multiplies());
}

/// A table as `blocks` runs of `rows` slices, and the rows that are selected in each run.
struct Rows {
  int64_t blocks;
  int64_t rows;
  int64_t slice_size;
  Array selected;
};

/// The message for a bad index at a row-major position, with `{}` for the index and for its limit.
std::string out_of_range(const Dims& dims, int64_t position) {
  Dims place(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; position /= dims[axis]) place[axis] = position % dims[axis];
  const std::string subscript = dims.empty() ? "" : fmt::format("[{}]", fmt::join(place, ","));
  return "indices" + subscript + " = {} is not in [0, {})";
}

template <class Index>
void find_rows(const ArrayView& all, std::span<const int64_t> lengths, std::span<int64_t> rows) {
  const std::span<const Index> indices = all.elements<Index>();
  int64_t position = 0;
  for (int64_t& row : rows) {
    int64_t found = 0;
    for (const int64_t length : lengths) {
      const int64_t index = indices[position++];
      if (index < 0 || index >= length) {
        throw Error(ErrorCode::kInvalidArgument,
                    fmt::format(fmt::runtime(out_of_range(all.dims, position - 1)), index, length));
      }
      found = found * length + index;
    }
    row = found;
  }
}

/// The operands of `call` are the table, the indices and the number of slices.
Rows locate(Call& call, const Dims& dims, Selection::Axes axes) {
  const int end = axes.axis + axes.depth;
  Rows found{size_of_axes(dims, 0, axes.axis), size_of_axes(dims, axes.axis, end),
             size_of_axes(dims, end, static_cast<int>(dims.size())), Array::uninitialized(int64, {call.integer(2)})};
  const std::span<int64_t> rows = found.selected.elements<int64_t>();
  const ArrayView indices = call.view(1);
  const auto lengths = std::span(dims).subspan(axes.axis, axes.depth);
  indices.dtype == int32 ? find_rows<int32_t>(indices, lengths, rows) : find_rows<int64_t>(indices, lengths, rows);
  if (axes.batched && !rows.empty()) {
    const int64_t per_block = std::ssize(rows) / found.blocks;
    for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] += i / per_block * found.rows;
    found.rows *= std::exchange(found.blocks, 1);
  }
  return found;
}

/// Calls `visit(slice of the table, slice of the others)` for the others from `begin` to `end`.
template <class Visit>
void for_each_slice(const Rows& found, std::byte* table, std::byte* others, int64_t bytes, int64_t begin, int64_t end,
                    Visit visit) {
  const std::span<const int64_t> rows = found.selected.elements<int64_t>();
  const int64_t count = std::ssize(rows);
  while (begin < end) {
    const int64_t block = begin / count;
    std::byte* const start = table + block * found.rows * bytes;
    const int64_t stop = std::min(end, (block + 1) * count);
    for (const int64_t row : rows.subspan(begin - block * count, stop - begin))
      visit(start + row * bytes, others + begin++ * bytes);
  }
}

/// Calls `body` with the number of bytes, as a constant if it is that of one element.
template <class Body>
void with_size(int64_t bytes, Body body) {
  if (bytes == 4) return body(std::integral_constant<int64_t, 4>());
  if (bytes == 8) return body(std::integral_constant<int64_t, 8>());
  body(bytes);
}

/// In blocks of a fixed size, which compilers vectorise.
template <class Index>
bool all_below(std::span<Index> indices, int64_t length) {
  using Unsigned = std::make_unsigned_t<Index>;
  constexpr size_t kBlock = 64;
  const auto limit = static_cast<Unsigned>(std::min<int64_t>(length, std::numeric_limits<Index>::max()));
  Unsigned outside = 0;
  for (; indices.size() >= kBlock; indices = indices.subspan(kBlock)) {
    for (size_t i = 0; i < kBlock; ++i) outside |= static_cast<Unsigned>(indices[i]) >= limit ? 1 : 0;
  }
  return outside == 0 && std::ranges::all_of(indices, [&](Unsigned index) { return index < limit; });
}

/// Adds to single elements of a vector, if all the indices are in range. That takes no list of rows.
bool add_elements(Call& call, Selection::Axes axes) {
  const Dims dims = call.view(0).dims;
  const ArrayView terms = call.view(3);
  if (!is_floating(terms.dtype) || dims.size() != 1 || axes.depth != 1 || axes.batched) return false;
  const auto run = [&]<class Index>(std::span<Index> indices) {
    if (!all_below(indices, dims[0])) return false;
    const auto add = [&]<class T>(std::span<T> sums) {
      const T* term = terms.elements<T>().data();
#pragma GCC unroll 4
      for (const Index index : indices) sums[index] += *term++;
    };
    const ArrayView table = call.inherit(0, 0);
    table.dtype == float32 ? add(table.elements<float>()) : add(table.elements<double>());
    return true;
  };
  const ArrayView indices = call.view(1);
  return indices.dtype == int32 ? run(indices.elements<int32_t>()) : run(indices.elements<int64_t>());
}

void run_gather(Call& call, Selection::Axes axes, bool last_only) {
  const ArrayView table = call.view(0);
  const Rows found = locate(call, table.dims, axes);
  const ArrayView out = call.allocate(0);
  if (out.size() == 0) return;
  const int64_t count = out.size() / found.slice_size;
  const int64_t bytes = found.slice_size * size_of(out.dtype);
  with_size(bytes, [&](auto size) {
    const int64_t work = count * kWorkPerSlice + out.size() / kernels::kStreamingDiscount;
    kernels::parallel_for(count, work, [&](int64_t begin, int64_t end) {
      for_each_slice(found, table.bytes, out.bytes, size, begin, end,
                     [size](const std::byte* from, std::byte* to) { std::memcpy(to, from, size); });
    });
  });
  if (!last_only) return;
  absl::flat_hash_set<int64_t> seen;
  for (int64_t i = count; i-- > 0;) {
    if (!seen.insert(found.selected.elements<int64_t>()[i]).second) std::memset(out.bytes + i * bytes, 0, bytes);
  }
}

void run_scatter(Call& call, Selection::Axes axes, std::optional<Fn> fn) {
  if (fn == Fn::kAdd && add_elements(call, axes)) return;
  const Rows found = locate(call, call.view(0).dims, axes);
  const ArrayView slices = call.view(3);
  const ArrayView table = call.inherit(0, 0);
  if (slices.size() == 0) return;
  const int64_t bytes = found.slice_size * size_of(table.dtype);
  const auto for_all = [&](auto visit) {
    for_each_slice(found, table.bytes, slices.bytes, bytes, 0, slices.size() / found.slice_size, visit);
  };
  if (!fn) {
    return with_size(bytes, [&](auto size) {
      for_all([size](std::byte* to, const std::byte* from) { std::memcpy(to, from, size); });
    });
  }
  const TypedFn typed{*fn, table.dtype, table.dtype};
  if (found.slice_size > 1) {
    return for_all([combine = kernels::vector_kernels().map(typed), size = found.slice_size](
                       std::byte* to, const std::byte* from) { combine(to, from, nullptr, to, size); });
  }
  with_size(bytes, [&](auto size) {
    for_all([combine = scalar_function(typed), size](std::byte* to, const std::byte* from) {
      std::array<Word, 2> words{};
      std::memcpy(words.data(), to, size);
      std::memcpy(&words[1], from, size);
      const Word result = combine(words[0], words[1], 0);
      std::memcpy(to, &result, size);
    });
  });
}

}  // namespace

Selection::Selection(Expr table, Expr indices, Exprs outer, Axes axes)
    : table_(table), indices_(indices), count_(product(table.builder(), outer)), dims_(std::move(outer)), axes_(axes) {
  const Exprs whole = table.dims();
  if (!axes.batched) dims_.insert(dims_.begin(), whole.begin(), whole.begin() + axes.axis);
  dims_.insert(dims_.end(), whole.begin() + axes.axis + axes.depth, whole.end());
}

Selection Selection::along(Expr table, Expr indices, int axis) {
  return {table, indices, indices.dims(), {axis, 1, false}};
}

Selection Selection::at(Expr table, Expr indices, int64_t batch_dims) {
  ir::Builder& builder = table.builder();
  require(builder.truth(batch_dims >= 0 && batch_dims < indices.rank()),
          "`indices` needs a last axis for coordinates, after {} batch axes, but has shape {}",
          {batch_dims, indices.dims()});
  Exprs outer = indices.dims();
  const int64_t depth = outer.back().known().value_or(0);
  outer.pop_back();
  require(builder.truth(depth <= table.rank() - batch_dims),
          "`indices` of shape {} has more coordinates than shape {} has axes, after {} batch axes",
          {indices.dims(), table.dims(), batch_dims});
  const int axis = static_cast<int>(batch_dims);
  for (int i = 0; i < axis; ++i) {
    outer[i] = require_equal(outer[i], table.dim(i), "`indices` of shape {} must share its first {} axes with shape {}",
                             {indices.dims(), axis, table.dims()});
  }
  return {table, indices, std::move(outer), {axis, static_cast<int>(depth), axis > 0}};
}

std::vector<Window> Selection::windows() const {
  const int64_t count = count_.known().value_or(0);
  if (count > kMaxWindows || axes_.batched || !indices_.type().static_size()) return {};
  std::vector<Window> windows(count, Window::whole(table_));
  int64_t position = 0;
  for (Window& window : windows) {
    for (int i = 0; i < axes_.depth; ++i) {
      Expr index = cast(element(indices_, position), int64);
      const Expr length = table_.dim(axes_.axis + i);
      const Expr valid = (index >= 0) & (index < length);
      require_at_run_time(valid, out_of_range(to_dims(indices_.type().shape()), position++), {index, length});
      // A constant slice may be read early, before the check, so a bad one must not stay constant.
      if (valid.known() == 0)
        index = index.builder().call("unreachable", Effect::kNone, {}, {{.dtype = int64}}, nullptr)[0];
      window.pick(axes_.axis, index);
    }
  }
  return windows;
}

Exprs Selection::stacked_dims(int64_t count) const {
  Exprs dims = table_.dims();
  const auto indexed = dims.begin() + axes_.axis;
  dims.insert(dims.erase(indexed, indexed + axes_.depth), table_.builder().index(count));
  return dims;
}

Expr Selection::gather_elements() const {
  ir::Builder& builder = table_.builder();
  const Expr coordinates = reshape(indices_, {count_, builder.index(axes_.depth)});
  // One coordinate is a position already. Several could overflow theirs.
  const DType dtype = axes_.depth == 1 ? indices_.dtype() : int64;
  Expr valid = builder.truth(true);
  Expr positions;
  for (int axis = 0; axis < axes_.depth; ++axis) {
    const Expr index = view(coordinates, Window::whole(coordinates).pick(1, builder.index(axis)));
    valid = valid & (reduce_all(Fn::kMin, index) >= 0) & (cast(reduce_all(Fn::kMax, index), int64) < table_.dim(axis));
    positions = positions ? positions * table_.dim(axis) + cast(index, dtype) : cast(index, dtype);
  }
  const auto complain = [&] {
    const Expr limits = size_vector(builder, table_.dims(), int64);
    const Expr wide = cast(coordinates, int64);
    const auto at = [](Expr vector, Expr index) { return view(vector, Window::whole(vector).pick(0, index)); };
    const Exprs flat{size_of(wide)};
    const Expr first =
        cast(element(ir::locate(Fn::kMax, reshape(cast((wide < 0) | (wide >= limits), uint8), flat), 0), 0), int64);
    Exprs place = indices_.dims();
    Expr rest = first;
    for (Expr& coordinate : place | std::views::reverse) {
      const Expr size = std::exchange(coordinate, map(Fn::kFloorMod, rest, coordinate));
      rest = rest / size;
    }
    ir::Detail subscript(place);
    std::erase(subscript.text, ' ');
    require_at_run_time(
        valid, "indices{} = {} is not in [0, {})",
        {subscript, at(reshape(wide, flat), first), at(limits, map(Fn::kFloorMod, first, limits.dim(0)))});
    return valid;
  };
  ir::choose(valid, [&] { return valid; }, complain, /*rare_else=*/true);
  return elements(table_, reshape(positions, dims_));
}

Expr Selection::gather(bool last_only) const {
  last_only &= count_.known() != 1;
  Exprs parts;
  for (const Window& window : last_only ? std::vector<Window>() : windows()) parts.push_back(view(table_, window));
  if (parts.size() == 1) return reshape(parts[0], dims_);
  if (!parts.empty()) {
    for (Expr& part : parts) part = insert_axis(part, axes_.axis);
    return reshape(concat(parts, axes_.axis), dims_);
  }
  if (!last_only && axes_.depth == table_.rank() && axes_.depth > 0) return gather_elements();
  return table_.builder().call("gather", Effect::kNone, {table_, indices_, count_},
                               {{.dtype = table_.dtype(), .dims = values_of(dims_)}},
                               [axes = axes_, last_only](Call& call) { run_gather(call, axes, last_only); })[0];
}

Expr Selection::scatter(Expr slices, std::optional<Fn> fn) const {
  ir::Builder& builder = table_.builder();
  Expr fits = builder.truth(slices.rank() == std::ssize(dims_));
  for (int i = 0; slices.rank() == std::ssize(dims_) && i < slices.rank(); ++i)
    fits = fits & eq(slices.dim(i), dims_[i]);
  require(fits, "`updates` must have shape {}, a slice of shape {} for each index, but has shape {}",
          {dims_, table_.dims(), slices.dims()});
  slices = with_shape(slices, dims_);

  const std::vector<Window> all = windows();
  if (all.empty()) {
    return builder.call("scatter", Effect::kNone, {table_, indices_, count_, slices}, {table_.type()},
                        [axes = axes_, fn](Call& call) { run_scatter(call, axes, fn); })[0];
  }
  const Expr stacked = reshape(slices, stacked_dims(std::ssize(all)));
  Expr result = table_;
  for (int64_t i = 0; const Window& window : all) {
    const Expr slice = all.size() == 1 ? reshape(slices, window.dims())
                                       : view(stacked, Window::whole(stacked).pick(axes_.axis, builder.index(i++)));
    result = update(result, window, fn ? map(*fn, view(result, window), slice) : slice);
  }
  return result;
}

}  // namespace eddyflow::ops
