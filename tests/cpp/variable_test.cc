#include "support.h"

namespace eddyflow {
namespace {

using Ints = std::vector<int32_t>;
using Variables = InEachTier;
EDDYFLOW_IN_EACH_TIER(Variables);
using Scatter = Tensor (Variable::*)(const Operand&, const Operand&) const;

/// Applies a scatter to {10, 20, 30}: eagerly, in a function and in a session.
void expect_scatter(Scatter scatter, const Shape& index_shape, const Ints& wanted) {
  const auto apply = [&](const Variable& variable) {
    return (variable.*scatter)(constant({2, 0, 2}, index_shape), constant({3, 40, 2}));
  };
  EXPECT_EQ(apply(Variable(constant({10, 20, 30}))).values<int32_t>(), wanted);

  const Variable captured(constant({10, 20, 30}));
  function([&](const Tensor& x) {
    apply(captured);
    return x;
  })(0);
  EXPECT_EQ(captured.value().values<int32_t>(), wanted);

  const Graph graph;
  const Graph::Scope scope(graph);
  const Tensor updated = apply(Variable(constant({10, 20, 30})));
  const Session session(graph);
  session.run(global_variables_initializer());
  EXPECT_EQ(session.run(updated).values<int32_t>(), wanted);
}

TEST_P(Variables, RowsAreUpdatedInOrder) {
  expect_scatter(&Variable::scatter_update, {3}, {40, 20, 2});
  expect_scatter(&Variable::scatter_add, {3}, {50, 20, 35});
  expect_scatter(&Variable::scatter_sub, {3}, {-30, 20, 25});
  expect_scatter(&Variable::scatter_mul, {3}, {400, 20, 180});
  expect_scatter(&Variable::scatter_div, {3}, {0, 20, 5});
  expect_scatter(&Variable::scatter_min, {3}, {10, 20, 2});
  expect_scatter(&Variable::scatter_max, {3}, {40, 20, 30});
}

TEST_P(Variables, SlicesAreUpdatedInOrder) {
  expect_scatter(&Variable::scatter_nd_update, {3, 1}, {40, 20, 2});
  expect_scatter(&Variable::scatter_nd_add, {3, 1}, {50, 20, 35});
  expect_scatter(&Variable::scatter_nd_sub, {3, 1}, {-30, 20, 25});
  expect_scatter(&Variable::scatter_nd_min, {3, 1}, {10, 20, 2});
  expect_scatter(&Variable::scatter_nd_max, {3, 1}, {40, 20, 30});
}

TEST_P(Variables, RowsAndSlicesAreRead) {
  const Variable table(constant({1, 2, 3, 4}, {2, 2}));
  EXPECT_EQ(table.sparse_read(constant({1, 1})).values<int32_t>(), (Ints{3, 4, 3, 4}));
  EXPECT_EQ(table.gather_nd(constant({1, 0, 0, 1}, {2, 2})).values<int32_t>(), (Ints{3, 2}));
}

TEST_P(Variables, ABadIndexChangesNothing) {
  const Variable table(constant({1, 2}));
  EXPECT_THROW(table.scatter_add(constant({0, 2}), 5), Error);
  EXPECT_EQ(table.value().values<int32_t>(), (Ints{1, 2}));
}

TEST_P(Variables, CountingStopsAtTheLimit) {
  const Variable count(4);
  EXPECT_EQ(count.count_up_to(5).item<int32_t>(), 4);
  EXPECT_THROW(count.count_up_to(5), Error);
  EXPECT_EQ(count.value().item<int32_t>(), 5);
}

}  // namespace
}  // namespace eddyflow
