"""TensorFlow 1's sharing of variables by name."""

from __future__ import annotations

import copy
import enum
import functools
import itertools
from collections import Counter
from contextlib import ExitStack
from typing import Any

from eddyflow._src import dtypes, initializers
from eddyflow._src.errors import reject
from eddyflow._src.graph import GraphKeys, assigned, get_default_graph, outermost_graph
from eddyflow._src.scopes import init_scope, name_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.variables import Variable, make_variable_v1


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE


class VariableScope:
    """A prefix for variables' names, and the defaults of `get_variable` under it."""

    def __init__(self, reuse: Any = False, name: str = "") -> None:
        self.reuse = reuse
        self.name = name
        self.original_name_scope = ""
        self.dtype: Any = dtypes.float32
        self.initializer: Any = None
        self.regularizer: Any = None
        self.use_resource: bool | None = None
        self.constraint: Any = None

    def reuse_variables(self) -> None:
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def global_variables(self) -> list[Variable]:
        return get_default_graph().get_collection(GraphKeys.GLOBAL_VARIABLES, self.name + "/")

    def trainable_variables(self) -> list[Variable]:
        return get_default_graph().get_collection(GraphKeys.TRAINABLE_VARIABLES, self.name + "/")

    def _inner_name(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


class _Store:
    """The shared variables of one graph, and the scopes opened in it."""

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self.scope = VariableScope()
        self.opened: Counter[str] = Counter()


def _store() -> _Store:
    with init_scope():
        state = get_default_graph()._state
    store: _Store = state.get(_Store) or state.setdefault(_Store, _Store())
    return store


def get_variable_scope() -> VariableScope:
    return _store().scope


class variable_scope:
    """Opens a scope inside the current one by its name, or re-enters a VariableScope."""

    def __init__(
        self,
        name_or_scope: Any,
        default_name: str | None = None,
        values: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        reuse: Any = None,
        dtype: Any = None,
        use_resource: bool | None = None,
        constraint: Any = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        reject("variable_scope", partitioner=partitioner, custom_getter=custom_getter)
        if name_or_scope is None and default_name is None:
            raise TypeError("If default_name is None then name_or_scope is required")
        if name_or_scope is None and reuse:
            raise ValueError("reuse=True cannot be used without a name_or_scope")
        self._target, self._default_name, self._values, self._reuse = name_or_scope, default_name, values, reuse
        self._opens_name_scope = auxiliary_name_scope
        given = {
            "initializer": initializer,
            "regularizer": regularizer,
            "dtype": dtype,
            "use_resource": use_resource,
            "constraint": constraint,
        }
        self._defaults = {key: value for key, value in given.items() if value is not None}
        self._open: list[ExitStack] = []

    def _unused_name(self, store: _Store) -> str:
        names = (
            store.scope._inner_name(f"{self._default_name}_{n}" if n else f"{self._default_name}")
            for n in itertools.count()
        )
        return next(name for name in names if not store.opened[name])

    def __enter__(self) -> VariableScope:
        target = self._target
        re_enters = isinstance(target, VariableScope)
        with ExitStack() as stack:
            label = target.name.rpartition("/")[2] if re_enters else self._default_name if target is None else target
            ops_scope = (
                stack.enter_context(name_scope(label, values=self._values)) if label and self._opens_name_scope else ""
            )
            store = _store()
            scope: VariableScope = copy.copy(target if re_enters else store.scope)
            if re_enters:
                stack.enter_context(assigned(store, "opened", store.opened.copy()))
            else:
                scope.name = self._unused_name(store) if target is None else store.scope._inner_name(target)
                scope.original_name_scope = ops_scope
                stack.callback(self._close_inner_scopes, store, scope.name)
            scope.reuse = self._reuse or scope.reuse
            vars(scope).update(self._defaults)
            store.opened[scope.name] += 1
            stack.enter_context(assigned(store, "scope", scope))
            self._open.append(stack.pop_all())
        return scope

    @staticmethod
    def _close_inner_scopes(store: _Store, name: str) -> None:
        """So that default names start again when the scope is opened again."""
        for inner in [inner for inner in store.opened if inner.startswith(name + "/")]:
            del store.opened[inner]

    def __exit__(self, *exception: object) -> None:
        self._open.pop().close()


def _check_shared(found: Variable, name: str, shape: TensorShape, dtype: Any) -> Variable:
    if not shape.is_compatible_with(found.shape):
        raise ValueError(f"Trying to share variable {name}, but specified shape {shape} and found shape {found.shape}.")
    if dtype is not None and dtypes.as_dtype(dtype).base_dtype is not found.dtype.base_dtype:
        raise ValueError(
            f"Trying to share variable {name}, "
            f"but specified dtype {dtypes.as_dtype(dtype).name} and found dtype {found.dtype.name}."
        )
    return found


def _initial_value(name: str, initializer: Any, shape: TensorShape, dtype: dtypes.DType) -> Any:
    if initializer is None:
        initializer = initializers.GlorotUniform() if dtype.is_floating else initializers.Zeros()
    if isinstance(initializer, type):
        initializer = initializer()
    if shape.is_fully_defined():
        return functools.partial(initializer, shape.as_list(), dtype=dtype)
    if isinstance(initializer, initializers.Initializer):
        raise ValueError(f"Shape of a new variable ({name}) must be fully defined, but instead was {shape}.")
    return initializer


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: Any = None,
    aggregation: Any = None,
) -> Variable:
    """Makes the variable of this name in the current scope, or under `reuse`, finds it."""
    reject("get_variable", partitioner=partitioner, custom_getter=custom_getter)
    store = _store()
    scope = store.scope
    name = scope._inner_name(name)
    shape = TensorShape(shape)
    initializer = scope.initializer if initializer is None else initializer
    from_value = initializer is not None and not callable(initializer)
    if from_value and shape:
        raise ValueError("If initializer is a constant, do not specify shape.")

    is_shared = outermost_graph() is not None
    if name in store.variables and is_shared:
        if not scope.reuse:
            raise ValueError(
                f"Variable {name} already exists, disallowed. "
                "Did you mean to set reuse=True or reuse=tf.AUTO_REUSE in VarScope?"
            )
        return _check_shared(store.variables[name], name, shape, dtype)
    if scope.reuse is True and is_shared:
        raise ValueError(
            f"Variable {name} does not exist, or was not created with tf.get_variable(). "
            "Did you mean to set reuse=tf.AUTO_REUSE in VarScope?"
        )

    if not from_value:
        dtype = dtypes.as_dtype(dtype or scope.dtype).base_dtype
        initializer = _initial_value(name, initializer, shape, dtype)
    with name_scope(None):
        variable = make_variable_v1(
            initializer,
            trainable,
            collections=collections,
            validate_shape=validate_shape,
            name=name,
            dtype=dtype,
            constraint=constraint or scope.constraint,
            use_resource=scope.use_resource if use_resource is None else use_resource,
        )
    if is_shared:
        store.variables[name] = variable
    if regularizer := regularizer or scope.regularizer:
        with init_scope(), name_scope(name + "/Regularizer/"):
            if (loss := regularizer(variable)) is not None:
                get_default_graph().add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable
