"""Turns what stands between square brackets into the arguments of a strided slice."""

import operator
from typing import Any

import numpy as np

from eddyflow._src import dtypes
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.tensor import Tensor, is_tensor

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _scalar(index: Any) -> Any:
    if is_tensor(index):
        if index.dtype.base_dtype in (dtypes.int32, dtypes.int64) and index.shape.is_compatible_with([]):
            return index
    elif hasattr(index, "__index__") and not isinstance(index, bool) and not getattr(index, "ndim", 0):
        return operator.index(index)
    raise TypeError(
        "Only integers, slices (`:`), ellipsis (`...`), tf.newaxis (`None`) and scalar tf.int32/tf.int64 tensors are "
        f"valid indices, got {index!r}. For a list of indices, use tf.gather."
    )


def _vector(items: list[Any]) -> Any:
    """A list that converts to a vector, even if it mixes int32 and int64."""
    if not any(map(is_tensor, items)) or all(
        item.dtype.size == 4 if is_tensor(item) else abs(item) < 2**31 for item in items
    ):
        return items
    return [ops.Cast(item, DstT=dtypes.int64) if is_tensor(item) and item.dtype.size == 4 else item for item in items]


def parse(index: Any) -> tuple[list[Any], dict[str, Any]]:
    """The inputs `begin`, `end` and `strides`, and the masks."""
    masks = dict.fromkeys(_MASKS, 0)
    bounds: list[tuple[Any, Any, Any]] = []
    for position, item in enumerate(index if isinstance(index, (tuple, list)) else (index,)):
        bit = 1 << position
        if isinstance(item, slice):
            masks["begin_mask"] |= bit if item.start is None else 0
            masks["end_mask"] |= bit if item.stop is None else 0
            start, stop = (0 if bound is None else _scalar(bound) for bound in (item.start, item.stop))
            bounds.append((start, stop, 1 if item.step is None else _scalar(item.step)))
        elif item is Ellipsis or item is None:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= bit
            bounds.append((0, 0, 1))
        else:
            masks["shrink_axis_mask"] |= bit
            bounds.append((_scalar(item), 0, 1))
    return [_vector([bound[i] for bound in bounds]) for i in range(3)], masks


def read_slice(value: Any, index: Any) -> Tensor:
    if (is_tensor(index) and index.dtype.is_bool) or (isinstance(index, np.ndarray) and index.dtype == bool):
        return ops.BooleanMask(value, index, 0, name="boolean_mask")
    with op_scope(None, "strided_slice", value, index) as name:
        inputs, masks = parse(index)
        return ops.StridedSlice(value, *inputs, **masks, name=name)
