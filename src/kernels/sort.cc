// Elements become unsigned keys in the same order, with their position below if that is wanted. Keys that are equal
// are then identical, so the result does not depend on how they are sorted.

#include "kernels/sort.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kernels/threads.h"

namespace eddyflow::kernels {
namespace {

constexpr int64_t kWorkPerKey = 16;
// So few keys are sooner placed one by one than sorted by Highway, which takes a microsecond to start.
constexpr int64_t kFewKeys = 40;
// This many elements are compared at once with the worst that is still in the running.
constexpr int64_t kStride = 16;

template <class T>
using Key = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
template <class T>
constexpr Key<T> kSignBit = Key<T>{1} << (8 * sizeof(Key<T>) - 1);

/// All ones if the top bit is set.
template <class Unsigned>
Unsigned spread_sign(Unsigned bits) {
  return -(bits >> (8 * sizeof(Unsigned) - 1));
}

template <class T>
Key<T> to_key(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Key<T>>(x);
    return (bits ^ (spread_sign(bits) | kSignBit<T>)) | -static_cast<Key<T>>(std::isnan(x));
  } else {
    return static_cast<Key<T>>(x) ^ kSignBit<T>;
  }
}

template <class T>
T from_key(Key<T> key) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(key ^ (spread_sign<Key<T>>(~key) | kSignBit<T>));
  } else {
    return static_cast<T>(key ^ kSignBit<T>);
  }
}

uint64_t with_position(uint32_t key, int64_t position) { return uint64_t{key} << 32 | position; }
hwy::uint128_t with_position(uint64_t key, int64_t position) { return {static_cast<uint64_t>(position), key}; }
int32_t position_of(uint64_t entry) { return static_cast<int32_t>(entry); }
int32_t position_of(hwy::uint128_t entry) { return static_cast<int32_t>(entry.lo); }

template <class K>
void sort_keys(K* keys, int64_t count) {
  if (count > kFewKeys) {
    thread_local const hwy::Sorter sorter;
    return sorter(keys, count, hwy::SortAscending());
  }
  std::array<K, kFewKeys> all;
  std::copy_n(keys, count, all.begin());
  for (int64_t i = 0; i < count; ++i) {
    int place = 0;
    for (int64_t j = 0; j < i; ++j) place += all[i] < all[j] ? 0 : 1;
    for (int64_t j = i + 1; j < count; ++j) place += all[j] < all[i] ? 1 : 0;
    keys[place] = all[i];
  }
}

/// Calls `visit(row, room)` for each row, with room for `count` values of K.
template <class K, class Visit>
void for_each_row_with_room(int64_t rows, int64_t count, int64_t work, Visit visit) {
  const int64_t tasks = work < kParallelWork ? 1 : std::min<int64_t>(rows, int64_t{4} * available_threads());
  // A cache line lies between the rooms of two threads.
  const int64_t stride = count + int64_t{64 / sizeof(K)};
  const Ref<Buffer> rooms = Buffer::allocate(tasks * stride * int64_t{sizeof(K)});
  parallel_for(tasks, work, [&](int64_t begin, int64_t end) {
    K* const room = reinterpret_cast<K*>(rooms->data()) + begin * stride;
    for (int64_t row = rows * begin / tasks; row < rows * end / tasks; ++row) visit(row, room);
  });
}

template <class T>
void sort_all(std::span<const T> x, int64_t length, bool descending, T* out) {
  const Key<T> flip = descending ? ~Key<T>{0} : 0;
  for_each_row_with_room<Key<T>>(
      std::ssize(x) / length, length, std::ssize(x) * kWorkPerKey, [&](int64_t row, Key<T>* keys) {
        std::ranges::transform(x.subspan(row * length, length), keys, [flip](T value) { return to_key(value) ^ flip; });
        sort_keys(keys, length);
        std::transform(keys, keys + length, out + row * length, [flip](Key<T> key) { return from_key<T>(key ^ flip); });
      });
}

/// Whether none of kStride elements can come before `bar`. A NaN on either side may.
template <class T>
bool all_lose(const T* x, T bar, bool descending) {
  int losers = 0;
#pragma GCC unroll 1
  for (int64_t i = 0; i < kStride; ++i) losers += descending ? x[i] <= bar : x[i] >= bar;
  return losers == kStride;
}

/// Leaves the best `k` entries of a row at the front of `room`, in order. The room is the row's length, or holds 2k.
template <class T, class Entry>
void select_in_row(std::span<const T> row, bool descending, int64_t k, std::span<Entry> room) {
  const Key<T> flip = descending ? ~Key<T>{0} : 0;
  const int64_t length = std::ssize(row);
  // Adding 0 makes -0 equal to 0.
  const auto entry = [&](int64_t i) { return with_position(to_key<T>(row[i] + T{0}) ^ flip, i); };
  const int64_t first = std::ssize(room);
  for (int64_t i = 0; i < first; ++i) room[i] = entry(i);
  sort_keys(room.data(), first);

  // A candidate is put in its place among a few, and otherwise waits until the room is full.
  int64_t count = k;
  for (int64_t next = first; next < length; next += kStride) {
    const int64_t end = std::min(next + kStride, length);
    if (end - next == kStride && all_lose(&row[next], row[position_of(room[k - 1])], descending)) continue;
    for (int64_t i = next; i < end; ++i) {
      const Entry candidate = entry(i);
      if (!(candidate < room[k - 1])) continue;
      if (k <= kFewKeys) {
        int64_t place = k - 1;
        for (; place > 0 && candidate < room[place - 1]; --place) room[place] = room[place - 1];
        room[place] = candidate;
      } else {
        room[count++] = candidate;
        if (count == first) sort_keys(room.data(), std::exchange(count, k));
      }
    }
  }
  if (count > k) sort_keys(room.data(), count);
}

template <class T>
void select_all(std::span<const T> x, int64_t length, bool descending, int64_t k, T* values, int32_t* positions) {
  using Entry = decltype(with_position(Key<T>{}, 0));
  const int64_t rows = std::ssize(x) / length;
  const int64_t room = std::min(length, 2 * k);
  for_each_row_with_room<Entry>(rows, room, std::ssize(x) + rows * room * kWorkPerKey, [&](int64_t row, Entry* best) {
    const std::span<const T> elements = x.subspan(row * length, length);
    select_in_row(elements, descending, k, std::span(best, room));
    for (int64_t i = 0; i < k; ++i) {
      positions[row * k + i] = position_of(best[i]);
      values[row * k + i] = elements[position_of(best[i])];
    }
  });
}

}  // namespace

void sort_rows(const ArrayView& x, bool descending, const ArrayView& out) {
  if (out.size() == 0) return;
  visit_dtype(x.dtype,
              [&]<class T>(T) { sort_all<T>(x.elements<T>(), x.dims.back(), descending, out.elements<T>().data()); });
}

void select_first(const ArrayView& x, bool descending, const ArrayView& values, const ArrayView& positions) {
  if (values.size() == 0) return;
  visit_dtype(x.dtype, [&]<class T>(T) {
    select_all<T>(x.elements<T>(), x.dims.back(), descending, values.dims.back(), values.elements<T>().data(),
                  positions.elements<int32_t>().data());
  });
}

}  // namespace eddyflow::kernels
