"""TensorFlow 1's scopes, which give shared variables their names and their defaults."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from eddyflow._src import dtypes, sharing
from eddyflow._src.graph import GraphKeys, assigned, executing_eagerly
from eddyflow._src.scopes import current_name_scope, graph_of, name_scope
from eddyflow._src.variable_creation import VariableAggregation, VariableSynchronization, home_graph, is_trainable
from eddyflow._src.variable_store import chosen_store, graph_state
from eddyflow._src.variables import Variable


def _setter(attribute: str) -> Callable[[VariableScope, Any], None]:
    return lambda scope, value: setattr(scope, attribute, value)


class VariableScope:
    """A prefix for variables' names, and the defaults of `get_variable` under it."""

    def __init__(
        self,
        reuse: Any,
        name: str = "",
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: bool | None = None,
        constraint: Any = None,
    ) -> None:
        self.reuse = reuse
        self.name = name
        self.initializer = initializer
        self.regularizer = regularizer
        self.caching_device = caching_device
        self.partitioner = partitioner
        self.custom_getter = custom_getter
        self.original_name_scope = name_scope
        self.dtype = dtype
        self.use_resource = use_resource
        self.constraint = constraint

    set_initializer = _setter("initializer")
    set_regularizer = _setter("regularizer")
    set_caching_device = _setter("caching_device")
    set_partitioner = _setter("partitioner")
    set_custom_getter = _setter("custom_getter")
    set_dtype = _setter("dtype")
    set_use_resource = _setter("use_resource")

    def reuse_variables(self) -> None:
        self.reuse = True

    def get_collection(self, name: Any) -> list[Any]:
        return home_graph().get_collection(name, self.name + "/" if self.name else "")

    def global_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def trainable_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def _inner_name(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


class _Scopes(threading.local):
    """Where one thread stands among the scopes of one graph."""

    def __init__(self) -> None:
        self.current = VariableScope(False)
        self.opened: Counter[str] = Counter()

    def unused_name(self, default_name: str) -> str:
        names = (self.current._inner_name(f"{default_name}_{n}" if n else default_name) for n in itertools.count())
        return next(name for name in names if not self.opened[name])

    def close_inner_scopes(self, name: str) -> None:
        """So that default names start again when the scope is opened again."""
        for inner in [inner for inner in self.opened if inner.startswith(name + "/")]:
            del self.opened[inner]


def get_variable_scope() -> VariableScope:
    return graph_state(_Scopes).current


def _nested_getter(inner: Any, outer: Any) -> Any:
    """The getter that `inner` calls is `outer`, and the one that `outer` calls is the real one."""
    if inner is None or outer is None:
        return outer if inner is None else inner
    return lambda getter, *args, **kwargs: inner(functools.partial(outer, getter), *args, **kwargs)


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
        if name_or_scope is None and default_name is None:
            raise TypeError("If default_name is None then name_or_scope is required")
        if not isinstance(name_or_scope, (str, VariableScope, type(None))):
            raise TypeError(f"`name_or_scope` must be a string or a VariableScope, not {name_or_scope!r}")
        if not isinstance(auxiliary_name_scope, bool):
            raise TypeError(f"`auxiliary_name_scope` must be True or False, not {auxiliary_name_scope!r}")
        if name_or_scope is None and reuse:
            raise ValueError("reuse=True cannot be used without a name_or_scope")
        self._target, self._default_name, self._values = name_or_scope, default_name or "", values
        self._opens_name_scope = auxiliary_name_scope
        self._custom_getter = custom_getter
        given = {
            "reuse": reuse or None,
            "initializer": initializer,
            "regularizer": regularizer,
            "caching_device": caching_device,
            "partitioner": partitioner,
            "dtype": dtype,
            "use_resource": use_resource,
        }
        # As in TensorFlow, a constraint alone is not inherited.
        self._settings = {key: value for key, value in given.items() if value is not None} | {"constraint": constraint}
        self._open: list[tuple[_Scopes, VariableScope, ExitStack]] = []

    def __enter__(self) -> VariableScope:
        target: Any = self._target
        re_enters = isinstance(self._target, VariableScope)
        with ExitStack() as stack:
            if self._values is not None and (graph := graph_of(self._values)) is not None:
                stack.enter_context(graph.as_default())
            label = target.name.rpartition("/")[2] if re_enters else self._default_name if target is None else target
            if label and self._opens_name_scope:
                stack.enter_context(name_scope(label))
            scopes = graph_state(_Scopes)
            scope: VariableScope = copy.copy(target if re_enters else scopes.current)
            if not re_enters:
                scope.name = scopes.unused_name(label) if target is None else scopes.current._inner_name(target)
                scope.original_name_scope = current_name_scope()
                stack.callback(scopes.close_inner_scopes, scope.name)
            scopes.opened[scope.name] += 1
            if re_enters:
                stack.enter_context(assigned(scopes, "opened", scopes.opened.copy()))
            vars(scope).update(self._settings, custom_getter=_nested_getter(self._custom_getter, scope.custom_getter))
            stack.enter_context(assigned(scopes, "current", scope))
            self._open.append((scopes, scope, stack.pop_all()))
        return scope

    def __exit__(self, kind: object, *exception: object) -> None:
        scopes, scope, stack = self._open[-1]
        if kind is None and scopes.current is not scope:
            raise RuntimeError("A variable_scope was left before a scope inside it.")
        self._open.pop()
        stack.close()


def variable_op_scope(
    values: Any, name_or_scope: Any, default_name: str | None = None, *args: Any, **kwargs: Any
) -> Any:
    return variable_scope(name_or_scope, default_name, values, *args, **kwargs)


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
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
) -> Any:
    """Makes the variable of this name in the current scope, or under `reuse`, finds it."""
    scope = get_variable_scope()
    inherited = {
        "initializer": initializer,
        "regularizer": regularizer,
        "caching_device": caching_device,
        "partitioner": partitioner,
        "use_resource": use_resource,
        "custom_getter": custom_getter,
        "constraint": constraint,
    }
    arguments = {key: getattr(scope, key) if value is None else value for key, value in inherited.items()}
    getter = arguments.pop("custom_getter")
    if getter is not None and not callable(getter):
        raise ValueError(f"The custom_getter of '{name}' is not callable: {getter!r}")
    # Getters that predate constraints do not take the argument.
    if arguments["constraint"] is None:
        del arguments["constraint"]
    initializer = arguments["initializer"]
    if initializer is not None and not callable(initializer):
        dtype = sharing.dtype_of_value(initializer, dtype)
    arguments.update(
        name=scope._inner_name(name),
        shape=shape,
        dtype=dtypes.as_dtype(scope.dtype if dtype is None else dtype).base_dtype,
        reuse=(sharing.AUTO_REUSE if chosen_store() else False) if executing_eagerly() else scope.reuse,
        trainable=is_trainable(trainable, synchronization),
        collections=collections,
        validate_shape=validate_shape,
        synchronization=synchronization,
        aggregation=aggregation,
    )
    with name_scope(None):
        return sharing.get(**arguments) if getter is None else getter(getter=sharing.get, **arguments)


def get_local_variable(*args: Any, **kwargs: Any) -> Any:
    """The same for a variable that is neither trained nor among the global ones."""
    arguments = inspect.signature(get_variable).bind(*args, **kwargs).arguments
    collections = [*(arguments.get("collections") or ()), GraphKeys.LOCAL_VARIABLES]
    arguments.update(trainable=False, collections=collections)
    return get_variable(**arguments)


vars(get_local_variable)["__signature__"] = inspect.signature(get_variable)


def create_partitioned_variables(
    shape: Any,
    slicing: Any,
    initializer: Any,
    dtype: Any = dtypes.float32,
    trainable: bool = True,
    collections: Any = None,
    name: str | None = None,
    reuse: Any = None,
) -> list[Variable]:
    """The parts of a new variable, with `slicing` giving their number along each axis."""
    with variable_scope(name, "PartitionedVariable", reuse=reuse) as scope, name_scope(None):
        whole = sharing.get(
            scope.name,
            shape,
            dtype,
            initializer,
            reuse=scope.reuse,
            trainable=trainable,
            collections=collections,
            partitioner=lambda **_: slicing,
            use_resource=scope.use_resource,
        )
    return list(whole)
