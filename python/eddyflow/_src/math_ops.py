"""Arithmetic that takes more than its inputs. The plain elementwise functions are in `raw`."""

from collections.abc import Callable, Iterable
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes
from eddyflow._src.dtypes import as_dtype
from eddyflow._src.errors import either
from eddyflow._src.nest import Composite
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.tensor import Tensor, convert_to_tensor, convert_together

_Function = Callable[..., Tensor]


def cast(x: Any, dtype: Any, name: str | None = None) -> Tensor:
    dtype = as_dtype(dtype).base_dtype
    if isinstance(x, Composite):
        parts = x._components()
        return x._with_components(parts | {"values": cast(parts["values"], dtype, name)})  # type: ignore[no-any-return]
    x = convert_to_tensor(x, name="x")
    return x if x.dtype.base_dtype is dtype else ops.Cast(x, DstT=dtype, name=name)


def _caster(dtype: dtypes.DType, default_name: str) -> _Function:
    def to_dtype(x: Any, name: str = default_name) -> Tensor:
        return cast(x, dtype, name)

    return to_dtype


to_float = _caster(dtypes.float32, "ToFloat")
to_double = _caster(dtypes.float64, "ToDouble")
to_int32 = _caster(dtypes.int32, "ToInt32")
to_int64 = _caster(dtypes.int64, "ToInt64")


def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Division as in Python 2: integers round down."""
    x, y = convert_together(x, y)
    return (ops.RealDiv if x.dtype.is_floating else ops.FloorDiv)(x, y, name=name or "div")


def add_n(inputs: Iterable[Any], name: str | None = None) -> Tensor:
    return ops.AddN(*inputs, name=name)


def _reduction(op: _core.Op) -> _Function:
    def reduce(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
        return op(input_tensor, *([] if axis is None else [axis]), keep_dims=bool(keepdims), name=name)

    return reduce


def _with_old_names(reduce: _Function) -> _Function:
    def reduce_v1(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either("axis", axis, "reduction_indices", reduction_indices)
        return reduce(input_tensor, axis, either("keepdims", keepdims, "keep_dims", keep_dims), name)

    return reduce_v1


def reduce_logsumexp(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    with op_scope(name, "ReduceLogSumExp", input_tensor) as name:
        x = convert_to_tensor(input_tensor)
        largest = reduce_max(x, axis, keepdims=True)
        shift = ops.StopGradient(ops.SelectV2(ops.IsFinite(largest), largest, 0))
        total = ops.Log(reduce_sum(ops.Exp(x - shift), axis, keepdims))
        return ops.AddV2(total, ops.Reshape(shift, ops.Shape(total)), name=name)


reduce_sum = _reduction(ops.Sum)
reduce_mean = _reduction(ops.Mean)
reduce_prod = _reduction(ops.Prod)
reduce_max = _reduction(ops.Max)
reduce_min = _reduction(ops.Min)
reduce_all = _reduction(ops.All)
reduce_any = _reduction(ops.Any)
reduce_sum_v1 = _with_old_names(reduce_sum)
reduce_mean_v1 = _with_old_names(reduce_mean)
reduce_prod_v1 = _with_old_names(reduce_prod)
reduce_max_v1 = _with_old_names(reduce_max)
reduce_min_v1 = _with_old_names(reduce_min)
reduce_all_v1 = _with_old_names(reduce_all)
reduce_any_v1 = _with_old_names(reduce_any)
reduce_logsumexp_v1 = _with_old_names(reduce_logsumexp)


def cumsum(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    return ops.Cumsum(x, axis, exclusive=bool(exclusive), reverse=bool(reverse), name=name)


def _arg_reductions(op: _core.Op) -> tuple[_Function, _Function]:
    def v2(input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
        return op(input, 0 if axis is None else axis, output_type=as_dtype(output_type), name=name)

    def v1(
        input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
    ) -> Tensor:
        return v2(input, either("axis", axis, "dimension", dimension), output_type, name)

    return v2, v1


argmax, argmax_v1 = _arg_reductions(ops.ArgMax)
argmin, argmin_v1 = _arg_reductions(ops.ArgMin)


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("Only one of `transpose` and `adjoint` can be True for each operand.")
    a, b = convert_together(a, b)
    flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    if any(rank is not None and rank < 2 for rank in (a.ndim, b.ndim)):
        raise ValueError(f"matmul needs operands of rank 2 or more, but got shapes {a.shape} and {b.shape}.")
    if a.ndim == b.ndim == 2:
        return ops.MatMul(a, b, transpose_a=flip_a, transpose_b=flip_b, name=name)
    return ops.BatchMatMulV2(a, b, adj_x=flip_a, adj_y=flip_b, name=name or "MatMul")


def matvec(a: Any, b: Any, transpose_a: bool = False, adjoint_a: bool = False, name: str | None = None) -> Tensor:
    with op_scope(name, "MatVec", a, b):
        a, b = convert_together(a, b)
        return ops.Squeeze(matmul(a, ops.ExpandDims(b, -1), transpose_a, adjoint_a=adjoint_a), squeeze_dims=[-1])


def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The `x` for which `matrix @ x` is `rhs`, or with `adjoint`, for which the transposed matrix gives that."""
    return ops.MatrixSolve(matrix, rhs, adjoint=bool(adjoint), name=name)


def norm(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: bool | None = None, name: str | None = None
) -> Tensor:
    of_matrices = isinstance(axis, (tuple, list)) and len(axis) == 2
    if ord not in (("euclidean", "fro") if of_matrices else ("euclidean", 1, 2, float("inf"))):
        raise NotImplementedError(f"norm: ord={ord!r} with axis={axis!r} is not implemented")
    with op_scope(name, "norm", tensor):
        if ord in (1, float("inf")):
            return (reduce_sum if ord == 1 else reduce_max)(ops.Abs(tensor), axis, keepdims)
        return ops.Sqrt(reduce_sum(ops.Square(tensor), axis, keepdims))
