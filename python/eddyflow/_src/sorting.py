"""Sorting. Equal elements keep their order, and a NaN counts as greater than any number."""

from collections.abc import Callable
from typing import Any, NamedTuple

from eddyflow._src import dtypes
from eddyflow._src.nn import along
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.tensor import Tensor, get_static_value, is_tensor


class TopKV2(NamedTuple):
    values: Tensor
    indices: Tensor


def top_k(
    input: Any, k: Any = 1, sorted: bool = True, index_type: Any = dtypes.int32, name: str | None = None
) -> TopKV2:
    """The results are in order even without `sorted`."""
    return TopKV2(*ops.TopKV2.outputs(input, k, index_type=dtypes.as_dtype(index_type), name=name))


def _sorted_along(axis: Any, direction: str, op: Callable[[Any, bool], Tensor], values: Any) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"Argument `direction` should be 'ASCENDING' or 'DESCENDING', but is {direction!r}")
    if is_tensor(axis):
        axis = get_static_value(axis)
    if axis is None:
        raise ValueError("Argument `axis` must be a constant scalar")
    return along(int(axis), lambda x: op(x, direction == "DESCENDING"), values)


def sort(values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None) -> Tensor:
    with op_scope(name, "sort", values):
        return _sorted_along(axis, direction, lambda x, descending: ops.Sort(x, descending=descending), values)


def argsort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", stable: bool = False, name: str | None = None
) -> Tensor:
    with op_scope(name, "argsort", values):
        return _sorted_along(
            axis, direction, lambda x, descending: ops.TopKV2.outputs(x, descending=descending)[1], values
        )
