"""Static shapes, as programs see them."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from eddyflow._src import behavior


def dimension_value(dimension: Any) -> int | None:
    if isinstance(dimension, Dimension):
        return dimension.value
    if dimension is None:
        return None
    value = operator.index(dimension)
    if value < 0:
        raise ValueError(f"Dimension {value} must be >= 0")
    return value


def _arithmetic(operation: Callable[[int, int], int], swapped: bool = False) -> Callable[["Dimension", Any], Any]:
    def method(self: "Dimension", other: Any) -> Any:
        try:
            value = dimension_value(other)
        except TypeError:
            return NotImplemented
        if self.value is None or value is None:
            return Dimension(None)
        return Dimension(operation(value, self.value) if swapped else operation(self.value, value))

    return method


def _comparison(operation: Callable[[int, int], bool]) -> Callable[["Dimension", Any], Any]:
    def method(self: "Dimension", other: Any) -> Any:
        try:
            value = dimension_value(other)
        except (TypeError, ValueError):
            return NotImplemented
        return None if self.value is None or value is None else operation(self.value, value)

    return method


class Dimension:
    """One size of a TensorFlow 1 shape. Anything computed from an unknown one is unknown."""

    def __init__(self, value: Any) -> None:
        self.value = dimension_value(value)

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("the size of this dimension is not known; use tf.shape to get it at run time")
        return self.value

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    def is_compatible_with(self, other: Any) -> bool:
        return TensorShape([self]).is_compatible_with([other])

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, swapped=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, swapped=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, swapped=True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


class TensorShape:
    """What is known of a shape: None for an unknown rank, or sizes with None for unknown ones."""

    __slots__ = ("_sizes",)
    _sizes: tuple[int | None, ...] | None

    def __init__(self, dims: Any) -> None:
        if isinstance(dims, TensorShape):
            self._sizes = dims._sizes
        elif dims is None:
            self._sizes = None
        else:
            self._sizes = tuple(map(dimension_value, dims if hasattr(dims, "__iter__") else [dims]))

    def _known_sizes(self) -> tuple[int | None, ...]:
        if self._sizes is None:
            raise ValueError("the rank of this shape is not known")
        return self._sizes

    @property
    def rank(self) -> int | None:
        return None if self._sizes is None else len(self._sizes)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self._sizes is None else [Dimension(size) for size in self._sizes]

    def as_list(self) -> list[int | None]:
        return list(self._known_sizes())

    def is_fully_defined(self) -> bool:
        return self._sizes is not None and None not in self._sizes

    def num_elements(self) -> int | None:
        return math.prod(size or 0 for size in self._known_sizes()) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        theirs = TensorShape(other)._sizes
        if self._sizes is None or theirs is None:
            return True
        return len(self._sizes) == len(theirs) and all(
            a is None or b is None or a == b for a, b in zip(self._sizes, theirs, strict=True)
        )

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {TensorShape(other)} are incompatible")

    def merge_with(self, other: Any) -> "TensorShape":
        self.assert_is_compatible_with(other)
        theirs = TensorShape(other)._sizes
        if self._sizes is None or theirs is None:
            return TensorShape(theirs if self._sizes is None else self)
        return TensorShape([b if a is None else a for a, b in zip(self._sizes, theirs, strict=True)])

    def with_rank(self, rank: int) -> "TensorShape":
        return self.merge_with([None] * rank)

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def concatenate(self, other: Any) -> "TensorShape":
        theirs = TensorShape(other)._sizes
        return TensorShape(None if self._sizes is None or theirs is None else self._sizes + theirs)

    __add__ = concatenate

    def __radd__(self, other: Any) -> "TensorShape":
        return TensorShape(other).concatenate(self)

    def __len__(self) -> int:
        return len(self._known_sizes())

    def __bool__(self) -> bool:
        return self._sizes is not None

    def __iter__(self) -> Iterator[Any]:
        return iter(self._known_sizes()) if behavior.plain_shapes else map(Dimension, self._known_sizes())

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return TensorShape(None if self._sizes is None else self._sizes[key])
        size = None if self._sizes is None else self._sizes[key]
        return size if behavior.plain_shapes else Dimension(size)

    def __eq__(self, other: object) -> bool:
        try:
            return self._sizes == TensorShape(other)._sizes
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return hash(self._sizes)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._sizes is None else list(self)})"

    def __str__(self) -> str:
        if self._sizes is None:
            return "<unknown>"
        return "(" + ", ".join(map(str, self)) + (",)" if len(self._sizes) == 1 else ")")
