"""What Python's operators do to tensors and variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from eddyflow import _core
from eddyflow._src import behavior, dtypes
from eddyflow._src.errors import OperatorNotAllowedInGraphError
from eddyflow._src.raw import ops
from eddyflow._src.shapes import TensorShape

if TYPE_CHECKING:
    from eddyflow._src.tensor import Tensor

_Method = Callable[[Any, Any], "Tensor"]


def true_divide(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Division as in Python 3: integers become floats first."""
    from eddyflow._src.tensor import convert_together

    x, y = convert_together(x, y)
    if x.dtype.is_integer and x.dtype.base_dtype is y.dtype.base_dtype:
        wide = dtypes.float32 if x.dtype.size < 4 else dtypes.float64
        x, y = ops.Cast(x, DstT=wide), ops.Cast(y, DstT=wide)
    return ops.RealDiv(x, y, name=name or "truediv")


def _matmul(a: Any, b: Any, name: str) -> Tensor:
    from eddyflow._src.math_ops import matmul

    return matmul(a, b, name=name)


def _logical_xor(x: Any, y: Any, name: str) -> Tensor:
    return ops.LogicalAnd(ops.LogicalOr(x, y), ops.LogicalNot(ops.LogicalAnd(x, y)), name=name)


def _binary(op: Callable[..., Tensor], name: str) -> tuple[_Method, _Method]:
    if isinstance(op, _core.Op):
        return op.as_operator(name, False), op.as_operator(name, True)
    return (lambda self, other: op(self, other, name=name)), (lambda self, other: op(other, self, name=name))


class Operators:
    """The base of Tensor and Variable."""

    __slots__ = ()
    # NumPy leaves `array + tensor` to the tensor.
    __array_priority__ = 100

    @property
    def dtype(self) -> dtypes.DType:
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        raise NotImplementedError

    def get_shape(self) -> TensorShape:
        return self.shape

    __add__, __radd__ = _binary(ops.AddV2, "add")
    __sub__, __rsub__ = _binary(ops.Sub, "sub")
    __mul__, __rmul__ = _binary(ops.Mul, "mul")
    __floordiv__, __rfloordiv__ = _binary(ops.FloorDiv, "floordiv")
    __mod__, __rmod__ = _binary(ops.FloorMod, "mod")
    __pow__, __rpow__ = _binary(ops.Pow, "pow")
    __matmul__, __rmatmul__ = _binary(_matmul, "matmul")
    __and__, __rand__ = _binary(ops.LogicalAnd, "and")
    __or__, __ror__ = _binary(ops.LogicalOr, "or")
    __xor__, __rxor__ = _binary(_logical_xor, "xor")

    def __truediv__(self, other: Any) -> Tensor:
        return (ops.RealDiv if self.dtype.is_floating else true_divide)(self, other, name="truediv")

    def __rtruediv__(self, other: Any) -> Tensor:
        return (ops.RealDiv if self.dtype.is_floating else true_divide)(other, self, name="truediv")

    def __lt__(self, other: Any) -> Tensor:
        return ops.Less(self, other)

    def __le__(self, other: Any) -> Tensor:
        return ops.LessEqual(self, other)

    def __gt__(self, other: Any) -> Tensor:
        return ops.Greater(self, other)

    def __ge__(self, other: Any) -> Tensor:
        return ops.GreaterEqual(self, other)

    def __neg__(self) -> Tensor:
        return ops.Neg(self)

    def __abs__(self) -> Tensor:
        return ops.Abs(self)

    def __invert__(self) -> Tensor:
        return ops.LogicalNot(self)

    def _compares_elements(self) -> bool:
        graph = getattr(self, "graph", None)
        return behavior.tensor_equality and (graph is None or graph.building_function)

    def _compare(self, op: _core.Op, other: object, equal: bool) -> Any:
        from eddyflow._src.tensor import constant, convert_together

        if other is None or not self._compares_elements():
            return (self is other) == equal
        x, y = convert_together(self, other)
        # Tensors whose shapes do not broadcast are simply not equal.
        sizes = zip(reversed(x._dims or ()), reversed(y._dims or ()), strict=False)
        return constant(not equal) if any(len({a, b} - {1, None}) > 1 for a, b in sizes) else op(x, y)

    def __eq__(self, other: object) -> Any:
        return self._compare(ops.Equal, other, equal=True)

    def __ne__(self, other: object) -> Any:
        return self._compare(ops.NotEqual, other, equal=False)

    def __hash__(self) -> int:
        if self._compares_elements():
            raise TypeError(f"{type(self).__name__} is unhashable. Instead, use its ref() as the key.")
        return id(self)

    def ref(self) -> Reference:
        return Reference(self)

    def __iter__(self) -> Iterator[Tensor]:
        rows = None if self.shape.rank is None else self.shape.as_list()[:1]
        if rows == []:
            raise TypeError("Cannot iterate over a scalar tensor.")
        if not rows or rows[0] is None:
            raise OperatorNotAllowedInGraphError(
                "Cannot iterate over a tensor whose length is not known. Use tf.while_loop."
            )
        return (self[i] for i in range(rows[0]))

    def __getitem__(self, index: Any) -> Tensor:
        from eddyflow._src.indexing import read_slice

        return read_slice(self, index)


class Reference:
    """A hashable stand-in for a tensor or variable."""

    def __init__(self, wrapped: Any) -> None:
        self._wrapped = wrapped

    def deref(self) -> Any:
        return self._wrapped

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other._wrapped is self._wrapped

    def __hash__(self) -> int:
        return id(self._wrapped)

    def __lt__(self, other: Reference) -> bool:
        """So that it may be a key of a dict in a structure."""
        return hash(self) < hash(other)


class VariableBase(Operators):
    """What converts to a tensor by being read."""

    def value(self) -> Tensor:
        raise NotImplementedError

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        raise NotImplementedError
