"""Forms: what is fixed about a Python value, while its tensors pass through a branch or a loop.

A form starts as exactly one value, and is widened by each other value that it has to stand for. What all of them
share stays Python's own, and the rest is carried by tensors, its flows.
"""

from __future__ import annotations

import numbers
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from eddyflow._src import array_ops, dtypes, nest
from eddyflow._src.branches import build_cond
from eddyflow._src.flows import from_flows, to_flow
from eddyflow._src.graph import Operation
from eddyflow._src.host_values import to_array
from eddyflow._src.loops import build_loop
from eddyflow._src.raw import ops
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Convertible, SymbolicTensor, Tensor, constant, is_tensor
from eddyflow._src.tensor_array import TensorArray
from eddyflow._src.trace_keys import Dims, common_shape

#: The value of a variable, attribute or item that has none.
UNDEFINED: Any = type("Undefined", (), {"__repr__": lambda self: "undefined"})()

_HOST_VALUES = (numbers.Real, str, bytes, np.ndarray, np.generic)


class Mismatch(Exception):
    """No form stands for two values. `first` and `second` say what each of them is or has."""

    def __init__(self, label: str, first: str, second: str, fix: str, kind: type[Exception] = TypeError) -> None:
        self.label, self.first, self.second, self.fix, self.kind = label, first, second, fix, kind

    def error(self, first_place: str, second_place: str) -> Exception:
        return self.kind(f"'{self.label}' {self.first} {first_place}, but {self.second} {second_place}. {self.fix}")


def parts(value: Any) -> dict[Any, Any] | None:
    """The members of a structure by their keys, or None for a leaf."""
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if isinstance(value, Mapping):
        return dict(value)
    return value._components() if isinstance(value, nest.Composite) and not isinstance(value, TensorItems) else None


def leaves(value: Any) -> Iterator[Any]:
    members = value._components() if isinstance(value, TensorItems) else parts(value)
    if members is None:
        yield value
    for member in members.values() if members else ():
        yield from leaves(member)


def symbolic_tensors(value: Any) -> list[Tensor]:
    flows = (leaf.flow if isinstance(leaf, TensorArray) else leaf for leaf in leaves(value))
    return [flow for flow in flows if isinstance(flow, SymbolicTensor)]


def converts(leaf: Any) -> bool:
    return is_tensor(leaf) or isinstance(leaf, (*_HOST_VALUES, TensorArray, Operation))


def _rebuilt(like: Any, members: dict[Any, Any]) -> Any:
    if isinstance(like, nest.Composite):
        return like._with_components(members)
    return nest.sequence_like(like, members if isinstance(like, Mapping) else list(members.values()))


def copied(value: Any) -> Any:
    """A value that later changes to its lists and dicts do not reach."""
    members = None if isinstance(value, nest.Composite) else parts(value)
    return value if members is None else _rebuilt(value, {key: copied(member) for key, member in members.items()})


def _description(value: Any) -> str:
    if value is None or value is UNDEFINED or isinstance(value, (int, float)):
        return f"is {value!r}"
    if isinstance(value, Mapping):
        return f"is a {type(value).__name__} with the keys {list(value)}"
    if isinstance(value, (list, tuple)):
        return f"is a {type(value).__name__} of {len(value)}"
    return "is a tensor" if is_tensor(value) else f"is an object of type {type(value).__name__}"


class Form:
    description: str

    def widened(self, value: Any, label: str) -> Form:
        """A form that also stands for `value`: this very one if it does already."""
        raise NotImplementedError

    def carrying(self, python_values: bool) -> Form:
        """The form in which every tensor is a flow, and if asked, every Python value that can be one."""
        return self

    def flows(self, value: Any) -> list[Tensor]:
        """The tensors that carry `value`. Those of UNDEFINED are stand-ins that nothing will read."""
        raise NotImplementedError

    def shapes(self) -> list[Dims]:
        raise NotImplementedError

    def build(self, flows: Iterator[Tensor]) -> Any:
        raise NotImplementedError

    def members(self) -> Sequence[Form]:
        return ()

    def walk(self) -> Iterator[Form]:
        yield self
        for member in self.members():
            yield from member.walk()

    def _mismatch(self, value: Any, label: str) -> Mismatch:
        sides = self.description, _description(value)
        if {"is None", "is undefined"} & {*sides}:
            return Mismatch(label, *sides, "It must be initialized on both paths, as with tf.zeros(...).", ValueError)
        if sides[0] == sides[1]:
            return Mismatch(label, sides[0], "is another", "Assign its attributes, or use a named tuple or a dict.")
        return Mismatch(label, *sides, "Both need the same nested structure, in which only tensors and numbers differ.")


def form_of(value: Any) -> Form:
    """The form of this value and no other."""
    if holds_tensor_items(value):
        return _Items.of(value, "a list")
    members = parts(value)
    return _Constant(value) if members is None else _Node(value, {key: form_of(m) for key, m in members.items()})


class _Constant(Form):
    def __init__(self, value: Any) -> None:
        self.value = value
        self.description = _description(value)

    def widened(self, value: Any, label: str) -> Form:
        own = self.value
        if value is own or (
            type(value) is type(own)
            and isinstance(own, (int, float, str, bytes, TensorShape))
            and repr(value) == repr(own)
        ):
            return self
        if (isinstance(own, Operation) and value is None) or (own is None and isinstance(value, Operation)):
            return _Constant(None) if own is not None else self
        if not converts(own) or not (converts(value) or isinstance(value, Convertible)):
            raise self._mismatch(value, label)
        return self.carrying(True).widened(value, label)

    def carrying(self, python_values: bool) -> Form:
        value = self.value
        if isinstance(value, TensorArray):
            return _Array(value)
        if isinstance(value, Operation):
            return Leaf(dtypes.bool, ())
        if is_tensor(value):
            return Leaf(value.dtype.base_dtype, value.shape._sizes)
        if python_values and isinstance(value, _HOST_VALUES):
            array, dtype = to_array(value)
            return Leaf(dtype, array.shape, (value,))
        return self

    def flows(self, value: Any) -> list[Tensor]:
        return []

    def shapes(self) -> list[Dims]:
        return []

    def build(self, flows: Iterator[Tensor]) -> Any:
        return self.value


class Leaf(Form):
    """A tensor. While it has stood only for the Python values in `literals`, its dtype may still give way."""

    description = "is a tensor"

    def __init__(self, dtype: dtypes.DType, dims: Dims, literals: tuple[Any, ...] = ()) -> None:
        self.dtype, self.dims, self.literals = dtype, dims, literals
        #: Whether the user has fixed `dims`.
        self.is_pinned = False

    def widened(self, value: Any, label: str) -> Form:
        literals: tuple[Any, ...] = ()
        if isinstance(value, _HOST_VALUES):
            array, dtype = to_array(value, preferred=self.dtype)
            dims: Dims = array.shape
            literals = self.literals and (*self.literals, value)
        elif isinstance(value, Operation):
            dtype, dims = dtypes.bool, ()
        elif is_tensor(value) or isinstance(value, Convertible):
            dtype, dims = value.dtype.base_dtype, value.shape._sizes
        else:
            raise self._mismatch(value, label)
        if dtype is not self.dtype and {to_array(each, preferred=dtype)[1] for each in self.literals} != {dtype}:
            sides = f"has dtype {self.dtype.name}", f"dtype {dtype.name}"
            raise Mismatch(label, *sides, "Use tf.cast, or give both values the same dtype.")
        common = common_shape(self.dims, dims)
        if common != self.dims and self.is_pinned:
            sides = f"has the shape invariant {TensorShape(self.dims)}", f"shape {TensorShape(dims)}"
            raise Mismatch(label, *sides, "Relax the invariant or leave it out, and the loop finds one.", ValueError)
        if (dtype, common) == (self.dtype, self.dims):
            self.literals = literals
            return self
        return Leaf(dtype, common, literals)

    def flows(self, value: Any) -> list[Tensor]:
        if value is not UNDEFINED:
            return [to_flow(value, self.dtype)]
        zero = constant(b"" if self.dtype is dtypes.string else self.dtype.as_numpy_dtype(0), self.dtype)
        return [ops.Fill([size or 0 for size in self.dims], zero) if self.dims else zero]

    def shapes(self) -> list[Dims]:
        return [self.dims]

    def build(self, flows: Iterator[Tensor]) -> Any:
        return next(flows)


class _Array(Form):
    description = "is a TensorArray"

    def __init__(self, like: TensorArray) -> None:
        self._like = like

    def widened(self, value: Any, label: str) -> Form:
        if not isinstance(value, TensorArray):
            raise self._mismatch(value, label)
        if value.dtype is not self._like.dtype:
            sides = f"has dtype {self._like.dtype.name}", f"dtype {value.dtype.name}"
            raise Mismatch(label, *sides, "Give both TensorArrays the same dtype.")
        if self._like._fixed_size in (None, value._fixed_size):
            return self
        like = from_flows(self._like, [self._like.flow])
        like._fixed_size = None
        return _Array(like)

    def flows(self, value: Any) -> list[Tensor]:
        return [to_flow(TensorArray(self._like.dtype, 0) if value is UNDEFINED else value)]

    def shapes(self) -> list[Dims]:
        return [None]

    def build(self, flows: Iterator[Tensor]) -> Any:
        return from_flows(self._like, [next(flows)])


class _Node(Form):
    """A list, tuple, mapping or composite tensor."""

    def __init__(self, like: Any, members: dict[Any, Form]) -> None:
        self._like = list(like) if type(like) is list else like
        self._members = members
        self.description = _description(like)

    def _label(self, label: str, key: Any) -> str:
        if isinstance(self._like, nest.Composite):
            return f"{label}.{key}"
        return f"{label}.{self._like._fields[key]}" if hasattr(self._like, "_fields") else f"{label}[{key!r}]"

    def widened(self, value: Any, label: str) -> Form:
        like, members = self._like, parts(value)
        if type(like) is type(value) is list and (len(value) != len(like) or holds_tensor_items(value)):
            return _Items.of(value, label, self.members())
        if isinstance(like, Convertible) and is_tensor(value):
            return Leaf(value.dtype.base_dtype, like.shape._sizes).widened(value, label)  # type: ignore[attr-defined]
        if members is None or members.keys() != self._members.keys() or holds_tensor_items(value):
            raise self._mismatch(value, label)
        wider = {key: form.widened(members[key], self._label(label, key)) for key, form in self._members.items()}
        return self if wider == self._members else _Node(like, wider)

    def carrying(self, python_values: bool) -> Form:
        return _Node(self._like, {key: form.carrying(python_values) for key, form in self._members.items()})

    def flows(self, value: Any) -> list[Tensor]:
        members = parts(value) or {}
        return [flow for key, form in self._members.items() for flow in form.flows(members.get(key, UNDEFINED))]

    def shapes(self) -> list[Dims]:
        return [dims for form in self._members.values() for dims in form.shapes()]

    def build(self, flows: Iterator[Tensor]) -> Any:
        return _rebuilt(self._like, {key: form.build(flows) for key, form in self._members.items()})

    def members(self) -> Sequence[Form]:
        return list(self._members.values())

    def pairs(self, value: Any) -> Iterator[tuple[Form, Any]]:
        return zip(self._members.values(), (parts(value) or {}).values(), strict=True)


def carrying_members(form: Form, keys: set[Any]) -> Form:
    """The form of a list in which the members at these keys are flows."""
    if not isinstance(form, _Node):
        return form
    return _Node(form._like, {key: each.carrying(True) if key in keys else each for key, each in form._members.items()})


def pin(form: Form, value: Any, invariants: Sequence[tuple[Any, Any]]) -> None:
    """Fixes the shapes that the user gave for the tensors in `value`."""
    if isinstance(form, _Node):
        for member, part in form.pairs(value):
            pin(member, part, invariants)
    for tensor, shape in invariants:
        if tensor is value and isinstance(form, Leaf):
            form.dims, form.is_pinned = TensorShape(getattr(shape, "shape", shape))._sizes, True


def _joined(first: Form, second: Form, label: str) -> Form:
    """A form for the values of both. It is `first` if that will do."""
    if isinstance(second, _Constant):
        return first.widened(second.value, label)
    if isinstance(first, _Node) and isinstance(second, _Node) and first._members.keys() == second._members.keys():
        wider = {key: _joined(form, second._members[key], label) for key, form in first._members.items()}
        return first if wider == first._members else _Node(first._like, wider)
    if not isinstance(second, Leaf):
        raise Mismatch(label, first.description, second.description, "The items of a list that grows must be alike.")
    for value in second.literals or [_Described(second)]:
        first = first.widened(value, label)
    return first


class _Described(Convertible):
    def __init__(self, leaf: Leaf) -> None:
        self.dtype, self.shape = leaf.dtype, TensorShape(leaf.dims)


class _Items(Form):
    """A list whose length a tensor decides."""

    description = "is a list"

    def __init__(self, element: Form) -> None:
        self.element = element

    @classmethod
    def of(cls, items: list[Any], label: str, known: Sequence[Form] = ()) -> _Items:
        forms = [*known, *(item.element if isinstance(item, TensorItems) else form_of(item) for item in items)]
        element = forms[0].carrying(True)
        for form in forms[1:]:
            element = _joined(element, form, f"{label}[...]")
        if any(isinstance(form, (_Items, _Array)) for form in element.walk()) or not element.shapes():
            sides = "has one length", f"another, with an item that {element.description}"
            raise Mismatch(label, *sides, "A list can grow under a tensor's control by tensors, or tuples of them.")
        return cls(element)

    def widened(self, value: Any, label: str) -> Form:
        if type(value) is not list:
            raise self._mismatch(value, label)
        element = self.element
        for item in value:
            form = item.element if isinstance(item, TensorItems) else form_of(item)
            element = _joined(element, form, f"{label}[...]")
        return self if element is self.element else _Items(element)

    def gathered(self, items: list[Any]) -> TensorItems:
        if items and isinstance(items[0], TensorItems):
            result, items = TensorItems(self.element, items[0].size, items[0].arrays), items[1:]
        else:
            kinds = [leaf.dtype for leaf in self.element.walk() if isinstance(leaf, Leaf)]
            arrays = [TensorArray(dtype, 0, dynamic_size=True, infer_shape=False) for dtype in kinds]
            result = TensorItems(self.element, constant(0), arrays)
        for item in items:
            result = result.extended(item) if isinstance(item, TensorItems) else result.appended(item)
        return result

    def flows(self, value: Any) -> list[Tensor]:
        items = self.gathered([] if value is UNDEFINED else value)
        self._arrays = items.arrays
        return [items.size, *map(to_flow, items.arrays)]

    def shapes(self) -> list[Dims]:
        return [(), *(None for _ in self.element.shapes())]

    def build(self, flows: Iterator[Tensor]) -> Any:
        size = next(flows)
        return [TensorItems(self.element, size, from_flows(self._arrays, [next(flows) for _ in self._arrays]))]


class TensorItems(nest.Composite):
    """Stands in a Python list for as many items as a tensor says. The list stays the object that it was."""

    #: While there are none, no list needs to be searched for one.
    alive: ClassVar[weakref.WeakSet[TensorItems]] = weakref.WeakSet()

    def __init__(self, element: Form, size: Tensor, arrays: list[TensorArray]) -> None:
        self.element, self.size, self.arrays = element, size, arrays
        self.alive.add(self)

    @staticmethod
    def of(items: list[Any]) -> TensorItems:
        """All the items of a list that holds one of these."""
        try:
            return _Items.of(items, "the list").gathered(items)
        except Mismatch as mismatch:
            raise mismatch.error("in one item", "in another") from None

    def _components(self) -> dict[str, Any]:
        return {"size": self.size, "arrays": self.arrays}

    def _with_components(self, components: dict[str, Any]) -> TensorItems:
        return TensorItems(self.element, **components)

    def _invariants(self, shape: Any) -> dict[str, Any]:
        raise TypeError("A list that has grown in a tensor loop cannot be a variable of tf.while_loop. Stack it first.")

    def _written(self, index: Any, value: Any) -> list[TensorArray]:
        return [array.write(index, flow) for array, flow in zip(self.arrays, self.element.flows(value), strict=True)]

    def appended(self, value: Any) -> TensorItems:
        return TensorItems(self.element, self.size + 1, self._written(self.size, value))

    def extended(self, other: TensorItems) -> TensorItems:
        def copy_one(index: Tensor, *arrays: TensorArray) -> list[Any]:
            target = TensorItems(self.element, self.size, list(arrays))
            return [index + 1, *target._written(self.size + index, other.read(index))]

        _, *arrays = build_loop(lambda index, *_: index < other.size, copy_one, [0, *self.arrays])
        return TensorItems(self.element, self.size + other.size, arrays)

    def position(self, index: Any) -> Tensor:
        """Where Python's index points. If that is past either end, using it fails."""
        index = ops.Cast(index, DstT=dtypes.int32)
        return ops.SelectV2(index < 0, index + self.size, ops.SelectV2(index < self.size, index, -1))

    def replaced(self, index: Any, value: Any) -> TensorItems:
        element = _joined(self.element, form_of(value), "the list's item")
        wider = TensorItems(element, self.size, self.arrays)
        return TensorItems(element, self.size, wider._written(self.position(index), value))

    def read(self, position: Any) -> Any:
        flows = [array.read(position) for array in self.arrays]
        for flow, dims in zip(flows, self.element.shapes(), strict=True):
            flow.set_shape(dims)
        return self.element.build(iter(flows))

    def stack(self) -> Tensor:
        if isinstance(self.element, Leaf):
            (array,), dims = self.arrays, self.element.dims
            shape = None if dims is None else (None, *dims)
            (empty,) = Leaf(array.dtype, shape or (None,)).flows(UNDEFINED)
            stacked: Tensor = build_cond(self.size > 0, lambda: array.gather(array_ops.range(self.size)), lambda: empty)
            stacked.set_shape(shape)
            return stacked
        if not (isinstance(self.element, _Node) and isinstance(self.element._like, (list, tuple))):
            raise TypeError(f"A list cannot become a tensor if each item {self.element.description}.")
        arrays = iter(self.arrays)
        columns = (
            TensorItems(form, self.size, [next(arrays) for _ in form.shapes()]) for form in self.element.members()
        )
        return array_ops.stack([column.stack() for column in columns], 1)

    def __repr__(self) -> str:
        return "<the items that a tensor loop or branch added>"


def holds_tensor_items(value: Any) -> bool:
    return type(value) is list and bool(TensorItems.alive) and TensorItems in map(type, value)
