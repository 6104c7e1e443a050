"""Variables: TensorFlow 1's ref variables, and resource variables in graphs and in eager mode."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

import numpy as np

from eddyflow import _core
from eddyflow._src import behavior, dtypes, indexing
from eddyflow._src.errors import reject
from eddyflow._src.graph import Graph, GraphKeys, Operation, get_default_graph, outermost_graph, using
from eddyflow._src.operators import VariableBase
from eddyflow._src.raw import ops
from eddyflow._src.scopes import init_scope, name_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import EagerTensor, Tensor, convert_to_tensor

#: The eager variables that are alive, in the order of their making.
live_variables: weakref.WeakValueDictionary[int, ResourceVariable] = weakref.WeakValueDictionary()
_live_names: weakref.WeakValueDictionary[str, ResourceVariable] = weakref.WeakValueDictionary()
_name_suffixes: dict[str, int] = {}
_serials = itertools.count()


class _ChoosesKind(type):
    """Calling `Variable` or `VariableV1` itself makes a variable of the right kind."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is VariableV1:
            return make_variable_v1(*args, **kwargs)
        return type.__call__(ResourceVariable if cls is Variable else cls, *args, **kwargs)


class Variable(VariableBase, metaclass=_ChoosesKind):
    """A tensor whose value can be changed."""

    name: str
    trainable: bool
    graph: Graph | None = None
    initializer: Operation | None = None
    #: The tensor that stands for the variable itself: what is assigned to, and what gradients are taken for.
    _handle: Tensor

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
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
        *,
        collections: Any = None,
    ) -> None:
        reject("Variable", variable_def=variable_def)
        if initial_value is None:
            raise ValueError("`initial_value` must be specified.")
        self.trainable = trainable is None or bool(trainable)
        self.constraint = constraint
        initial_value = get_default_graph()._admit_variable(initial_value)

        with init_scope(), name_scope(name, "Variable", [initial_value]) as scope:
            if callable(initial_value):
                with name_scope("Initializer"):
                    initial_value = initial_value()
            value = _core.lift_to_root(convert_to_tensor(initial_value, dtype, name="initial_value"))
            self._dtype = value.dtype.base_dtype
            self._shape = TensorShape(shape if shape is not None else value.shape if validate_shape else None)
            self._shape.assert_is_compatible_with(value.shape)
            self.graph = outermost_graph()
            if self.graph is None:
                self._create_eagerly(scope.removesuffix("/"), value, is_named=name is not None and scope == name + "/")
                return
            if shape is None and validate_shape and not value.shape.is_fully_defined():
                raise ValueError(
                    f"initial_value must have a shape specified, but has {value.shape}. "
                    "Pass validate_shape=False to let it vary."
                )
            self.name = scope.removesuffix("/") + ":0"
            self.initial_value = value
            self.initializer = self._create_in_graph(scope, value)
            self.initializer._node.is_initializer = True
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        self.graph.add_to_collections([*keys, GraphKeys.TRAINABLE_VARIABLES] if self.trainable else keys, self)

    def _create_eagerly(self, name: str, value: Tensor, is_named: bool) -> None:
        raise RuntimeError("A ref variable needs a graph. Pass use_resource=True.")

    def _create_in_graph(self, scope: str, value: Tensor) -> Operation:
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
    def device(self) -> str:
        return EagerTensor.device if self.graph is None else self.op.device

    def read_value(self) -> Tensor:
        """The value at this point, which later writes do not change."""
        return ops.Identity(self.value(), name="read")

    def initialized_value(self) -> Tensor:
        """A run that includes the initializer reads the variable after it, so this is the plain value."""
        return self.value()

    def eval(self, session: Any = None) -> Any:
        return self._as_graph_element().eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        if self.initializer is None:
            raise RuntimeError("Variable.load is not supported in eager mode. Use assign.")
        self.initializer.run({self.initial_value: value}, session)

    def assign(
        self, value: Any, use_locking: bool | None = None, name: str | None = None, read_value: bool = True
    ) -> Any:
        value = self._operand(value)
        if self.graph is None and value._dims != self._shape._sizes and not self._shape.is_compatible_with(value.shape):
            raise ValueError(
                f"Cannot assign a value of shape {value.shape} to the variable '{self.name}' of shape {self._shape}."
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

    def _create_in_graph(self, scope: str, value: Tensor) -> Operation:
        self._handle = ops.VariableV2(dtype=self._dtype, shape=self._shape, name=scope)
        initializer = ops.Assign(self._handle, value)
        self._snapshot = ops.RefIdentity(self._handle, name="read")
        return initializer.graph._operation(initializer._node)

    def _update(
        self, ref_op: _core.Op, resource_op: _core.Op, *inputs: Any, read_value: bool = True, **attrs: Any
    ) -> Any:
        return (ref_op if read_value else ref_op.effect)(self._handle, *inputs, **attrs)

    @property
    def dtype(self) -> dtypes.DType:
        return self._handle.dtype

    def value(self) -> Tensor:
        return self._snapshot


class ResourceVariable(VariableV1):
    """A variable whose reads are ops of their own."""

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

    def _create_in_graph(self, scope: str, value: Tensor) -> Operation:
        self._handle = ops.VarHandleOp(dtype=self._dtype, shape=self._shape, trainable=self.trainable, name=scope)
        vars(self._handle)["variable"] = weakref.ref(self)
        initializer = ops.AssignVariableOp.effect(self._handle, value, name="Assign")
        self._graph_element = ops.ReadVariableOp(self._handle, name="Read/ReadVariableOp")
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

    def value(self) -> Tensor:
        return ops.ReadVariableOp(self._handle)

    read_value = value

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

    def __reduce__(self) -> tuple[Any, ...]:
        return ResourceVariable, (
            self.numpy(),
            self.trainable,
            True,
            None,
            self.name.removesuffix(":0"),
            None,
            self.dtype,
        )

    def __repr__(self) -> str:
        if _core.current_graph() is not None or self.graph is not None:
            return super().__repr__()
        return f"{super().__repr__().removesuffix('>')}, numpy={self._eager_value()._text(repr)}>"


class _UpdatedVariable(ResourceVariable):
    """What an update gives: the variable, with every use in a session's graph waiting for that update."""

    def __init__(self, variable: ResourceVariable, write: Operation | None) -> None:
        vars(self).update(vars(variable))
        self.name = "UnreadVariable"
        self._write = write
        self._waits = write is not None and not write.graph.building_function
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
            return super().value()

    read_value = value

    def _as_graph_element(self) -> Any:
        return self._handle if self._element is None else self._element


def make_variable_v1(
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
    synchronization: Any = None,
    aggregation: Any = None,
    shape: Any = None,
) -> Variable:
    is_resource = outermost_graph() is None or (behavior.resource_variables if use_resource is None else use_resource)
    kind = ResourceVariable if is_resource else RefVariable
    return kind(
        initial_value,
        trainable,
        validate_shape,
        name=name,
        variable_def=variable_def,
        dtype=dtype,
        constraint=constraint,
        shape=shape,
        collections=collections,
    )
