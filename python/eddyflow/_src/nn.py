"""Parts of neural networks."""

import numbers
from collections.abc import Callable
from typing import Any

from eddyflow import _core
from eddyflow._src import array_ops
from eddyflow._src.errors import either
from eddyflow._src.math_ops import reduce_sum
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.tensor import Tensor, convert_to_tensor

_TO_NHWC = [0, 2, 3, 1]
_TO_NCHW = [0, 3, 1, 2]


def _per_axis(name: str, value: Any, channels_first: bool) -> list[int]:
    """A number for each axis of an NHWC tensor, from 1, 2 or 4 of them."""
    values = [1] if value is None else [value] if isinstance(value, numbers.Integral) else list(value)
    if len(values) == 4:
        return [int(values[axis]) for axis in (_TO_NHWC if channels_first else range(4))]
    if len(values) not in (1, 2):
        raise ValueError(f"`{name}` should be of length 1, 2 or 4, but is {value!r}")
    return [1, int(values[0]), int(values[-1]), 1]


def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    if data_format not in (None, "NHWC", "NCHW"):
        raise ValueError(f"`data_format` must be 'NHWC' or 'NCHW', not {data_format!r}")
    channels_first = data_format == "NCHW"
    if not isinstance(padding, str):
        input, padding = array_ops.pad(input, padding), "VALID"
    result = ops.Conv2D(
        array_ops.transpose(input, _TO_NHWC) if channels_first else input,
        filters,
        strides=_per_axis("strides", strides, channels_first),
        dilations=_per_axis("dilations", dilations, channels_first),
        padding=padding,
        name=name,
    )
    return array_ops.transpose(result, _TO_NCHW) if channels_first else result


def conv2d_v1(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    return conv2d(input, either("filters", filters, "filter", filter), strides, padding, data_format, dilations, name)


def _along(axis: int | None, op: Callable[[Any], Tensor], x: Any) -> Tensor:
    """Applies an op of the last axis along another."""
    if axis is None or axis == -1:
        return op(x)
    x = convert_to_tensor(x)
    if x.ndim is None or not -x.ndim <= axis < x.ndim:
        raise ValueError(f"axis {axis} is not known to be an axis of shape {x.shape}")
    order = list(range(x.ndim))
    order[axis], order[-1] = order[-1], order[axis]
    return op(x) if order == sorted(order) else array_ops.transpose(op(array_ops.transpose(x, order)), order)


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    return _along(
        1 if data_format and data_format.startswith("NC") else None, lambda x: ops.BiasAdd(x, bias, name=name), value
    )


def _normalizer(op: _core.Op) -> Callable[..., Tensor]:
    def normalize(logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None) -> Tensor:
        return _along(either("axis", axis, "dim", dim), lambda x: op(x, name=name), logits)

    return normalize


softmax = _normalizer(ops.Softmax)
log_softmax = _normalizer(ops.LogSoftmax)


def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None, dim: Any = None) -> Tensor:
    with op_scope(name, "l2_normalize", x) as name:
        x = convert_to_tensor(x)
        squares = reduce_sum(ops.Square(x), either("axis", axis, "dim", dim), keepdims=True)
        return ops.Mul(x, ops.Rsqrt(ops.Maximum(squares, epsilon)), name=name)


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    with op_scope(name, "L2Loss", t) as name:
        return ops.Mul(reduce_sum(ops.Square(t)), 0.5, name=name)
