"""Lists of tensors for loops to fill."""

from __future__ import annotations

from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes
from eddyflow._src.dtypes import DType, as_dtype
from eddyflow._src.graph import Operation, executing_eagerly, uses_control_flow_v2, using
from eddyflow._src.raw import ops
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor, convert_to_tensor, get_static_value

# The engine's numbers for TensorFlow's three TensorArrays.
_V1, _V2, _EAGER = range(3)


class _Family:
    """What an array shares with all that come from it by writes."""

    def __init__(self, dtype: DType, element_shape: Any, dynamic_size: bool, infer_shape: bool) -> None:
        self.dtype = dtype
        self.element_shape = TensorShape(element_shape)
        self.dynamic_size = dynamic_size
        self.infer_shape = infer_shape
        self.handle: Tensor | None = None


class TensorArray:
    """A write gives the array to use from then on.

    Under TensorFlow 1's control flow an element may be written once. There and in eager mode, it may by default be
    read once.
    """

    _family: _Family
    _flow: Tensor
    _api: int
    _fixed_size: int | None = None
    _clears = False

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        self._family = family = _Family(
            as_dtype(dtype).base_dtype, element_shape, bool(dynamic_size), bool(infer_shape)
        )
        self._api = _V2 if uses_control_flow_v2() else _V1
        if handle is not None or flow is not None:
            if not isinstance(flow, Tensor) or flow.dtype is not dtypes.variant:
                raise TypeError(f"`flow` must be the flow of a TensorArray, but is {flow!r}.")
            if size is not None:
                raise ValueError("Cannot provide both `size` and the `flow` of an existing TensorArray.")
            family.handle, self._flow = handle, flow
            return
        if size is None:
            raise ValueError("A TensorArray needs a `size`. With dynamic_size=True, that may be 0.")
        if executing_eagerly():
            self._api = _EAGER
        self._clears = clear_after_read is None or bool(clear_after_read)
        self._flow = ops.TensorArrayV3(
            size,
            dtype=family.dtype,
            element_shape=family.element_shape,
            dynamic_size=family.dynamic_size,
            clear_after_read=self._clears,
            infer_shape=family.infer_shape,
            api=self._api,
            name=name or "TensorArray",
        )
        if self._api == _V1:
            family.handle = self._flow
        if not dynamic_size and (known := get_static_value(size)) is not None and known >= 0:
            self._fixed_size = int(known)

    @classmethod
    def _of(cls, family: _Family, flow: Tensor, api: int, fixed_size: int | None = None) -> TensorArray:
        array = object.__new__(cls)
        array._family, array._flow, array._api, array._fixed_size = family, flow, api, fixed_size
        return array

    def _with_flow(self, flow: Tensor) -> TensorArray:
        return self._of(self._family, flow, _V1 if self._api == _V1 else _V2, self._fixed_size)

    def _may_also_be(self, other: TensorArray) -> None:
        """The result of a branch keeps only what both of its alternatives know."""
        if self._fixed_size != other._fixed_size:
            self._fixed_size = None
        if self._family is not other._family:
            self._family = _Family(self.dtype, None, self.dynamic_size, self._family.infer_shape)

    @property
    def dtype(self) -> DType:
        return self._family.dtype

    @property
    def dynamic_size(self) -> bool:
        return self._family.dynamic_size

    @property
    def handle(self) -> Tensor | None:
        return self._family.handle

    @property
    def element_shape(self) -> TensorShape:
        return self._family.element_shape.merge_with(self._flow._element_dims)

    @property
    def flow(self) -> Tensor:
        """The tensor that carries the array. That of an eager array does not see later writes."""
        if self._api != _EAGER:
            return self._flow
        with using(None):
            return ops.TensorArrayCopy(self._flow)

    def _changes_in_place(self) -> bool:
        return self._api == _EAGER and executing_eagerly()

    def _written(self, op: _core.Op, numbers: tuple[Any, ...], value: Any, name: str | None) -> TensorArray:
        family = self._family
        if not isinstance(value, Tensor):
            value = convert_to_tensor(value, dtype_hint=family.dtype, name="value")
        elif self._api == _V2 and value.dtype.base_dtype is not family.dtype:
            raise ValueError(
                f"The TensorArray has dtype {family.dtype.name}, but the value has {value.dtype.name}. Cast it, or "
                "give the array that dtype; for map_fn, pass it as `fn_output_signature`."
            )
        if self._changes_in_place():
            self._flow = op(self._flow, *numbers, value, api=_EAGER)
            sizes = family.element_shape._sizes
            if (sizes is None or None in sizes) and family.infer_shape and op is ops.TensorArrayWriteV3:
                family.element_shape = value.shape
            return self
        api = _V1 if self._api == _V1 else _V2
        known = {"element_shape": family.element_shape, "infer_shape": family.infer_shape}
        flow = op(self.flow, *numbers, value, api=api, name=name, **known)
        if family.infer_shape:
            family.element_shape = family.element_shape.merge_with(flow._element_dims)
        return self._with_flow(flow)

    def _resized(self, like: Tensor) -> TensorArray:
        """Except under TensorFlow 1, unstack and split leave as many elements as `like` has rows."""
        if self._api != _V1 and not self.dynamic_size:
            self._fixed_size = (like._dims or (None,))[0]
        return self

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        return self._written(ops.TensorArrayWriteV3, (index,), value, name)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        return self._written(ops.TensorArrayScatterV3, (indices,), value, name)

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        value = convert_to_tensor(value, dtype_hint=self.dtype, name="value")
        return self._written(ops.TensorArrayUnstack, (), value, name)._resized(value)

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        lengths = convert_to_tensor(lengths, dtype_hint=dtypes.int64, name="lengths")
        return self._written(ops.TensorArraySplitV3, (lengths,), value, name)._resized(lengths)

    def _taken(self, op: _core.Op, *numbers: Any, **options: Any) -> Tensor:
        if self._changes_in_place():
            return op(self._flow, *numbers)
        return op(self.flow, *numbers, element_shape=self._family.element_shape, **options)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        if self._api != _EAGER or _core.current_graph() is not None:
            return self._taken(ops.TensorArrayReadV3, index, name=name)
        if not self._clears:
            return ops.TensorArrayReadV3(self._flow, index)
        value, self._flow = ops.TensorArrayTake.outputs(self._flow, index)
        return value

    def _static_size(self) -> int:
        return -1 if self._fixed_size is None else self._fixed_size

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        return self._taken(ops.TensorArrayGatherV3, indices, name=name)

    def stack(self, name: str | None = None) -> Tensor:
        return self._taken(ops.TensorArrayGatherV3, size=self._static_size(), name=name)

    def concat(self, name: str | None = None) -> Tensor:
        return self._taken(ops.TensorArrayConcatV3, name=name)

    def size(self, name: str | None = None) -> Tensor:
        return self._taken(ops.TensorArraySizeV3, size=self._static_size(), name=name)

    def identity(self) -> TensorArray:
        return self if self._changes_in_place() else self._with_flow(ops.Identity(self.flow))

    def grad(self, source: str, flow: Any = None, name: str | None = None) -> TensorArray:
        """The array that belongs to this one and to `source`, in which writes to one element add up."""
        if self._api != _V1:
            raise NotImplementedError("TensorArray.grad exists only under TensorFlow 1's control flow.")
        with self._flow.graph.control_dependencies([] if flow is None else [flow]):
            made = ops.TensorArrayGradV3(self._flow, source=source, name=name)
        family = _Family(self.dtype, self.element_shape, dynamic_size=False, infer_shape=self._family.infer_shape)
        family.handle = made
        return self._of(family, made, _V1)

    def close(self, name: str | None = None) -> Operation | None:
        """Empties an eager array. One in a graph is freed at its last use."""
        if not executing_eagerly():
            return ops.NoOp.effect(name=name or "TensorArrayCloseV3")
        if self._api == _EAGER:
            vars(self).update(vars(TensorArray(self.dtype, 0, self.dynamic_size)), _fixed_size=None)
        return None

    def mark_used(self) -> None:
        """Says that dropping this result is meant."""


class TensorArraySpec:
    """The dtype, element shape and rules that a TensorArray may have."""

    value_type = TensorArray

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self._element_shape = TensorShape(element_shape)
        self._dtype = as_dtype(dtype)
        self._dynamic_size = bool(dynamic_size)
        self._infer_shape = bool(infer_shape)

    @staticmethod
    def from_value(value: TensorArray) -> TensorArraySpec:
        if not isinstance(value, TensorArray):
            raise TypeError(f"Expected a TensorArray, but got a {type(value).__name__}.")
        return TensorArraySpec(value.element_shape, value.dtype, value.dynamic_size, value._family.infer_shape)

    def is_compatible_with(self, other: Any) -> bool:
        other = self.from_value(other) if isinstance(other, TensorArray) else other
        return (
            isinstance(other, TensorArraySpec)
            and (self._dtype, self._dynamic_size) == (other._dtype, other._dynamic_size)
            and self._element_shape.is_compatible_with(other._element_shape)
        )

    def _placeholder(self, name: str) -> TensorArray:
        """An array for a function's graph to take as an argument."""
        flow = ops.Placeholder(dtype=dtypes.variant, element_dtype=self._dtype, shape=self._element_shape, name=name)
        family = _Family(self._dtype, self._element_shape, self._dynamic_size, self._infer_shape)
        return TensorArray._of(family, flow, _V2)

    def _fields(self) -> tuple[Any, ...]:
        return self._element_shape, self._dtype, self._dynamic_size, self._infer_shape

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorArraySpec) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def __repr__(self) -> str:
        return f"TensorArraySpec{self._fields()!r}"
