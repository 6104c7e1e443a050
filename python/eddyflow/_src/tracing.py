"""Runs a Python function once on placeholders, to get its graph."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from eddyflow import _core
from eddyflow._src import nest
from eddyflow._src.errors import InvalidArgumentError
from eddyflow._src.flows import from_flows, to_flow
from eddyflow._src.graph import Graph, Operation, using
from eddyflow._src.raw import ops
from eddyflow._src.tensor import EagerTensor, SymbolicTensor, Tensor, TensorSpec, constant, convert_to_tensor


class FuncGraph(Graph):
    """The graph of one trace."""

    building_function = True

    def __init__(self, arguments: list[Tensor] | None, may_make_variables: bool) -> None:
        super().__init__(_core.current_graph())
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.made_variables = False
        self._arguments = arguments
        self._may_make_variables = may_make_variables

    def _admit_variable(self, initial_value: Any) -> Any:
        """Checks that a variable may be made now, and gives its initial value in a form that outlives the trace."""
        graph: Graph | None = self
        while isinstance(graph, FuncGraph):
            if not graph._may_make_variables:
                raise ValueError(
                    "tf.function only supports singleton tf.Variables created on the first call. Make sure the "
                    "tf.Variable is only created once, or created outside tf.function."
                )
            graph.made_variables = True
            graph = graph._outer
        if callable(initial_value) or not any(isinstance(leaf, SymbolicTensor) for leaf in nest.flatten(initial_value)):
            return initial_value
        tensor = _core.lift_to_root(convert_to_tensor(initial_value))
        if not tensor.graph.building_function:
            return tensor
        arguments = self._arguments if tensor.graph is self else None
        try:
            value = _core.evaluate_early(tensor.graph, tensor, self.inputs if arguments else [], arguments or [])
        except InvalidArgumentError as error:
            raise ValueError(
                f"A variable's initial value could not be computed while its function was traced. {error}"
            ) from None
        return lambda: constant(value)


class ConcreteFunction:
    """One trace of a function. `arguments` is its structure of arguments, with a TensorSpec for each tensor."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: inspect.BoundArguments,
        values: list[Tensor] | None,
        may_make_variables: bool,
    ) -> None:
        concrete = values if values is not None and all(isinstance(value, EagerTensor) for value in values) else None
        self.graph = graph = FuncGraph(concrete, may_make_variables)
        self._signature = arguments.signature
        self._specs = dict(arguments.arguments)

        def placeholder(name: str, leaf: Any) -> Any:
            if not isinstance(leaf, TensorSpec):
                return leaf
            label = leaf.name or (name if name.isascii() else "input")
            graph.inputs.append(ops.Placeholder(dtype=leaf.dtype, shape=leaf.shape, name=label))
            return graph.inputs[-1]

        with using(graph):
            symbolic = {
                name: nest.map_structure(functools.partial(placeholder, name), value)
                for name, value in self._specs.items()
            }
            call = inspect.BoundArguments(self._signature, symbolic)
            result = nest.map_structure(
                lambda leaf: None if isinstance(leaf, Operation) else leaf, function(*call.args, **call.kwargs)
            )
            graph.outputs = [
                ops.Identity(self._result(leaf)) for leaf in nest.flatten(result, True) if leaf is not None
            ]
        graph._arguments = None
        self.structured_outputs = from_flows(result, graph.outputs)
        self._returns_one_tensor = isinstance(self.structured_outputs, Tensor)
        self._trace = _core.Trace(graph, graph.inputs, graph.outputs)

    @staticmethod
    def _result(leaf: Any) -> Tensor:
        try:
            return to_flow(leaf)
        except TypeError:
            raise TypeError(
                f"A tf.function must return tensors, or values that convert to them, and not a {type(leaf).__name__}."
            ) from None

    @property
    def inputs(self) -> list[Tensor]:
        return self.graph.inputs

    @property
    def outputs(self) -> list[Tensor]:
        return self.graph.outputs

    def _run(self, values: list[Tensor]) -> Any:
        results = self._trace(values)
        if self._returns_one_tensor:
            return results[0]
        graph = _core.current_graph()
        if not results and graph is not None and not graph.building_function:
            # A session needs something to run, and the call's op was the last to be finished.
            return graph._operation(graph._nodes()[-1])
        return from_flows(self.structured_outputs, results)

    def _tensors_of(self, given: dict[str, Any]) -> list[Tensor]:
        """The tensors of a call by name. Arguments that were Python values in the trace may be left out."""
        values = []
        for name, specs in self._specs.items():
            leaves = nest.flatten(specs)
            if name not in given:
                if any(isinstance(leaf, TensorSpec) for leaf in leaves):
                    raise TypeError(f"The argument `{name}` is missing.")
                continue
            for spec, value in zip(leaves, nest.flatten_up_to(specs, given[name]), strict=True):
                if isinstance(spec, TensorSpec):
                    values.append(convert_to_tensor(value, dtype_hint=spec.dtype))
                    if not spec.is_compatible_with(values[-1]):
                        raise TypeError(
                            f"The argument `{name}` must fit {spec!r}, "
                            f"but has shape {values[-1].shape} and dtype {values[-1].dtype.name}."
                        )
                elif value is not spec and not (type(value) is type(spec) and (value == spec) is True):
                    raise TypeError(f"The argument `{name}` was traced as {spec!r}, and cannot be {value!r}.")
        return values

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._run(self._tensors_of(self._signature.bind_partial(*args, **kwargs).arguments))
