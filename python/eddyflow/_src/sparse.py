"""Tensors that are mostly zeros: SparseTensor lists elements, and IndexedSlices lists rows."""

from __future__ import annotations

from typing import Any, NamedTuple

from eddyflow._src import array_ops, dtypes
from eddyflow._src.graph import Graph, Operation, session_to_use
from eddyflow._src.nest import Composite
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Convertible, Tensor, TensorSpec, convert_to_tensor, static_sizes


class IndexedSlicesValue(NamedTuple):
    values: Any
    indices: Any
    dense_shape: Any


class SparseTensorValue(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


class Sparse(Composite):
    values: Any
    indices: Any
    dense_shape: Any
    #: What a session gives for one.
    _value_type: Any

    def _components(self) -> dict[str, Any]:
        parts = {"values": self.values, "indices": self.indices}
        return parts if self.dense_shape is None else parts | {"dense_shape": self.dense_shape}

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.as_dtype(self.values.dtype)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(None if self.dense_shape is None else static_sizes(self.dense_shape))

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def op(self) -> Operation:
        operation: Operation = self.values.op
        return operation

    @property
    def graph(self) -> Graph:
        graph: Graph = self.values.graph
        return graph

    def _as_graph_element(self) -> Any:
        """What a control dependency waits for."""
        return self.values

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={part}' for name, part in self._components().items())})"


class IndexedSlices(Sparse, Convertible):
    """The sum of the rows `values`, each placed at its index. The gradient of a gather has this form."""

    _value_type = IndexedSlicesValue

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values, self.indices, self.dense_shape = values, indices, dense_shape

    @property
    def name(self) -> str:
        return str(self.values.name)

    @property
    def device(self) -> str:
        return str(self.values.device)

    def __neg__(self) -> IndexedSlices:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def _invariants(self, shape: Any) -> dict[str, Any]:
        values = TensorShape(self.values.shape if shape is None else shape)
        indices = self.indices.shape if shape is None else values[:1]
        return {"values": values, "indices": indices, "dense_shape": [values.rank]}

    def _to_tensor(self) -> Tensor:
        if self.dense_shape is None:
            raise ValueError(f"IndexedSlices without a dense_shape cannot become a tensor: {self}")
        values = convert_to_tensor(self.values)
        return ops.GatherAdd(array_ops.zeros(self.dense_shape, values.dtype), self.indices, 0, values)


class SparseTensor(Sparse):
    """The elements `values`, each at one row of `indices`."""

    _value_type = SparseTensorValue

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        with op_scope(None, "SparseTensor", indices, values, dense_shape):
            self.indices = convert_to_tensor(indices, dtypes.int64, name="indices")
            self.values = convert_to_tensor(values, name="values")
            self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64, name="dense_shape")
        count, rank = self.indices.shape.with_rank(2).as_list()
        self.values.shape.assert_is_compatible_with([count])
        self.dense_shape.shape.assert_is_compatible_with([rank])

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        return cls(sparse_tensor_value.indices, sparse_tensor_value.values, sparse_tensor_value.dense_shape)

    def with_values(self, new_values: Any) -> SparseTensor:
        return SparseTensor(self.indices, new_values, self.dense_shape)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return session_to_use(session).run(self, feed_dict)

    def _invariants(self, shape: Any) -> dict[str, Any]:
        """The number of elements may always change. A shape invariant is that of `dense_shape`."""
        (rank,) = TensorShape(self.dense_shape.shape if shape is None else shape).with_rank(1).as_list()
        return {"values": [None], "indices": [None, rank], "dense_shape": [rank]}


class _Spec(Composite):
    """Describes sparse values. Its components are TensorSpecs, and with tensors for those it becomes a value."""

    value_type: Any

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.shape = TensorShape(shape)
        self.dtype = dtypes.as_dtype(dtype)

    def _with_components(self, components: dict[str, Any]) -> Any:
        return self if isinstance(components["values"], TensorSpec) else self.value_type(**components)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        return (
            isinstance(spec_or_value, (type(self), self.value_type))
            and self.dtype == spec_or_value.dtype
            and self.shape.is_compatible_with(spec_or_value.shape)
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


class SparseTensorSpec(_Spec):
    value_type = SparseTensor

    def _components(self) -> dict[str, Any]:
        return {
            "values": TensorSpec([None], self.dtype),
            "indices": TensorSpec([None, self.shape.rank], dtypes.int64),
            "dense_shape": TensorSpec([self.shape.rank], dtypes.int64),
        }


class IndexedSlicesSpec(_Spec):
    value_type = IndexedSlices

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
        indices_shape: Any = None,
    ) -> None:
        super().__init__(shape, dtype)
        self.indices_dtype = dtypes.as_dtype(indices_dtype)
        self.dense_shape_dtype = dense_shape_dtype
        self.indices_shape = TensorShape(indices_shape).with_rank(1)

    def _components(self) -> dict[str, Any]:
        parts = {
            "values": TensorSpec(self.indices_shape + self.shape[1:], self.dtype),
            "indices": TensorSpec(self.indices_shape, self.indices_dtype),
        }
        if self.dense_shape_dtype is not None:
            parts["dense_shape"] = TensorSpec([self.shape.rank], self.dense_shape_dtype)
        return parts


def expand_dims(sp_input: SparseTensor, axis: int | None = None, name: str | None = None) -> SparseTensor:
    """Inserts an axis of size 1, by default at the end."""
    with op_scope(name, "expand_dims", sp_input):
        indices, shape = sp_input.indices, sp_input.dense_shape
        axis = -1 if axis is None else axis
        at = axis if axis >= 0 else axis + array_ops.size(shape) + 1
        zeros = array_ops.zeros([array_ops.shape(indices)[0], 1], dtypes.int64)
        return SparseTensor(
            array_ops.concat([indices[:, :at], zeros, indices[:, at:]], 1),
            sp_input.values,
            array_ops.concat([shape[:at], [1], shape[at:]], 0),
        )


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    specs = SparseTensorSpec(shape, dtype)._components().items()
    return SparseTensor(
        **{part: array_ops.placeholder(spec.dtype, spec.shape, name and f"{name}/{part}") for part, spec in specs}
    )


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    """The indices may come in any order. Of equal ones, the last holds."""
    with op_scope(name, "SparseToDense", sp_input.values):
        sparse = SparseTensor.from_value(sp_input)
        fill = convert_to_tensor(0 if default_value is None else default_value, dtype_hint=sparse.dtype)
        return ops.TensorScatterUpdate(ops.Fill(sparse.dense_shape, fill), sparse.indices, sparse.values)
