"""Scaling and clipping, as for gradients. Rows stay rows."""

from collections.abc import Callable, Iterable
from typing import Any

from eddyflow._src import dtypes
from eddyflow._src.math_ops import add_n, reduce_sum
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.sparse import IndexedSlices
from eddyflow._src.tensor import Tensor, convert_to_tensor


def _values(x: Any) -> Tensor:
    return convert_to_tensor(x.values if isinstance(x, IndexedSlices) else x)


def _changed(x: Any, change: Callable[[Tensor], Tensor]) -> Any:
    values = change(_values(x))
    return IndexedSlices(values, x.indices, x.dense_shape) if isinstance(x, IndexedSlices) else values


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    with op_scope(name, "scalar_mul", scalar, x) as name:
        scalar = convert_to_tensor(scalar, x.dtype, name="scalar")
        if scalar.shape.rank != 0:
            raise ValueError(f"scalar_mul: `scalar` must be a scalar, but has shape {scalar.shape}.")
        return _changed(x, lambda values: ops.Mul(scalar, values, name=name))


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    with op_scope(name, "clip_by_value", t, clip_value_min, clip_value_max) as name:
        return _changed(t, lambda values: ops.Maximum(ops.Minimum(values, clip_value_max), clip_value_min, name=name))


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """Scales `t` down, if need be, to this L2 norm along `axes`."""

    def clip(values: Tensor) -> Tensor:
        norm = ops.Sqrt(reduce_sum(values * values, axes, keepdims=True))
        return ops.RealDiv(values * clip_norm, ops.Maximum(norm, clip_norm), name=name)

    with op_scope(name, "clip_by_norm", t, clip_norm) as name:
        return _changed(t, clip)


def global_norm(t_list: Iterable[Any], name: str | None = None) -> Tensor:
    """The L2 norm of all their values together. None counts for nothing."""
    tensors = [t for t in t_list if t is not None]
    with op_scope(name, "global_norm", tensors):
        squares = [reduce_sum(ops.Square(_values(t))) for t in tensors]
        return ops.Sqrt(add_n(squares) if squares else convert_to_tensor(0, dtypes.float32), name="global_norm")


def clip_by_global_norm(
    t_list: Iterable[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """All scaled down together, if need be, and their norm from before. If that is not finite, all are NaN."""
    tensors = list(t_list)
    with op_scope(name, "clip_by_global_norm", tensors, clip_norm):
        norm = global_norm(tensors) if use_norm is None else convert_to_tensor(use_norm)
        limit = convert_to_tensor(clip_norm, dtype_hint=norm.dtype)
        scale = limit * ops.Minimum(1 / norm, 1 / limit) + (norm - norm)
        return [None if t is None else _changed(t, lambda values: values * scale) for t in tensors], norm
