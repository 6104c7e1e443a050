#include "kernels/solve.h"

#include "ops/record.h"

namespace eddyflow::ops {
namespace {

void lower_solve(Lowering& l) {
  const Expr matrix = l.in(0);
  const Expr rhs = l.in(1);
  const int rank = matrix.rank();
  const char* const message = "expected square matrices, and right-hand sides with as many rows, but got {} and {}";
  require(l.builder.truth(rank >= 2 && rhs.rank() == rank), message, {matrix.dims(), rhs.dims()});
  require(eq(matrix.dim(rank - 2), matrix.dim(rank - 1)), message, {matrix.dims(), rhs.dims()});
  for (int axis = 0; axis < rank - 1; ++axis)
    require(eq(matrix.dim(axis), rhs.dim(axis)), message, {matrix.dims(), rhs.dims()});
  // It may fail, so it must not move out of a branch or a loop.
  l.outputs = l.builder.call("solve", Effect::kOrdered, {matrix, rhs}, {rhs.type()},
                             [adjoint = l.attr<bool>("adjoint")](Call& call) {
                               if (!kernels::solve(call.view(0), adjoint, call.view(1), call.allocate(0)))
                                 fail(ErrorCode::kInvalidArgument, "Input matrix is not invertible.");
                             });
}

void solve_gradient(Backprop& b) {
  const bool adjoint = b.attr<bool>("adjoint");
  const Tensor of_rhs = call_op("MatrixSolve", {b.input(0), b.upstream()}, {{"adjoint", !adjoint}});
  b.give(0, [&] {
    const Tensor& x = b.output(0);
    return -call_op("BatchMatMulV2", {adjoint ? x : of_rhs, adjoint ? of_rhs : x}, {{"adj_y", true}});
  });
  b.give(1, [&] { return Tensor(of_rhs); });
}

const Family kFamily([] {
  op("MatrixSolve")
      .input("matrix")
      .input("rhs")
      .attr("adjoint", false)
      .types(kFloating)
      .lower(lower_solve)
      .gradient(solve_gradient);
});

}  // namespace
}  // namespace eddyflow::ops
