"""`tf.function`: chooses or makes the trace for a call."""

from __future__ import annotations

import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from eddyflow._src import nest
from eddyflow._src.graph import outermost_graph
from eddyflow._src.operators import Reference
from eddyflow._src.tensor import Tensor, TensorSpec, convert_to_tensor
from eddyflow._src.tracing import ConcreteFunction

_run_eagerly = False


def run_functions_eagerly(run_eagerly: bool) -> None:
    global _run_eagerly
    _run_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    return _run_eagerly


def _key(value: Any, tensors: list[Tensor]) -> object:
    """What a trace depends on: tensors by dtype and shape, Python values by equality, and the rest by identity."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = convert_to_tensor(value)
    if isinstance(value, Tensor):
        tensors.append(value)
        return Tensor, value._dtype_code % 100, value._dims
    if isinstance(value, TensorSpec):
        return Tensor, value.dtype.base_code, value.shape._sizes
    if isinstance(value, Mapping):
        return type(value), *((name, _key(value[name], tensors)) for name in sorted(value))
    if isinstance(value, (list, tuple)):
        return type(value), *(_key(item, tensors) for item in value)
    if isinstance(value, float):
        return float, value.hex()
    try:
        hash(value)
    except TypeError:
        return Reference(value)
    return type(value), value


def _as_spec(leaf: Any) -> Any:
    if isinstance(leaf, (np.ndarray, np.generic)):
        leaf = convert_to_tensor(leaf)
    return TensorSpec.from_tensor(leaf) if isinstance(leaf, Tensor) else leaf


class Function:
    """A Python function that is traced into a graph for each kind of arguments, and run from that."""

    def __init__(self, python_function: Callable[..., Any], input_signature: Sequence[Any] | None = None) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self.python_function = python_function
        self.input_signature = None if input_signature is None else tuple(input_signature)
        self._signature = inspect.signature(python_function)
        parameters = self._signature.parameters.values()
        self._plain_count = len(parameters) if all(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters) else -1
        self._traces: dict[Hashable, ConcreteFunction] = {}
        self._methods: dict[int, Function] = {}
        self._lock = threading.RLock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """Each instance has traces of its own, which go when it does."""
        if instance is None:
            return self
        if id(instance) not in self._methods:
            reference, function = weakref.ref(instance), self.python_function

            def method(*args: Any, **kwargs: Any) -> Any:
                return function(reference(), *args, **kwargs)

            vars(method)["__signature__"] = inspect.signature(function.__get__(instance))
            self._methods[id(instance)] = Function(
                functools.update_wrapper(method, function, updated=()), self.input_signature
            )
            weakref.finalize(instance, self._methods.pop, id(instance), None)
        return _BoundMethod(self._methods[id(instance)], instance)

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        arguments = self._signature.bind(*args, **kwargs)
        arguments.apply_defaults()
        return arguments

    def _trace(
        self, key: Hashable, arguments: inspect.BoundArguments, tensors: list[Tensor] | None
    ) -> ConcreteFunction:
        with self._lock:
            if key not in self._traces:
                specs = inspect.BoundArguments(
                    self._signature,
                    {name: nest.map_structure(_as_spec, value) for name, value in arguments.arguments.items()},
                )
                trace = ConcreteFunction(self.python_function, specs, tensors, may_make_variables=not self._traces)
                if trace.graph.made_variables:
                    # A second trace shows that the variables are made only once.
                    trace = ConcreteFunction(self.python_function, specs, tensors, may_make_variables=False)
                self._traces[key] = trace
            return self._traces[key]

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        arguments = self._bind(args, kwargs) if self.input_signature is None else self._bind(self.input_signature, {})
        tensors: list[Tensor] = []
        values = list(arguments.arguments.values())
        key = (outermost_graph(), *(_key(value, tensors) for value in values))
        return self._trace(
            key, arguments, None if any(isinstance(leaf, TensorSpec) for leaf in nest.flatten(values)) else tensors
        )

    def experimental_get_tracing_count(self) -> int:
        return len(self._traces)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _run_eagerly:
            return self.python_function(*args, **kwargs)
        if self.input_signature is not None:
            return self.get_concrete_function()(*args, **kwargs)
        values = args if len(args) == self._plain_count and not kwargs else self._bind(args, kwargs).arguments.values()
        tensors: list[Tensor] = []
        key = (outermost_graph(), *[_key(value, tensors) for value in values])
        return (self._traces.get(key) or self._trace(key, self._bind(args, kwargs), tensors))._run(tensors)


class _BoundMethod:
    """Keeps the instance alive for as long as its method is held, which the traces do not."""

    def __init__(self, function: Function, instance: Any) -> None:
        self._function = function
        self.__self__ = instance

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_compile: bool | None = None,
    experimental_relax_shapes: bool | None = None,
) -> Any:
    """Turns a Python function into a graph. Hot code is compiled, whatever `jit_compile` says."""
    if func is None:
        return functools.partial(Function, input_signature=input_signature)
    return Function(func, input_signature)
