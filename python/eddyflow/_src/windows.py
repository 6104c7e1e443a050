"""Convolution and pooling: the ops that move a window over images."""

import numbers
from typing import Any

from eddyflow import _core
from eddyflow._src import array_ops
from eddyflow._src.errors import either
from eddyflow._src.raw import ops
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


def _is_channels_first(data_format: str | None, formats: tuple[str, str] = ("NHWC", "NCHW")) -> bool:
    if data_format is not None and data_format not in formats:
        raise ValueError(f"`data_format` must be {formats[0]!r} or {formats[1]!r}, not {data_format!r}")
    return data_format == formats[1]


def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    channels_first = _is_channels_first(data_format)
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


def _pool2d(op: _core.Op, x: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None, name: str) -> Tensor:
    channels_first = _is_channels_first(data_format)
    if not isinstance(padding, str):
        if op is not ops.MaxPool:
            raise ValueError(f"`padding` must be 'SAME' or 'VALID', not {padding!r}")
        x = convert_to_tensor(x)
        x, padding = array_ops.pad(x, padding, constant_values=x.dtype.min), "VALID"
    result = op(
        array_ops.transpose(x, _TO_NHWC) if channels_first else x,
        ksize=_per_axis("ksize", ksize, channels_first),
        strides=_per_axis("strides", strides, channels_first),
        padding=padding,
        name=name,
    )
    return array_ops.transpose(result, _TO_NCHW) if channels_first else result


def _pool1d(op: _core.Op, x: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None, name: str) -> Tensor:
    """Pools images of one row."""
    channels_first = _is_channels_first(data_format, ("NWC", "NCW"))
    row_axis = 2 if channels_first else 1

    def with_row(what: str, value: Any, filler: Any) -> list[Any]:
        values = [1] if value is None else [value] if isinstance(value, numbers.Integral) else list(value)
        if len(values) not in (1, 3):
            raise ValueError(f"`{what}` should be of length 1 or 3, but is {value!r}")
        return [filler, *values] if len(values) == 1 else [*values[:row_axis], filler, *values[row_axis:]]

    pooled = _pool2d(
        op,
        array_ops.expand_dims(x, row_axis),
        with_row("ksize", ksize, 1),
        with_row("strides", strides, 1),
        padding if isinstance(padding, str) else with_row("padding", padding, [0, 0]),
        "NCHW" if channels_first else "NHWC",
        name,
    )
    return array_ops.squeeze(pooled, row_axis)


class _Pool:
    """The signatures of one kind of pooling."""

    def __init__(self, op: _core.Op, name_1d: str, name_2d: str) -> None:
        self._op, self._name_1d, self._name_2d = op, name_1d, name_2d

    def any_rank(
        self,
        input: Any,
        ksize: Any,
        strides: Any,
        padding: Any,
        data_format: str | None = None,
        name: str | None = None,
    ) -> Tensor:
        input = convert_to_tensor(input)
        rank = input.ndim if input.ndim is not None else len(data_format or "")
        if rank == 5:
            raise NotImplementedError(f"{self._op.name}: pooling in three dimensions is not implemented")
        if rank not in (3, 4):
            raise ValueError(f"`input` must be known to have rank 3, 4 or 5, but has shape {input.shape}")
        return (self.in_1d if rank == 3 else self.in_2d)(input, ksize, strides, padding, data_format, name)

    def in_1d(
        self,
        input: Any,
        ksize: Any,
        strides: Any,
        padding: Any,
        data_format: str | None = "NWC",
        name: str | None = None,
    ) -> Tensor:
        return _pool1d(self._op, input, ksize, strides, padding, data_format, name or self._name_1d)

    def in_2d(
        self,
        input: Any,
        ksize: Any,
        strides: Any,
        padding: Any,
        data_format: str | None = "NHWC",
        name: str | None = None,
    ) -> Tensor:
        return _pool2d(self._op, input, ksize, strides, padding, data_format, name or self._name_2d)

    def v1(
        self,
        value: Any = None,
        ksize: Any = None,
        strides: Any = None,
        padding: Any = None,
        data_format: str = "NHWC",
        name: str | None = None,
        input: Any = None,
    ) -> Tensor:
        return self.in_2d(
            either("input", input, "value", value), ksize, strides, padding, data_format, name or self._op.name
        )


_max, _avg = _Pool(ops.MaxPool, "MaxPool1d", "MaxPool2d"), _Pool(ops.AvgPool, "AvgPool1D", "AvgPool2D")
max_pool, max_pool1d, max_pool2d, max_pool_v1 = _max.any_rank, _max.in_1d, _max.in_2d, _max.v1
avg_pool, avg_pool1d, avg_pool2d, avg_pool_v1 = _avg.any_rank, _avg.in_1d, _avg.in_2d, _avg.v1
