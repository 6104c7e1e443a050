"""Gradients that the user defines, and recomputation."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from eddyflow import _core
from eddyflow._src import nest
from eddyflow._src.flows import from_flows, to_flows
from eddyflow._src.gradients import variables_behind
from eddyflow._src.graph import Graph, assigned, executing_eagerly
from eddyflow._src.raw import ops
from eddyflow._src.sparse import IndexedSlices
from eddyflow._src.tensor import Tensor, convert_to_tensor
from eddyflow._src.variables import RefVariable, Variable

#: By name. None says that there is no gradient.
_registered: dict[str, Callable[..., Any] | None] = {}


def _for_core(gradient: Any, like: Any) -> Any:
    if isinstance(gradient, IndexedSlices):
        return convert_to_tensor(gradient.values), convert_to_tensor(gradient.indices)
    return None if gradient is None else convert_to_tensor(gradient, dtype_hint=like.dtype)


def _held_by_graph(rule: Callable[..., Any]) -> Callable[..., Any]:
    """The rule's closure often leads back to its graph. Python can collect that cycle only if it sees all of it."""
    graph = _core.current_graph()
    if graph is None:
        return rule
    graph._keep(rule)
    return functools.partial(lambda proxy, *args: proxy(*args), weakref.proxy(rule))


def _takes_variables(grad_fn: Callable[..., Any]) -> bool:
    parameters = inspect.signature(grad_fn).parameters
    return "variables" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _watching_variables(forward: Callable[[], Any]) -> tuple[Any, list[Variable]]:
    tape = _core.Tape(True, True)
    tape.start()
    try:
        result = forward()
    finally:
        tape.stop()
    return result, [variable for variable in variables_behind(tape.watched()) if variable.trainable]


def _call_with_gradient(f: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    given = {id(leaf) for leaf in nest.flatten([args, kwargs])}
    if not executing_eagerly():
        args = from_flows(args, to_flows(args))
    arguments = to_flows(args)
    (result, grad_fn), variables = _watching_variables(lambda: f(*args, **kwargs))
    variables = [variable for variable in variables if id(variable) not in given]
    if variables and not _takes_variables(grad_fn):
        # TensorFlow 1 does not see a ref variable here, and gives it no gradient.
        variables = [variable for variable in variables if not isinstance(variable, RefVariable)]
        if variables:
            raise TypeError(
                f"@tf.custom_gradient: the function uses the variables {[variable.name for variable in variables]}, so "
                "grad_fn must accept the keyword argument 'variables', and return their gradients too."
            )
    outputs = to_flows(result)

    def rule(node: Any, inputs: list[Tensor], upstream: list[Tensor | None]) -> list[Any]:
        found, of_variables = grad_fn(*upstream, variables=variables) if variables else (grad_fn(*upstream), [])
        found = nest.flatten(found)
        if len(found) != len(arguments) or len(of_variables) != len(variables):
            raise ValueError(
                f"@tf.custom_gradient: grad_fn must return {len(arguments)} gradients for the arguments and "
                f"{len(variables)} for the variables, but returned {len(found)} and {len(of_variables)}."
            )
        return [None] * len(outputs) + list(map(_for_core, [*found, *of_variables], [*arguments, *variables]))

    inputs = arguments + [variable._handle for variable in variables]
    return from_flows(result, _core.with_gradient(outputs, inputs, _held_by_graph(rule)))


class _WithGradient:
    """As a method, its instance is no argument that has a gradient."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _WithGradient(self._function.__get__(instance, owner))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _call_with_gradient(self._function, args, kwargs)


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that returns `(result, grad_fn)`. `grad_fn` stands in for the gradient of its ops."""
    return custom_gradient if f is None else _WithGradient(f)


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with the gradient of the identity."""

    def grad_fn(*upstream: Any, variables: Any = None) -> Any:
        return upstream if variables is None else (upstream, [None] * len(variables))

    passing: Callable[..., Any] = custom_gradient(lambda *args, **kwargs: (f(*args, **kwargs), grad_fn))
    return passing


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, whose gradient computes its intermediate values again rather than keep them. No effect is repeated."""

    @functools.wraps(f)
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        results = []

        def forward() -> list[Tensor]:
            results.append(f(*args, **kwargs))
            return to_flows(results[0])

        flows = _core.recomputing(forward)
        return from_flows(results[0], flows)

    return recomputed


class RegisterGradient:
    """Decorates `function(op, *upstream)`, to be used under this name by `Graph.gradient_override_map`."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError(f"op_type must be a string, but is {op_type!r}.")
        self._name = op_type

    def __call__(self, f: Any) -> Any:
        if self._name in _registered or hasattr(ops, self._name):
            raise KeyError(
                f"Registering two gradients with name '{self._name}'. Choose another, and use gradient_override_map."
            )
        _registered[self._name] = f
        return f


def no_gradient(op_type: str) -> None:
    RegisterGradient(op_type)(None)


def _registered_rule(name: str, node: Any, inputs: list[Tensor], upstream: Any) -> Any:
    if name not in _registered:
        if hasattr(ops, name):
            return name
        raise LookupError(f"No gradient defined for operation '{node.name}': nothing is registered as '{name}'.")
    if (function := _registered[name]) is None:
        return [None] * len(inputs)
    found = function(node.outputs[0].op, *upstream)
    found = list(found) if isinstance(found, (list, tuple)) else [found]
    if len(found) != len(inputs):
        raise ValueError(f"The gradient '{name}' gave {len(found)} values for the {len(inputs)} inputs of {node.name}.")
    return list(map(_for_core, found, inputs))


@contextmanager
def overriding(graph: Graph, op_type_map: Mapping[str, str]) -> Iterator[None]:
    if not isinstance(op_type_map, Mapping) or not all(
        isinstance(name, str) for pair in op_type_map.items() for name in pair
    ):
        raise TypeError(f"op_type_map must be a dictionary mapping strings to strings, but is {op_type_map!r}.")

    def apply() -> None:
        rules = {op: functools.partial(_registered_rule, name) for op, name in graph._gradient_names.items()}
        _core.override_gradients(graph, rules)

    try:
        with assigned(graph, "_gradient_names", graph._gradient_names | dict(op_type_map)):
            apply()
            yield
    finally:
        apply()
