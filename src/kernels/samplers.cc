#include "kernels/samplers.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/threads.h"
#include "kernels/vector_kernels.h"

namespace eddyflow::kernels {
namespace {

constexpr int64_t kWorkPerUniform = 2;
constexpr int64_t kWorkPerValue = 32;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Calls `visit(index, block)` for the indices from `begin` to `end`, whose blocks are `stride` apart.
template <class Visit>
void for_each_block(Philox from, uint64_t stride, int64_t begin, int64_t end, Visit visit) {
  constexpr int64_t kBatch = 128;
  std::array<Philox::Block, kBatch> blocks;
  for (; begin < end; begin += kBatch) {
    const int64_t count = std::min(kBatch, end - begin);
    vector_kernels().philox(from + begin * stride, stride, count, blocks.data());
    for (int64_t i = 0; i < count; ++i) visit(begin + i, blocks[i]);
  }
}

/// Fills `out` with the groups `draw(index, block)`.
template <class T, class Draw>
void fill_groups(Philox from, uint64_t stride, int64_t work_per_value, const ArrayView& out, Draw draw) {
  constexpr int64_t kSize = std::tuple_size_v<Group<T>>;
  const int64_t whole = out.size() / kSize;
  parallel_for(whole, out.size() * work_per_value, [&](int64_t begin, int64_t end) {
    for_each_block(from, stride, begin, end, [&draw, to = out.bytes](int64_t index, const Philox::Block& block) {
      std::memcpy(to + index * sizeof(block), draw(index, block).data(), sizeof(block));
    });
  });
  if (const std::span<T> rest = out.elements<T>().subspan(whole * kSize); !rest.empty())
    std::copy_n(draw(whole, (from + whole * stride).words()).begin(), rest.size(), rest.begin());
}

template <class Visitor>
void visit_floats(const ArrayView& out, Visitor visitor) {
  out.dtype == float32 ? visitor(float{}) : visitor(double{});
}

/// As many draws as a rejection method asks for. Each kind takes a block when it has run out, and
/// uses that from its end.
class Draws {
 public:
  explicit Draws(Philox from) : next_(from) {}
  double uniform() { return take(uniform_, uniforms<double>); }
  double normal() { return take(normal_, normals<double>); }

 private:
  struct Spare {
    Group<double> values{};
    size_t count = 0;
  };
  double take(Spare& spare, Group<double> (*draw)(const Philox::Block&)) {
    if (spare.count == 0) spare = {draw(std::exchange(next_, next_ + 1).words()), spare.values.size()};
    return spare.values[--spare.count];
  }

  Philox next_;
  Spare uniform_;
  Spare normal_;
};

/// The stream goes to all the samples of one parameter before those of the next.
void fill_by_parameter(Philox from, const ArrayView& parameters, const ArrayView& out,
                       double (*sample)(Draws&, double)) {
  const std::span<const double> given = parameters.elements<double>();
  const std::span<double> values = out.elements<double>();
  const int64_t kinds = std::ssize(given);
  parallel_for(out.size(), out.size() * kWorkPerValue, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Draws draws(from + kBlocksPerValue * (i % kinds * (std::ssize(values) / kinds) + i / kinds));
      values[i] = sample(draws, given[i % kinds]);
    }
  });
}

/// Marsaglia and Tsang, "A simple method for generating gamma variables", 2000.
double sample_gamma(Draws& draws, double alpha) {
  if (!(alpha >= 0)) return kNan;
  if (std::abs(alpha - 1) < std::numeric_limits<double>::epsilon()) return -std::log(1 - draws.uniform());
  const double d = alpha + (alpha < 1 ? 2.0 : -1.0) / 3;
  const double c = 1.0 / 3 / std::sqrt(d);
  while (true) {
    const double x = draws.normal();
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = draws.uniform();
    if (u < 1 - 0.0331 * (x * x) * (x * x) || std::log(u) < 0.5 * x * x + d * (1 - v + std::log(v)))
      return alpha < 1 ? d * v * std::pow(draws.uniform(), 1 / alpha) : d * v;
  }
}

/// Below a rate of 10, Knuth's product of uniforms. From there on, the algorithm PTRS of Hörmann,
/// "The transformed rejection method for generating Poisson random variables", 1993.
double sample_poisson(Draws& draws, double rate) {
  if (rate < 10) {
    const double threshold = std::exp(-rate);
    int events = 0;
    for (double product = draws.uniform(); product > threshold; ++events) product *= draws.uniform();
    return events;
  }
  if (!std::isfinite(rate)) return rate;
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = 0.02483 * b - 0.059;
  while (true) {
    const double u = draws.uniform() - 0.5;
    const double v = draws.uniform();
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    int sign = 0;
    if (std::log(height) <= k * std::log(rate) - rate - lgamma_r(k + 1, &sign)) return k;
  }
}

}  // namespace

void fill_uniform(Philox from, const ArrayView& out) {
  visit_floats(out, [&]<class T>(T) {
    fill_groups<T>(from, 1, kWorkPerUniform, out,
                   [](int64_t /*index*/, const Philox::Block& block) { return uniforms<T>(block); });
  });
}

void fill_uniform_integers(Philox from, int64_t low, int64_t high, const ArrayView& out) {
  const auto fill = [&]<class T>(T) {
    const auto range = static_cast<T>(static_cast<T>(high) - static_cast<T>(low));
    fill_groups<T>(from, 1, kWorkPerValue, out, [=](int64_t /*index*/, const Philox::Block& block) {
      auto group = std::bit_cast<Group<T>>(block);
      for (T& value : group) value = range == 0 ? value : static_cast<T>(low) + value % range;
      return group;
    });
  };
  out.dtype == int32 ? fill(uint32_t{}) : fill(uint64_t{});
}

void fill_normal(Philox from, const ArrayView& out) {
  visit_floats(out, [&]<class T>(T) {
    fill_groups<T>(from, 1, kWorkPerValue, out,
                   [](int64_t /*index*/, const Philox::Block& block) { return normals<T>(block); });
  });
}

void fill_truncated_normal(Philox from, const ArrayView& out) {
  visit_floats(out, [&]<class T>(T) {
    constexpr uint64_t kStride = kBlocksPerValue * std::tuple_size_v<Group<T>> / 4;
    fill_groups<T>(from, kStride, kWorkPerValue, out, [&](int64_t index, Philox::Block block) {
      Group<T> group;
      size_t kept = 0;
      for (uint64_t next = index * kStride + 1;; block = (from + next++).words()) {
        for (const T value : normals<T>(block)) {
          if (std::abs(value) < 2) group[kept++] = value;
          if (kept == group.size()) return group;
        }
      }
    });
  });
}

void fill_permutation(Philox from, const ArrayView& out) {
  const std::span<int64_t> order = out.elements<int64_t>();
  std::iota(order.begin(), order.end(), 0);
  for_each_block(from, 1, 0, ceil_div(std::ssize(order), 4), [order](int64_t index, const Philox::Block& block) {
    for (size_t i = 4 * index; i < std::min<size_t>(4 * index + 4, order.size()); ++i)
      std::swap(order[i], order[i + block[i % 4] % (order.size() - i)]);
  });
}

void fill_categorical(Philox from, const ArrayView& weights, const ArrayView& out) {
  const int64_t classes = weights.dims[1];
  const int64_t samples = out.dims[1];
  const Array scratch = Array::uninitialized(float64, weights.dims);
  const Array uniform = Array::uninitialized(float64, out.dims);
  fill_uniform(from, uniform.view());
  const std::span<const double> points = uniform.elements<double>();
  const std::span<int64_t> columns = out.elements<int64_t>();
  parallel_for(out.dims[0], weights.size() + out.size() * kWorkPerValue, [&](int64_t begin, int64_t end) {
    const std::span<double> sums = scratch.elements<double>().subspan(begin * classes, classes);
    for (int64_t row = begin; row < end; ++row) {
      const std::span<const double> given = weights.elements<double>().subspan(row * classes, classes);
      std::partial_sum(given.begin(), given.end(), sums.begin());
      for (int64_t i = row * samples; i < (row + 1) * samples; ++i)
        columns[i] = std::ranges::upper_bound(sums, points[i] * sums.back()) - sums.begin();
    }
  });
}

void fill_gamma(Philox from, const ArrayView& alphas, const ArrayView& out) {
  fill_by_parameter(from, alphas, out, sample_gamma);
}

void fill_poisson(Philox from, const ArrayView& rates, const ArrayView& out) {
  fill_by_parameter(from, rates, out, sample_poisson);
}

}  // namespace eddyflow::kernels
