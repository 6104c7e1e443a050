"""`tf.function`: chooses or makes the trace for a call."""

from __future__ import annotations

import copy
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import MethodType
from typing import Any

from eddyflow import _core
from eddyflow._src import nest
from eddyflow._src.autograph.api import call_converted
from eddyflow._src.graph import outermost_graph
from eddyflow._src.tensor import TensorSpec
from eddyflow._src.trace_keys import Call, Dims, common_shape, covers, spec_of
from eddyflow._src.tracing import MAX_REMEMBERED_SHAPES, ConcreteFunction

_MAX_KNOWN_TYPES = 256
_run_eagerly = False


def run_functions_eagerly(run_eagerly: bool) -> None:
    global _run_eagerly
    _run_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    return _run_eagerly


class _Traces:
    """The traces of one skeleton, by their shapes."""

    def __init__(self) -> None:
        self.made: dict[tuple[Dims, ...], ConcreteFunction] = {}
        #: The trace that has been chosen for each call's shapes.
        self.chosen: dict[tuple[Dims, ...], ConcreteFunction] = {}
        #: Weak references to the skeleton's objects, which drop these traces.
        self.watchers: list[weakref.ref[Any]] = []

    def choose(self, shapes: tuple[Dims, ...]) -> ConcreteFunction | None:
        """The most specific trace that these shapes fit."""
        best = None
        for candidate in self.made:
            if covers(candidate, shapes) and (best is None or covers(best, candidate)):
                best = candidate
        if best is None:
            return None
        if len(self.chosen) >= MAX_REMEMBERED_SHAPES + len(self.made):
            self.chosen = dict(self.made)
        self.chosen[shapes] = self.made[best]
        return self.made[best]

    def add(self, shapes: tuple[Dims, ...], trace: ConcreteFunction) -> None:
        self.made[shapes] = trace
        self.chosen = dict(self.made)


def _forget(function: weakref.ref[Function], skeleton: Hashable, _: object) -> None:
    if (alive := function()) is not None:
        alive._traces.pop(skeleton, None)


class Function:
    """A Python function that is traced into a graph for each kind of arguments, and run from that."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Sequence[Any] | None = None,
        autograph: bool = True,
        reduce_retracing: bool = False,
        autograph_options: Any = None,
    ) -> None:
        if not callable(python_function):
            raise TypeError(f"tf.function needs something to call, but got {python_function!r}.")
        functools.update_wrapper(self, python_function, updated=())
        self.name = getattr(python_function, "__name__", "function")
        self.input_signature = None if input_signature is None else _checked_signature(input_signature)
        self._python_function = python_function
        self._autograph, self._autograph_options = autograph, autograph_options
        self._reduce_retracing = reduce_retracing
        #: Of a method, its object.
        self._instance: weakref.ref[Any] | None = None
        self._reset()

    def _reset(self) -> None:
        self._signature = inspect.signature(self.python_function)
        parameters = self._signature.parameters.values()
        is_plain = all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
        #: If no parameter is special, the names of them all, and the defaults of those that have one.
        self._names = tuple(self._signature.parameters) if is_plain else None
        self._defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        self._traces: dict[Hashable, _Traces] = {}
        #: The traces of eager calls whose arguments are all tensors.
        self._by_types: dict[bytes | None, ConcreteFunction] = {}
        #: The trace for `input_signature` in eager mode.
        self._only_trace: ConcreteFunction | None = None
        self._trace_count = 0
        self._methods: dict[int, Function] = {}
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts without traces."""
        return {
            key: value
            for key, value in vars(self).items()
            if key not in ("_traces", "_by_types", "_only_trace", "_methods", "_lock")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset()

    @property
    def python_function(self) -> Callable[..., Any]:
        if self._instance is None:
            return self._python_function
        return MethodType(self._python_function, self._instance())

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """Each instance has traces of its own, which go when it does."""
        if instance is None:
            return self
        methods, key = self._methods, id(instance)
        if (method := methods.get(key)) is None:
            method = copy.copy(self)
            method._instance = weakref.ref(instance, lambda _: methods.pop(key, None))
            method._reset()
            method = methods.setdefault(key, method)
        return _BoundMethod(method, instance)

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        try:
            arguments = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"The arguments do not fit {self.name}{self._signature}: {error}") from None
        arguments.apply_defaults()
        return arguments

    def _values(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterable[Any]:
        """The value of each parameter. Binding is slow, and plain calls do without it."""
        names = self._names
        if names is not None and len(args) == len(names) and not kwargs:
            return args
        if names is not None and len(args) < len(names):
            rest, given = names[len(args) :], self._defaults | kwargs
            if all(name in given for name in rest) and all(name in rest for name in kwargs):
                return [*args, *[given[name] for name in rest]]
        return self._bind(args, kwargs).arguments.values()

    def _find(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[ConcreteFunction, Call]:
        graph = _core.current_graph() and outermost_graph()
        call = Call([graph, *self._values(args, kwargs)])
        traces = self._traces.get(call.skeleton)
        shapes = tuple(call.shapes)
        if traces is not None and (trace := traces.chosen.get(shapes)) is not None and not trace._graph._borrowed:
            return trace, call
        with self._lock:
            traces = self._traces.get(call.skeleton) or _Traces()
            if (trace := traces.choose(shapes)) is None or not trace._graph._is_usable():
                if self._reduce_retracing:
                    for other in traces.made:
                        shapes = tuple(map(common_shape, shapes, other))
                trace = self._trace(self._bind(args, kwargs), call, shapes)
                traces.add(shapes, trace)
                self._by_types.clear()
                forget = functools.partial(_forget, weakref.ref(self), call.skeleton)
                traces.watchers = [weakref.ref(each, forget) for each in call.objects]
                self._traces[call.skeleton] = traces
            return trace, call

    def _call_python(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._autograph:
            return self.python_function(*args, **kwargs)
        return call_converted(self.python_function, self._autograph_options, args, kwargs)

    def _trace(self, arguments: inspect.BoundArguments, call: Call, shapes: Sequence[Dims]) -> ConcreteFunction:
        remaining = iter(shapes)

        def with_shape(spec: Any) -> Any:
            return TensorSpec(next(remaining), spec.dtype, spec.name) if isinstance(spec, TensorSpec) else spec

        def describe(leaf: Any) -> Any:
            return nest.map_structure(with_shape, spec_of(leaf), expand_composites=True)

        described = {name: nest.map_structure(describe, value) for name, value in arguments.arguments.items()}
        specs = inspect.BoundArguments(self._signature, described)
        has_values = not any(map(_is_spec, nest.flatten(list(arguments.arguments.values()))))
        tensors = call.tensors if has_values else None
        trace = ConcreteFunction(self._call_python, self.name, specs, tensors, may_make_variables=not self._trace_count)
        if trace._graph.made_variables:
            # A second trace shows that the variables are made only once.
            trace = ConcreteFunction(self._call_python, self.name, specs, tensors, may_make_variables=False)
        self._trace_count += 1
        return trace

    def _trace_for_signature(self) -> ConcreteFunction:
        assert self.input_signature is not None
        is_eager = _core.current_graph() is None
        if is_eager and self._only_trace is not None:
            return self._only_trace
        trace = self._find(self.input_signature, {})[0]
        if is_eager:
            self._only_trace = trace
        return trace

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        if self.input_signature is None:
            return self._find(args, kwargs)[0]
        for spec, given in zip(nest.flatten(self.input_signature), nest.flatten(args), strict=False):
            if isinstance(spec_of(given), TensorSpec) and not spec.is_compatible_with(spec_of(given)):
                raise TypeError(f"The function's input_signature has {spec!r}, which {spec_of(given)!r} does not fit.")
        return self._trace_for_signature()

    def experimental_get_tracing_count(self) -> int:
        return self._trace_count

    def _made_traces(self) -> list[ConcreteFunction]:
        return [trace for each in list(self._traces.values()) for trace in each.made.values()]

    def _all_traces(self) -> list[ConcreteFunction]:
        """Those that a SavedModel holds."""
        return self._made_traces() if self.input_signature is None else [self._trace_for_signature()]

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        return ("\n\n" if verbose else "\n").join(
            each.pretty_printed_signature(verbose) for each in self._made_traces()
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _run_eagerly:
            return self.python_function(*args, **kwargs)
        if self.input_signature is not None:
            if len(args) < len(self.input_signature) and self._names is not None:
                args, kwargs = tuple(self._values(args, kwargs)), {}
            return self._trace_for_signature()(*args, **kwargs)
        types = None if kwargs or _core.current_graph() else _core.types_of(args)
        if (trace := self._by_types.get(types)) is not None:
            return trace._run(args)
        trace, call = self._find(args, kwargs)
        is_plain = types is not None and self._names is not None and len(self._names) == len(args)
        if is_plain and not call.objects and not trace._graph._borrowed and len(self._by_types) < _MAX_KNOWN_TYPES:
            self._by_types[types] = trace
        return trace._run(call.tensors)


def _is_spec(leaf: Any) -> bool:
    return isinstance(leaf, TensorSpec) or hasattr(type(leaf), "value_type")


def _checked_signature(signature: Any) -> tuple[Any, ...]:
    if not isinstance(signature, (list, tuple)) or not all(map(_is_spec, nest.flatten(signature))):
        raise TypeError(f"`input_signature` must be a list or tuple of (nested) TensorSpecs, but is {signature!r}.")
    return tuple(signature)


class _BoundMethod:
    """Keeps the instance alive for as long as its method is held, which the traces do not."""

    def __init__(self, function: Function, instance: Any) -> None:
        self._function = function
        self.__self__ = instance

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    @property
    def __signature__(self) -> inspect.Signature:
        return self._function._signature

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BoundMethod) and other._function is self._function

    def __hash__(self) -> int:
        return id(self._function)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_function"), name)


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: Any = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
) -> Any:
    """Turns a Python function into a graph. Hot code is compiled, whatever `jit_compile` says."""
    make = functools.partial(
        Function,
        input_signature=input_signature,
        autograph=autograph,
        reduce_retracing=bool(reduce_retracing or experimental_relax_shapes),
        autograph_options=experimental_autograph_options,
    )
    return make if func is None else make(func)
