"""Variables that are cut into parts along one axis, and the rules that choose the cuts."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from eddyflow._src import array_ops, dtypes
from eddyflow._src.scopes import control_dependencies, name_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Convertible, Tensor
from eddyflow._src.variables import Variable

#: Gives the number of parts along each axis, for the keyword arguments `shape` and `dtype`.
Partitioner = Callable[..., Sequence[int]]


def _cut_axis(counts: Sequence[int]) -> int:
    if min(counts, default=0) < 1:
        raise ValueError(f"The numbers of parts must be positive, but are {counts}.")
    axes = [axis for axis, count in enumerate(counts) if count > 1]
    if len(axes) > 1:
        raise ValueError(f"A variable can be cut along one axis only, but the numbers of parts are {counts}.")
    return axes[0] if axes else 0


def count_parts(partitioner: Partitioner, shape: TensorShape, dtype: dtypes.DType) -> list[int]:
    if not callable(partitioner):
        raise ValueError(f"A partitioner must be callable, but is {partitioner!r}.")
    counts = [int(count) for count in partitioner(shape=shape, dtype=dtype)]
    if len(counts) != len(shape):
        raise ValueError(f"The partitioner gave {counts}, but must give a number for each axis of shape {shape}.")
    return counts


def _sizes(shape: Any) -> list[int]:
    return [size or 0 for size in TensorShape(shape).as_list()]


def cut(name: str, shape: TensorShape, counts: Sequence[int]) -> Iterator[Variable.SaveSliceInfo]:
    """Parts as even as can be, with the longer ones first."""
    axis, whole = _cut_axis(counts), _sizes(shape)
    length, longer = divmod(whole[axis], counts[axis])
    if length == 0:
        raise ValueError(f"Cannot cut axis {axis} of {name}, which has shape {shape}, into {counts[axis]} parts.")
    for number in range(counts[axis]):
        offset, sizes = [0] * len(whole), list(whole)
        offset[axis], sizes[axis] = number * length + min(number, longer), length + (number < longer)
        yield Variable.SaveSliceInfo(name, whole, offset, sizes)


class PartitionInfo:
    """What an initializer is told about the part that it fills."""

    def __init__(self, full_shape: Sequence[int], var_offset: Sequence[int]) -> None:
        self.full_shape, self.var_offset = [*map(operator.index, full_shape)], [*map(operator.index, var_offset)]
        if not all(0 <= start < size for start, size in zip(self.var_offset, self.full_shape, strict=True)):
            raise ValueError(f"The offset {var_offset} is not inside the shape {full_shape}.")

    def single_slice_dim(self, shape: Sequence[int]) -> int | None:
        """The axis that a part of this shape is cut along, or None if it is the whole."""
        extents = list(zip(self.var_offset, shape, self.full_shape, strict=True))
        axes = [axis for axis, (_, size, full) in enumerate(extents) if size != full]
        if len(axes) > 1 or any(start + size > full for start, size, full in extents):
            raise ValueError(f"Shape {shape} at {self.var_offset} is no cut of {self.full_shape} along one axis.")
        return axes[0] if axes else None

    def single_offset(self, shape: Sequence[int]) -> int:
        axis = self.single_slice_dim(shape)
        return 0 if axis is None else self.var_offset[axis]


class PartitionedVariable(Convertible):
    """Iterating gives the parts. As a tensor it is all of them, joined."""

    def __init__(
        self, name: str, shape: Any, dtype: Any, variable_list: Sequence[Variable], partitions: Sequence[int]
    ) -> None:
        if not variable_list:
            raise ValueError("`variable_list` is empty.")
        self.name, self.shape, self.dtype = name, TensorShape(shape), dtypes.as_dtype(dtype)
        self._partitions = list(partitions)
        self._axis = _cut_axis(partitions)
        placed = []
        for part in variable_list:
            if (info := part._save_slice_info) is None:
                raise ValueError(f"Each part must have a save_slice_info, but {part.name} has none.")
            if self.shape != info.full_shape:
                raise ValueError(
                    f"The full shapes must match, but are {self.shape} and, for {part.name}, {info.full_shape}."
                )
            placed.append((info.var_offset, part))
        self._parts = [part for _, part in sorted(placed, key=lambda pair: pair[0])]

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def get_shape(self) -> TensorShape:
        return self.shape

    def _get_variable_list(self) -> list[Variable]:
        return self._parts

    def _get_partitions(self) -> list[int]:
        return self._partitions

    def as_tensor(self) -> Tensor:
        with control_dependencies(None):
            return self._to_tensor()

    def _to_tensor(self) -> Tensor:
        with name_scope(self.name + "/ConcatPartitions/"):
            joined = array_ops.concat(self._parts, self._axis)
        with name_scope(None):
            return array_ops.identity(joined, name=self.name)

    def _update(self, method: str, value: Any, *options: Any) -> list[Any]:
        """`value` is the whole, or a list with an item for each part."""
        if not isinstance(value, (list, PartitionedVariable)):
            value = array_ops.split(value, [_sizes(part.shape)[self._axis] for part in self._parts], self._axis)
        return [getattr(part, method)(item, *options) for part, item in zip(self._parts, value, strict=True)]

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True) -> Any:
        return self._update("assign", value, use_locking, name, read_value)

    def assign_add(
        self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return self._update("assign_add", value, use_locking, name, read_value)

    def assign_sub(
        self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return self._update("assign_sub", value, use_locking, name, read_value)


def _along(axis: int, string_bytes: int, count: Callable[[int, int], int]) -> Partitioner:
    """`count` takes the length of the axis, and the bytes of the whole variable."""

    def partitioner(shape: Any, dtype: Any = dtypes.float32) -> list[int]:
        sizes, dtype = _sizes(shape), dtypes.as_dtype(dtype).base_dtype
        if not -len(sizes) <= axis < len(sizes):
            raise ValueError(f"Cannot partition a variable of shape {shape} along axis {axis}.")
        total = math.prod(sizes) * (string_bytes if dtype is dtypes.string else dtype.size)
        counts = [1] * len(sizes)
        counts[axis] = max(1, min(sizes[axis], count(sizes[axis], total)))
        return counts

    return partitioner


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    return _along(axis, 0, lambda length, total: num_shards)


def min_max_variable_partitioner(
    max_partitions: int = 1, axis: int = 0, min_slice_size: int = 256 << 10, bytes_per_string_element: int = 16
) -> Partitioner:
    return _along(
        axis, bytes_per_string_element, lambda _, total: min(max_partitions, math.ceil(total / min_slice_size))
    )


def variable_axis_size_partitioner(
    max_shard_bytes: int, axis: int = 0, bytes_per_string_element: int = 16, max_shards: int | None = None
) -> Partitioner:
    if min(max_shard_bytes, bytes_per_string_element, max_shards or 1) < 1:
        raise ValueError("`max_shard_bytes`, `bytes_per_string_element` and `max_shards` must be positive.")

    def count(length: int, total: int) -> int:
        rows_per_part = max(1, max_shard_bytes * length // max(total, 1))
        return min(math.ceil(length / rows_per_part), max_shards or length)

    return _along(axis, bytes_per_string_element, count)
