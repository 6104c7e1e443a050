"""Tensors, and how other values become them."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from eddyflow import _core
from eddyflow._src import dtypes, nest
from eddyflow._src.dtypes import DType, as_dtype
from eddyflow._src.errors import OperatorNotAllowedInGraphError
from eddyflow._src.graph import Graph, Operation, session_to_use, using
from eddyflow._src.host_values import to_array
from eddyflow._src.operators import Operators, VariableBase
from eddyflow._src.raw import ops
from eddyflow._src.scopes import graph_of
from eddyflow._src.shapes import TensorShape

if TYPE_CHECKING:
    from eddyflow._src.session import Session


class Tensor(_core.Tensor, Operators):
    """An immutable array of one dtype."""

    graph: Graph

    if TYPE_CHECKING:
        # Only a graph's tensors have one.
        @property
        def name(self) -> str: ...

    @property
    def dtype(self) -> DType:
        return dtypes.BY_CODE[self._dtype_code]

    @property
    def shape(self) -> TensorShape:
        shape = TensorShape(None)
        shape._sizes = self._dims
        return shape

    @property
    def ndim(self) -> int | None:
        return self.shape.rank

    def set_shape(self, shape: Any) -> None:
        self._merge_shape(TensorShape(shape)._sizes)

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self


class EagerTensor(Tensor):
    """A tensor that has its value."""

    device = "/job:localhost/replica:0/task:0/device:CPU:0"

    def numpy(self) -> Any:
        """A copy of the value: an array, or a NumPy scalar."""
        array = self._value(True)
        return array if array.ndim else array[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self._value(bool(copy)), dtype)

    def __len__(self) -> int:
        return len(self._value(False))

    def __bool__(self) -> bool:
        return bool(self._value(False))

    def __int__(self) -> int:
        return int(self._value(False).item())

    def __float__(self) -> float:
        return float(self._value(False).item())

    def __index__(self) -> int:
        return operator.index(self._value(False))

    def __reduce__(self) -> tuple[Any, ...]:
        return constant, (self.numpy(), self.dtype)

    def __format__(self, format_spec: str) -> str:
        return format(self.numpy(), format_spec)

    def _text(self, show: Any) -> str:
        if self.dtype in (dtypes.resource, dtypes.variant):
            return f"<{self.dtype.name}>"
        value = self.numpy()
        text: str = show(value) if isinstance(value, np.ndarray) else str(value)
        return "\n" + text if "\n" in text else text

    def __str__(self) -> str:
        return f"tf.Tensor({self._text(str)}, shape={self.shape}, dtype={self.dtype.name})"

    def __repr__(self) -> str:
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={self._text(repr)}>"


class SymbolicTensor(Tensor):
    """An output of an op in a graph."""

    @property
    def op(self) -> Operation:
        return self.graph._operation(self._node)

    @property
    def name(self) -> str:
        return f"{self._node.name}:{self._index}"

    @property
    def value_index(self) -> int:
        return self._index

    @property
    def device(self) -> str:
        return self._node.device

    def consumers(self) -> list[Operation]:
        return [op for op in self.graph.get_operations() if any(each is self for each in op.inputs)]

    def eval(self, feed_dict: Any = None, session: Session | None = None) -> Any:
        return session_to_use(session).run(self, feed_dict)

    def __bool__(self) -> bool:
        advice = (
            " AutoGraph does that for you, except in generators, constructors, functions whose source cannot be found "
            "and those that it is told to leave alone."
            if self.graph.building_function
            else ""
        )
        raise OperatorNotAllowedInGraphError(
            f"Using a symbolic `tf.Tensor` ({self.name}) as a Python `bool` is not allowed. Use `if t is not None:` "
            f"to test if a tensor is defined, and tf.cond or tf.while_loop to branch on its value.{advice}"
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise NotImplementedError(f"Cannot convert a symbolic tf.Tensor ({self.name}) to a numpy array.")

    def __str__(self) -> str:
        shape = f", shape={self.shape}" if self.shape else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name})'

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


class TensorSpec:
    """A shape and a dtype that a tensor may have."""

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.shape = TensorShape(shape)
        self.dtype = as_dtype(dtype)
        self.name = name

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype.base_dtype, name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        return self.dtype.is_compatible_with(spec_or_tensor.dtype) and self.shape.is_compatible_with(
            spec_or_tensor.shape
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"


class Convertible:
    """Not a tensor, but it becomes one where one is needed."""

    def _to_tensor(self) -> Tensor:
        raise NotImplementedError


def is_tensor(x: Any) -> bool:
    return isinstance(x, Operators)


def _holds_tensors(value: Any) -> bool:
    if not isinstance(value, (list, tuple)):
        return False
    kinds = set(map(type, value))
    if any(issubclass(kind, Operators) for kind in kinds):
        return True
    return any(issubclass(kind, (list, tuple)) for kind in kinds) and any(map(_holds_tensors, value))


def convert_to_tensor(value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None) -> Tensor:
    dtype = None if dtype is None else as_dtype(dtype).base_dtype
    if isinstance(value, Tensor):
        tensor = value
    elif isinstance(value, VariableBase):
        tensor = value.value()
    elif isinstance(value, Convertible):
        tensor = value._to_tensor()
    elif _holds_tensors(value):
        first = next(filter(is_tensor, nest.flatten(value))).dtype.base_dtype
        rows = [convert_to_tensor(row, dtype_hint=first) if nest.is_nested(row) else row for row in value]
        tensor = ops.Pack(*rows, name=name or "packed")
        # TensorFlow casts a list of tensors to the dtype that is asked for.
        if (wanted := dtype or dtype_hint) is not None and (wanted := as_dtype(wanted).base_dtype) is not first:
            tensor = tensor if dtypes.string in (first, wanted) else ops.Cast(tensor, DstT=wanted)
    else:
        return _core.constant(
            *to_array(value, dtype, None if dtype_hint is None else as_dtype(dtype_hint).base_dtype), name or "Const"
        )
    if dtype is not None and tensor.dtype.base_dtype is not dtype:
        raise ValueError(
            f"Tensor conversion requested dtype {dtype.name} for Tensor with dtype {tensor.dtype.name}: {tensor!r}"
        )
    return tensor


def convert_to_tensor_v1(
    value: Any, dtype: Any = None, name: str | None = None, preferred_dtype: Any = None, dtype_hint: Any = None
) -> Tensor:
    return convert_to_tensor(value, dtype, dtype_hint or preferred_dtype, name)


def convert_together(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Two tensors, where one that was not a tensor yet takes the dtype and the graph of the other."""
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        return x, y
    with using(graph_of((x, y))):
        if is_tensor(y) and not is_tensor(x):
            return convert_to_tensor(x, dtype_hint=y.dtype), convert_to_tensor(y)
        x = convert_to_tensor(x)
        return x, convert_to_tensor(y, dtype_hint=x.dtype)


def constant(
    value: Any, dtype: Any = None, shape: Any = None, name: str = "Const", verify_shape: bool = False
) -> Tensor:
    """With `shape`, the values are reshaped to it. If there are too few, TensorFlow 1 repeats the last."""
    if isinstance(value, SymbolicTensor):
        raise TypeError(f"constant takes a value, and not the symbolic tensor {value.name}. Use the tensor as it is.")
    array, dtype = to_array(value, None if dtype is None else as_dtype(dtype).base_dtype)
    if shape is not None:
        shape = TensorShape(shape)
        size = shape.num_elements()
        if size is None or (verify_shape and shape != array.shape):
            raise TypeError(f"Expected a value of shape {shape}, but got one of shape {array.shape}.")
        if array.size > max(size, 1) or array.size == 0 < size:
            raise ValueError(f"{array.size} values do not fill the shape {shape}.")
        filled = np.empty(size, array.dtype)
        filled[: array.size] = array.reshape(-1)[:size]
        filled[array.size :] = array.reshape(-1)[-1:]
        array = filled.reshape(shape.as_list())
    return _core.constant(array, dtype, name or "Const")


def constant_v2(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Tensor:
    if shape is not None and np.size(value) not in (1, TensorShape(shape).num_elements()):
        raise TypeError(f"{np.size(value)} values do not fill the shape {TensorShape(shape)}.")
    return constant(value, dtype, shape, name)


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """The value of a tensor if it is known without running anything, or else None."""
    if not is_tensor(tensor):
        return tensor
    array = tensor._value(True) if isinstance(tensor, Tensor) else None
    return array if array is None or array.ndim else array[()]


def static_sizes(shape: Any) -> list[int | None] | None:
    """What is known of the shape that a vector holds."""
    if (value := get_static_value(shape)) is not None:
        return [None if size < 0 else int(size) for size in value]
    length = shape.shape.num_elements()
    return None if length is None else [None] * length


_core.set_tensors(
    EagerTensor, SymbolicTensor, VariableBase, lambda value, hint, name: convert_to_tensor(value, None, hint, name)
)
