#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

#include "kernels/product.h"
#include "kernels/threads.h"
#include "kernels/vector_kernels.h"
#include "tensor/buffer.h"

namespace eddyflow::kernels {
namespace {

template <class T>
std::byte* bytes(std::vector<T>& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

template <class T>
void expect_one_chain(int64_t rows, int64_t depth, int64_t columns, bool transpose_a, bool transpose_b) {
  std::mt19937 random(1);
  std::vector<T> a(rows * depth);
  std::vector<T> b(depth * columns);
  std::vector<T> out(rows * columns);
  for (auto* values : {&a, &b})
    std::ranges::generate(*values, [&] { return std::uniform_real_distribution<T>(-1, 1)(random); });
  const Strided left = transpose_a ? Strided{bytes(a), 1, rows} : Strided{bytes(a), depth, 1};
  const Strided right = transpose_b ? Strided{bytes(b), 1, depth} : Strided{bytes(b), columns, 1};
  multiply({dtype_of<T>(), 1, rows, depth, columns, left, right, 0, 0, bytes(out)});
  for (int64_t i = 0; i < rows * columns; ++i) {
    T sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum = std::fma(a[i / columns * left.row_stride + k * left.column_stride],
                     b[k * right.row_stride + i % columns * right.column_stride], sum);
    }
    ASSERT_EQ(out[i], sum) << rows << " x " << depth << " x " << columns << " at " << i;
  }
}

TEST(Product, EachOutputIsOneFmaChainInOrder) {
  for (const auto& [rows, depth, columns] : {std::array{1, 600, 700},
                                             {7, 3, 9},
                                             {200, 300, 50},
                                             {31, 257, 333},
                                             {56, 511, 601},
                                             {13, 70, 1100},
                                             {333, 91, 1},
                                             {2100, 9, 5},
                                             {20, 0, 300}}) {
    for (int flips = 0; flips < 4; ++flips) {
      expect_one_chain<float>(rows, depth, columns, flips % 2 == 1, flips >= 2);
      expect_one_chain<double>(rows, depth, columns, flips % 2 == 1, flips >= 2);
    }
  }
}

TEST(Formulas, VectorsAndScalarsAgreeAcrossAllFloats) {
  const ComputeScope scope;
  std::vector<float> in;
  for (uint64_t bits = 0; bits < uint64_t{1} << 32; bits += 9973)
    in.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  std::vector<float> out(in.size());
  for (const Fn fn : {Fn::kExp, Fn::kExpm1, Fn::kLog, Fn::kLog1p, Fn::kTanh, Fn::kSin, Fn::kCos, Fn::kSqrt, Fn::kFloor,
                      Fn::kCeil, Fn::kRound}) {
    vector_kernels().map({fn, float32, float32})(in.data(), nullptr, nullptr, out.data(), std::ssize(in));
    const ScalarFunction scalar = scalar_function({fn, float32, float32});
    for (size_t i = 0; i < in.size(); ++i) {
      const auto wanted = from_word<float>(scalar(to_word(in[i]), 0, 0));
      ASSERT_TRUE(to_word(out[i]) == to_word(wanted) || (std::isnan(out[i]) && std::isnan(wanted)))
          << name_of(fn) << " of " << in[i];
    }
  }
}

TEST(Threads, EveryIndexIsVisitedOnceWhileOtherThreadsUseThePool) {
  const auto count_visits = [] {
    std::vector<int> visits(100);
    for (int round = 0; round < 2000; ++round) {
      parallel_for(std::ssize(visits), kParallelWork * 8, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++visits[i];
      });
    }
    EXPECT_EQ(visits, std::vector<int>(100, 2000));
  };
  const std::jthread other(count_visits);
  count_visits();
}

TEST(Buffers, AppendingMovesOnlyLogarithmicallyOften) {
  Ref<Buffer> buffer = Buffer::allocate(0);
  int moves = 0;
  for (int64_t size = 0; size < 1 << 20; size += 64) {
    const Buffer* before = buffer.get();
    reserve(buffer, size, size + 64);
    moves += buffer.get() == before ? 0 : 1;
  }
  EXPECT_EQ(moves, 12);
}

}  // namespace
}  // namespace eddyflow::kernels
