"""Which calls of a function may share a trace.

A call's key has two parts. Its skeleton must be equal to a trace's: structures, dtypes, Python values, and other
objects by identity. Its tensors' shapes need only fit those of the trace.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Mapping, Sequence
from types import MethodType
from typing import Any

import numpy as np

from eddyflow._src import nest
from eddyflow._src.operators import VariableBase
from eddyflow._src.sparse import SparseTensor, SparseTensorSpec
from eddyflow._src.tensor import EagerTensor, Tensor, TensorSpec, convert_to_tensor
from eddyflow._src.tensor_array import TensorArray, TensorArraySpec

Dims = tuple[int | None, ...] | None
_BY_IDENTITY: object = object.__eq__
_LITERALS = {int, bool, str, bytes, type(None)}


class Call:
    """What the arguments of one call come to."""

    __slots__ = ("objects", "shapes", "skeleton", "tensors")

    def __init__(self, values: Sequence[Any]) -> None:
        self.tensors: list[Tensor] = []
        #: One for each tensor, and for each TensorSpec.
        self.shapes: list[Dims] = []
        #: Those that the skeleton has by their ids. It must be forgotten when one of them goes.
        self.objects: list[Any] = []
        self.skeleton = tuple([self._key(value) for value in values])

    def _key(self, value: Any) -> object:
        kind = type(value)
        if kind is EagerTensor or isinstance(value, Tensor):
            self.tensors.append(value)
            self.shapes.append(value._dims)
            return int(value._dtype_code % 100)
        if kind in _LITERALS:
            return kind, value
        if isinstance(value, (np.ndarray, np.generic)):
            return self._key(convert_to_tensor(value))
        if kind is float:
            return kind, value.hex()
        if isinstance(value, (list, tuple)):
            return kind, *[self._key(item) for item in value]
        if kind is dict or isinstance(value, Mapping):
            return kind, *[(name, self._key(value[name])) for name in sorted(value)]
        return self._object_key(value)

    def _object_key(self, value: Any) -> object:
        if isinstance(value, TensorSpec):
            self.shapes.append(value.shape._sizes)
            return value.dtype.base_code
        if isinstance(value, SparseTensor):
            self.tensors += nest.flatten(value, expand_composites=True)
            value = spec_of(value)
        if isinstance(value, nest.Composite):
            shape = value.shape._sizes if isinstance(value, SparseTensorSpec) else None
            return getattr(value, "value_type", type(value)), shape, self._key(value._components())
        if isinstance(value, TensorArray):
            self.tensors.append(value.flow)
            return TensorArraySpec.from_value(value)
        if isinstance(value, MethodType):
            return MethodType, self._key(value.__func__), self._key(value.__self__)
        if isinstance(value, slice):
            return slice, self._key((value.start, value.stop, value.step))
        if isinstance(value, TensorArraySpec):
            return value
        if is_held_weakly(value):
            self.objects.append(value)
            return object, id(value)
        try:
            hash(value)
        except TypeError:
            raise TypeError(
                f"A {type(value).__name__} cannot be an argument of a tf.function, since it has no hash by which to "
                "find its trace. Pass its parts in a tuple or dict, or make it immutable and hashable."
            ) from None
        return type(value), value


def is_held_weakly(value: Any) -> bool:
    """Whether it is equal only to itself, so that its traces are of no use once it has gone."""
    if isinstance(value, VariableBase) or type(value).__eq__ is _BY_IDENTITY:
        with contextlib.suppress(TypeError):
            return weakref.ref(value) is not None
    return False


def spec_of(leaf: Any) -> Any:
    """A spec for what is made of tensors. Anything else stands for itself."""
    if isinstance(leaf, (np.ndarray, np.generic)):
        leaf = convert_to_tensor(leaf)
    if isinstance(leaf, SparseTensor):
        return SparseTensorSpec(leaf.shape, leaf.dtype)
    if isinstance(leaf, nest.Composite) and not hasattr(leaf, "value_type"):
        return leaf._with_components(nest.map_structure(spec_of, leaf._components()))
    if isinstance(leaf, TensorArray):
        return TensorArraySpec.from_value(leaf)
    return TensorSpec.from_tensor(leaf) if isinstance(leaf, Tensor) else leaf


def common_shape(a: Dims, b: Dims) -> Dims:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def covers(general: Sequence[Dims], specific: Sequence[Dims]) -> bool:
    return all(a == b or common_shape(a, b) == a for a, b in zip(general, specific, strict=True))
