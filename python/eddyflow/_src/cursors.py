"""Sequences that a loop in the graph goes through. A position in one is a list of scalar tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from eddyflow._src import dtypes
from eddyflow._src.raw import ops
from eddyflow._src.tensor import SymbolicTensor, Tensor, convert_to_tensor, convert_together, get_static_value

Position = Sequence[Tensor]


def all_of(conditions: Sequence[Any]) -> Tensor:
    undecided = [condition for condition in conditions if condition is not True]
    return convert_to_tensor(functools.reduce(ops.LogicalAnd, undecided) if undecided else True)


class Cursor:
    #: The length of a position.
    width = 1

    def start(self) -> list[Tensor]:
        raise NotImplementedError

    def has_next(self, position: Position) -> Any:
        """A bool or a tensor. Asking has no effect."""
        raise NotImplementedError

    def next(self, position: Position) -> tuple[Any, list[Tensor]]:
        """The item at a position that has one, and the position after it."""
        raise NotImplementedError


class Traversable:
    """What `for` turns into a loop of the graph."""

    def _cursor(self) -> Cursor:
        raise NotImplementedError


class Counter(Cursor):
    """The integers from `start`, up to `limit` unless that is None."""

    def __init__(self, start: Any, limit: Any = None) -> None:
        self._limit: Tensor | None
        self._start, self._limit = (convert_to_tensor(start), None) if limit is None else convert_together(start, limit)

    def start(self) -> list[Tensor]:
        return [self._start]

    def has_next(self, position: Position) -> Any:
        return self._limit is None or position[0] < self._limit

    def next(self, position: Position) -> tuple[Any, list[Tensor]]:
        return position[0], [position[0] + 1]


class Mapped(Cursor):
    def __init__(self, source: Cursor, function: Callable[[Any], Any]) -> None:
        self._source, self._function, self.width = source, function, source.width

    def start(self) -> list[Tensor]:
        return self._source.start()

    def has_next(self, position: Position) -> Any:
        return self._source.has_next(position)

    def next(self, position: Position) -> tuple[Any, list[Tensor]]:
        item, following = self._source.next(position)
        return self._function(item), following


class Zipped(Cursor):
    """Tuples of the items of several sequences, until one of them ends."""

    def __init__(self, sources: Sequence[Cursor]) -> None:
        self._sources, self.width = sources, sum(source.width for source in sources)

    def _split(self, position: Position) -> list[tuple[Cursor, Position]]:
        remaining = iter(position)
        return [(source, [next(remaining) for _ in range(source.width)]) for source in self._sources]

    def start(self) -> list[Tensor]:
        return [tensor for source in self._sources for tensor in source.start()]

    def has_next(self, position: Position) -> Any:
        return not self._sources or all_of([source.has_next(part) for source, part in self._split(position)])

    def next(self, position: Position) -> tuple[Any, list[Tensor]]:
        steps = [source.next(part) for source, part in self._split(position)]
        return tuple(item for item, _ in steps), [tensor for _, following in steps for tensor in following]


def limited(source: Cursor, count: Any) -> Cursor:
    return Mapped(Zipped([source, Counter(0, count)]), lambda pair: pair[0])


def range_length(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    """How many integers a range has, as an int64. It is negative for some that are empty."""
    start, limit, delta = (ops.Cast(bound, DstT=dtypes.int64) for bound in (start, limit, delta))
    return -((start - limit) // delta)


def over_range(start: Tensor, limit: Tensor, delta: Tensor) -> Cursor:
    if get_static_value(delta) == 1:
        return Counter(start, limit)
    # Counting the steps keeps the last one from overflowing.
    return Mapped(
        Counter(0, range_length(start, limit, delta)), lambda k: start + ops.Cast(k, DstT=start.dtype) * delta
    )


def length(tensor: Tensor) -> Any:
    """The size of the first axis: a Python int if it is known."""
    if tensor._dims == ():
        raise TypeError("A scalar tensor has no length, and cannot be iterated over.")
    size = tensor._dims and tensor._dims[0]
    return ops.Shape(tensor, out_type=dtypes.int32)[0] if size is None else size


def over_rows(tensor: Tensor) -> Cursor:
    if isinstance(tensor, SymbolicTensor) and tensor._node.type == "Range" and tensor.dtype.is_integer:
        return over_range(*tensor._node.inputs)
    return Mapped(Counter(0, length(tensor)), tensor.__getitem__)
