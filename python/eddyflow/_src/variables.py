"""Variables: TensorFlow 1's ref variables, and resource variables in graphs and in eager mode."""

from __future__ import annotations

import functools
import inspect
import itertools
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, NoReturn

import numpy as np

from eddyflow import _core
from eddyflow._src import behavior, dtypes, indexing, variable_creation
from eddyflow._src.branches import cond
from eddyflow._src.errors import reject
from eddyflow._src.graph import Graph, GraphKeys, Operation, get_default_graph, outermost_graph, using
from eddyflow._src.operators import VariableBase
from eddyflow._src.raw import ops
from eddyflow._src.scopes import device, init_scope, name_scope, op_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.sparse import IndexedSlices
from eddyflow._src.tensor import EagerTensor, Tensor, convert_to_tensor
from eddyflow._src.variable_creation import VariableAggregation, VariableSynchronization, home_graph, is_trainable

#: The eager variables that are alive, in the order of their making.
live_variables: weakref.WeakValueDictionary[int, ResourceVariable] = weakref.WeakValueDictionary()
_live_names: weakref.WeakValueDictionary[str, ResourceVariable] = weakref.WeakValueDictionary()
_name_suffixes: dict[str, int] = {}
_serials = itertools.count()


class _ChoosesKind(type):
    """Calling `Variable` or `VariableV1` itself makes a variable of the right kind."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is VariableV1:
            return variable_creation.create(_create_v1, _arguments_v1(*args, **kwargs))
        if cls is Variable:
            return variable_creation.create(ResourceVariable, _arguments_v2(*args, **kwargs))
        return type.__call__(cls, *args, **kwargs)


def _row_update(ref_op: _core.Op, resource_op: _core.Op) -> Callable[..., Any]:
    def scatter(self: Variable, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Any:
        return self._update(ref_op, resource_op, *_slices_of(sparse_delta), name=name)

    return scatter


def _slice_update(ref_op: _core.Op, resource_op: _core.Op) -> Callable[..., Any]:
    def scatter(self: Variable, indices: Any, updates: Any, name: str | None = None) -> Any:
        return self._update(ref_op, resource_op, indices, updates, name=name)

    return scatter


def _slices_of(sparse_delta: Any) -> tuple[Any, Any]:
    if not isinstance(sparse_delta, IndexedSlices):
        raise TypeError(f"`sparse_delta` must be a tf.IndexedSlices(values, indices), but is {sparse_delta!r}.")
    return sparse_delta.indices, sparse_delta.values


def update(ref: Any, ref_op: _core.Op, resource_op: _core.Op, *inputs: Any, **attrs: Any) -> Any:
    """Updates a variable, or the variable behind the result of an earlier update."""
    if isinstance(ref, Variable):
        return ref._update(ref_op, resource_op, *inputs, **attrs)
    if not (isinstance(ref, Tensor) and ref.dtype is not ref.dtype.base_dtype):
        raise AttributeError(f"{type(ref).__name__!r} object has no attribute 'assign': only a variable can change.")
    return ref_op(ref, *inputs, **attrs)


def batch_scatter_update(
    ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None
) -> Any:
    """All the axes of `indices` but the last are a batch, which the variable shares."""
    with op_scope(name, "batch_scatter_update", ref, indices, updates) as name:
        indices = convert_to_tensor(indices, name="indices")
        if not indices.shape.rank:
            raise ValueError(f"`indices` must have a known rank of 1 or more, but has shape {indices.shape}.")
        coordinates, batch_dims = ops.ExpandDims(indices, -1), indices.shape.rank - 1
        return update(
            ref,
            ops.ScatterNdUpdate,
            ops.ResourceScatterNdUpdate,
            coordinates,
            updates,
            batch_dims=batch_dims,
            name=name,
        )


class Variable(VariableBase, metaclass=_ChoosesKind):
    """A tensor whose value can be changed."""

    name: str
    trainable: bool
    graph: Graph | None = None
    initializer: Operation | None = None
    #: The tensor that stands for the variable itself: what is assigned to, and what gradients are taken for.
    _handle: Tensor

    class SaveSliceInfo(NamedTuple):
        """Where a variable lies in a larger one that it is a part of."""

        full_name: str
        full_shape: list[int]
        var_offset: list[int]
        var_shape: list[int]

        @property
        def spec(self) -> str:
            """How a checkpoint names the part: the full shape, then a start and a length for each axis."""
            extents = ":".join(f"{start},{size}" for start, size in zip(self.var_offset, self.var_shape, strict=True))
            return " ".join([*map(str, self.full_shape), extents])

    _save_slice_info: SaveSliceInfo | None = None

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        shape: Any = None,
        *,
        collections: Any = None,
    ) -> None:
        reject("Variable", variable_def=variable_def)
        if initial_value is None:
            raise ValueError("`initial_value` must be specified.")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"`constraint` must be callable, but is {constraint!r}.")
        if collections is not None and not isinstance(collections, (list, tuple, set)):
            raise ValueError(f"`collections` must be a list, tuple or set of keys, but is {collections!r}.")
        self.synchronization = VariableSynchronization(synchronization)
        self.aggregation = VariableAggregation(aggregation)
        self.trainable = is_trainable(trainable, self.synchronization)
        self.constraint = constraint
        initial_value = get_default_graph()._admit_variable(initial_value)

        with init_scope(), name_scope(name, "Variable", [initial_value]) as scope:
            if callable(initial_value):
                with name_scope("Initializer"):
                    initial_value = initial_value()
            value = _core.lift_to_root(convert_to_tensor(initial_value, dtype, name="initial_value"))
            self._dtype = value.dtype.base_dtype
            self.graph = outermost_graph()
            keeps_shape = validate_shape or self.graph is None
            self._shape = TensorShape(shape if shape is not None else value.shape if keeps_shape else None)
            self._shape.assert_is_compatible_with(value.shape)
            if self.graph is None:
                is_named = behavior.plain_shapes and name is not None and scope == name + "/"
                self._create_eagerly(scope.removesuffix("/"), value, is_named)
            elif shape is None and validate_shape and not value.shape.is_fully_defined():
                raise ValueError(
                    f"initial_value must have a shape specified, but has {value.shape}. "
                    "Pass validate_shape=False to let it vary."
                )
            else:
                self.name = scope.removesuffix("/") + ":0"
                self.initial_value = value
                self.initializer = self._create_in_graph(scope, value, caching_device)
                self.initializer._node.is_initializer = True
        if (home := home_graph() if home_graph().building_function else self.graph) is not None:
            self._join_collections(home, collections)

    def _join_collections(self, graph: Graph, collections: Any) -> None:
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        graph.add_to_collections([*keys, GraphKeys.TRAINABLE_VARIABLES] if self.trainable else keys, self)

    def _set_save_slice_info(self, save_slice_info: SaveSliceInfo) -> None:
        self._save_slice_info = save_slice_info

    def _initialize_with(self, value: Tensor) -> None:
        """Gives a graph's variable another initializer."""
        self.initial_value, self.initializer = value, self.assign(value, read_value=False)
        assert self.initializer is not None
        self.initializer._node.is_initializer = True

    def _on_device(self, caching_device: Any) -> AbstractContextManager[Any]:
        if caching_device is None:
            return nullcontext()
        return device(caching_device(self.op) if callable(caching_device) else caching_device)

    def _create_eagerly(self, name: str, value: Tensor, is_named: bool) -> None:
        raise RuntimeError("A ref variable needs a graph. Pass use_resource=True.")

    def _create_in_graph(self, scope: str, value: Tensor, caching_device: Any) -> Operation:
        raise NotImplementedError

    def _update(
        self, ref_op: _core.Op, resource_op: _core.Op, *inputs: Any, read_value: bool = True, **attrs: Any
    ) -> Any:
        raise NotImplementedError

    def _in_own_graph(self) -> AbstractContextManager[Any]:
        current = _core.current_graph()
        return (
            nullcontext()
            if self.graph in (None, current) or (current and current.building_function)
            else using(self.graph)
        )

    def _operand(self, value: Any) -> Any:
        return convert_to_tensor(value, self._dtype) if self.graph is None else value

    @property
    def dtype(self) -> dtypes.DType:
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        return self._shape

    @property
    def op(self) -> Operation:
        return self._handle.graph._operation(self._handle._node)

    @property
    def _shared_name(self) -> str:
        return self.name.removesuffix(":0")

    @property
    def device(self) -> str:
        return EagerTensor.device if self.graph is None else self.op.device

    def read_value(self) -> Tensor:
        """The value at this point, which later writes do not change."""
        return ops.Identity(self.value(), name="read")

    def initialized_value(self) -> Tensor:
        """The value, or in a session that has not initialized the variable, the value that it would start with."""
        if self.graph is None:
            return self.read_value()
        with self._in_own_graph(), init_scope():
            value: Tensor = cond(self.is_initialized(), self.read_value, lambda: self.initial_value)
            return value

    def is_initialized(self, name: str | None = None) -> Tensor:
        return ops.IsVariableInitialized(self._handle, name=name)

    def set_shape(self, shape: Any) -> None:
        self._shape = self._shape.merge_with(shape)
        _core.narrow_variable(self._handle, TensorShape(shape)._sizes)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return ops.GatherV2(self, indices, 0, name=name)

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return ops.GatherNd(self, indices, name=name)

    experimental_ref = VariableBase.ref

    def eval(self, session: Any = None) -> Any:
        return self._as_graph_element().eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        if self.initializer is None:
            self.assign(value)
        else:
            self.initializer.run({self.initial_value: value}, session)

    def assign(
        self, value: Any, use_locking: bool | None = None, name: str | None = None, read_value: bool = True
    ) -> Any:
        value = self._operand(value)
        if self.graph is None and value._dims != self._shape._sizes and not self._shape.is_compatible_with(value.shape):
            raise ValueError(
                f"Cannot assign to the variable '{self.name}'. Shapes {self._shape}, its own, and {value.shape} are "
                "incompatible. To let its shape vary, make it with shape=tf.TensorShape(None)."
            )
        return self._update(ops.Assign, ops.AssignVariableOp, value, name=name, read_value=read_value)

    def assign_add(
        self, delta: Any, use_locking: bool | None = None, name: str | None = None, read_value: bool = True
    ) -> Any:
        return self._update(
            ops.AssignAdd, ops.AssignAddVariableOp, self._operand(delta), name=name, read_value=read_value
        )

    def assign_sub(
        self, delta: Any, use_locking: bool | None = None, name: str | None = None, read_value: bool = True
    ) -> Any:
        return self._update(
            ops.AssignSub, ops.AssignSubVariableOp, self._operand(delta), name=name, read_value=read_value
        )

    scatter_update = _row_update(ops.ScatterUpdate, ops.ResourceScatterUpdate)
    scatter_add = _row_update(ops.ScatterAdd, ops.ResourceScatterAdd)
    scatter_sub = _row_update(ops.ScatterSub, ops.ResourceScatterSub)
    scatter_mul = _row_update(ops.ScatterMul, ops.ResourceScatterMul)
    scatter_div = _row_update(ops.ScatterDiv, ops.ResourceScatterDiv)
    scatter_min = _row_update(ops.ScatterMin, ops.ResourceScatterMin)
    scatter_max = _row_update(ops.ScatterMax, ops.ResourceScatterMax)
    scatter_nd_update = _slice_update(ops.ScatterNdUpdate, ops.ResourceScatterNdUpdate)
    scatter_nd_add = _slice_update(ops.ScatterNdAdd, ops.ResourceScatterNdAdd)
    scatter_nd_sub = _slice_update(ops.ScatterNdSub, ops.ResourceScatterNdSub)
    scatter_nd_min = _slice_update(ops.ScatterNdMin, ops.ResourceScatterNdMin)
    scatter_nd_max = _slice_update(ops.ScatterNdMax, ops.ResourceScatterNdMax)

    def batch_scatter_update(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Any:
        return batch_scatter_update(self, *_slices_of(sparse_delta), name=name)

    def count_up_to(self, limit: int, name: str | None = None) -> Tensor:
        """Adds 1, and gives the value from before. At the limit it raises OutOfRangeError."""
        return (ops.CountUpTo if isinstance(self, RefVariable) else ops.ResourceCountUpTo)(
            self._handle, limit=limit, name=name
        )

    def __iter__(self) -> Iterator[Tensor]:
        if not behavior.plain_shapes:
            raise TypeError("'Variable' object is not iterable in TensorFlow 1. Use tf.unstack.")
        return super().__iter__()

    def __getitem__(self, index: Any) -> Tensor:
        """The slice, with a method `assign` that writes to that part of the variable."""
        part = super().__getitem__(index)

        def assign(value: Any, name: str | None = None) -> Any:
            with self._in_own_graph():
                inputs, masks = indexing.parse(index)
                return self._update(
                    ops.StridedSliceAssign,
                    ops.ResourceStridedSliceAssign,
                    *inputs,
                    self._operand(value),
                    name=name,
                    **masks,
                )

        vars(part)["assign"] = assign
        return part

    def _as_graph_element(self) -> Any:
        return self._handle

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


class VariableV1(Variable):
    """`compat.v1.Variable`, which in a TensorFlow 1 graph makes a ref variable."""


class RefVariable(VariableV1):
    """A variable that each op reads when it runs."""

    def _create_in_graph(self, scope: str, value: Tensor, caching_device: Any) -> Operation:
        self._handle = ops.VariableV2(dtype=self._dtype, shape=self._shape, name=scope)
        vars(self._handle)["variable"] = weakref.ref(self)
        initializer = ops.Assign(self._handle, value)
        with self._on_device(caching_device):
            self._snapshot = ops.RefIdentity(self._handle, name="read")
        return initializer.graph._operation(initializer._node)

    def _update(
        self, ref_op: _core.Op, resource_op: _core.Op, *inputs: Any, read_value: bool = True, **attrs: Any
    ) -> Any:
        with self.op.graph.device(self.device):
            return (ref_op if read_value else ref_op.effect)(self._handle, *inputs, **attrs)

    @property
    def dtype(self) -> dtypes.DType:
        return self._handle.dtype

    def _ref(self) -> Tensor:
        return self._handle

    def value(self) -> Tensor:
        if self._handle._dims is None and self._snapshot._dims is not None:
            # An assignment without validation has given the variable another rank.
            with self._in_own_graph(), init_scope():
                self._snapshot = ops.RefIdentity(self._handle, name="read")
        return self._snapshot

    def set_shape(self, shape: Any) -> None:
        super().set_shape(shape)
        self._handle.set_shape(shape)
        self._snapshot.set_shape(shape)


class ResourceVariable(VariableV1):
    """A variable whose reads are ops of their own."""

    #: With a caching device, the one read that stands for the variable in its graph.
    _cached: Tensor | None = None

    def _create_eagerly(self, name: str, value: Tensor, is_named: bool) -> None:
        if is_named:
            base, suffix = name, _name_suffixes.get(name, 0) if name in _live_names else 0
            while name in _live_names:
                suffix += 1
                name = f"{base}_{suffix}"
            _name_suffixes[base] = suffix
            _live_names[name] = self
        self.name = name + ":0"
        self._handle = _core.make_variable(name, value, self._shape._sizes, self.trainable)
        vars(self._handle)["variable"] = weakref.ref(self)
        live_variables[next(_serials)] = self

    def _create_in_graph(self, scope: str, value: Tensor, caching_device: Any) -> Operation:
        self._handle = ops.VarHandleOp(dtype=self._dtype, shape=self._shape, trainable=self.trainable, name=scope)
        vars(self._handle)["variable"] = weakref.ref(self)
        initializer = ops.AssignVariableOp.effect(self._handle, value, name="Assign")
        self._graph_element = ops.ReadVariableOp(self._handle, name="Read/ReadVariableOp")
        if caching_device is not None:
            with self._on_device(caching_device):
                self._cached = ops.Identity(self._graph_element, name="Read/Identity")
        assert initializer is not None
        return initializer

    def _update(
        self, ref_op: _core.Op, resource_op: _core.Op, *inputs: Any, read_value: bool = True, **attrs: Any
    ) -> Any:
        write = resource_op.effect(self._handle, *inputs, **attrs)
        if not read_value:
            return write
        return _UpdatedVariable(self, write)

    @property
    def handle(self) -> Tensor:
        return self._handle

    def read_value(self) -> Tensor:
        return ops.ReadVariableOp(self._handle)

    def value(self) -> Tensor:
        return ops.ReadVariableOp(self._handle) if self._cached is None else self._cached

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        if self._cached is not None or self._dtype is dtypes.string:
            return super().sparse_read(indices, name)
        return ops.ResourceGather(self._handle, indices, name=name or "Gather")

    def _as_graph_element(self) -> Any:
        return self._handle if self.graph is None else self._graph_element

    def _eager_value(self) -> EagerTensor:
        value = self.value()
        if not isinstance(value, EagerTensor):
            raise NotImplementedError("numpy() is only available when eager execution is enabled.")
        return value

    def numpy(self) -> Any:
        return self._eager_value().numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.value())

    def __int__(self) -> int:
        return int(self._eager_value())

    def __float__(self) -> float:
        return float(self._eager_value())

    def _refuse_in_place(self, other: Any) -> NoReturn:
        raise RuntimeError(
            "`variable += value` and its like would rebind the name to a tensor, and are not supported. Use "
            "`variable.assign_add(value)` or `variable.assign(...)` to change the variable."
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _refuse_in_place

    def __copy__(self) -> ResourceVariable:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {
            key: getattr(self, key)
            for key in ("trainable", "constraint", "synchronization", "aggregation", "dtype", "shape")
        }
        return functools.partial(ResourceVariable, name=self._shared_name, **kept), (self.numpy(),)

    def __repr__(self) -> str:
        if _core.current_graph() is not None or self.graph is not None:
            return super().__repr__()
        return f"{super().__repr__().removesuffix('>')}, numpy={self._eager_value()._text(repr)}>"


class _UpdatedVariable(ResourceVariable):
    """What an update gives: the variable, with every use in a session's graph waiting for that update."""

    def __init__(self, variable: ResourceVariable, write: Operation | None) -> None:
        vars(self).update(vars(variable))
        self.name, self._cached = "UnreadVariable", None
        self._write = write
        self._waits = write is not None and not write.graph._ordered
        self._element = self.value() if self._waits else write

    def _after_write(self) -> AbstractContextManager[Any]:
        return self.op.graph.control_dependencies([self._write]) if self._waits else nullcontext()

    def _update(
        self, ref_op: _core.Op, resource_op: _core.Op, *inputs: Any, read_value: bool = True, **attrs: Any
    ) -> Any:
        with self._after_write():
            return super()._update(ref_op, resource_op, *inputs, read_value=read_value, **attrs)

    @property
    def op(self) -> Operation:
        return self._write or super().op

    def value(self) -> Tensor:
        with self._after_write():
            return super().read_value()

    read_value = value

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        with self._after_write():
            return super().sparse_read(indices, name)

    def _as_graph_element(self) -> Any:
        return self._handle if self._element is None else self._element


def variable_around(handle: Tensor, name: str, trainable: bool, snapshot: Any = None) -> Variable:
    """The variable whose handle or ref exists already. In a graph, `snapshot` is its value."""
    is_ref = handle.dtype is not dtypes.resource
    variable: Variable = object.__new__(RefVariable if is_ref else ResourceVariable)
    graph = getattr(handle, "graph", None)
    if graph is not None and not isinstance(snapshot, Tensor):
        snapshot = (ops.RefIdentity if is_ref else ops.ReadVariableOp)(handle)
    vars(variable).update(
        {"_snapshot" if is_ref else "_graph_element": snapshot},
        name=name,
        trainable=trainable,
        graph=graph,
        constraint=None,
        synchronization=VariableSynchronization.AUTO,
        aggregation=VariableAggregation.NONE,
        _handle=handle,
        _dtype=dtypes.as_dtype(handle._value_dtype_code),
        _shape=TensorShape(handle._element_dims),
    )
    vars(handle)["variable"] = weakref.ref(variable)
    return variable


def _arguments_v1(
    initial_value: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    validate_shape: bool = True,
    caching_device: Any = None,
    name: str | None = None,
    variable_def: Any = None,
    dtype: Any = None,
    expected_shape: Any = None,
    import_scope: str | None = None,
    constraint: Any = None,
    use_resource: bool | None = None,
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
    shape: Any = None,
) -> dict[str, Any]:
    """The signature of `compat.v1.Variable`."""
    return locals()


def _arguments_v2(*args: Any, **kwargs: Any) -> dict[str, Any]:
    bound = _SIGNATURE_V2.bind(None, *args, **kwargs)
    bound.apply_defaults()
    return {name: value for name, value in bound.arguments.items() if name not in ("self", "collections")}


def _create_v1(use_resource: bool | None = None, expected_shape: Any = None, **arguments: Any) -> Variable:
    is_resource = outermost_graph() is None or (behavior.resource_variables if use_resource is None else use_resource)
    return (ResourceVariable if is_resource else RefVariable)(**arguments)


_SIGNATURE_V2 = inspect.signature(Variable.__init__)
