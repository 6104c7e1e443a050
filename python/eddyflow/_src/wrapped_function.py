"""`compat.v1.wrap_function`: traces TensorFlow 1 code once, with collections and shared variables of its own."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from eddyflow import _core
from eddyflow._src import nest
from eddyflow._src.flows import from_flows, to_flows
from eddyflow._src.graph import Graph, get_default_graph
from eddyflow._src.tensor import Tensor, TensorSpec
from eddyflow._src.tracing import ConcreteFunction
from eddyflow._src.variable_creation import variable_creator_scope
from eddyflow._src.variables import Variable


def _prune(graph: Graph, feeds: Any, fetches: Any, name: str | None = None) -> ConcreteFunction:
    """The part of a graph from some of its tensors to a nest of others, as a function."""
    inputs, outputs = (
        nest.flatten(nest.map_structure(graph.as_graph_element, feeds)),
        nest.map_structure(graph.as_graph_element, fetches),
    )
    if not all(isinstance(each, Tensor) for each in nest.flatten(outputs)):
        raise NotImplementedError("prune: an op among the `fetches` is not implemented")
    part = _core.Trace(graph, inputs, nest.flatten(outputs))

    def pruned(*args: Tensor) -> Any:
        return nest.pack_sequence_as(outputs, part(args))

    specs = inspect.signature(pruned).bind(*(TensorSpec.from_tensor(each, each.op.name) for each in inputs))
    return ConcreteFunction(pruned, name or "pruned", specs, None, may_make_variables=False)


def wrap_function(fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None) -> ConcreteFunction:
    """The result takes a tensor for each TensorSpec in `signature`, and has the variables that `fn` made."""
    variables: list[Variable] = []

    def note(create: Callable[..., Variable], **arguments: Any) -> Variable:
        variables.append(create(**arguments))
        return variables[-1]

    def traced(*specs: Any) -> Any:
        graph = get_default_graph()
        graph._keeps_variables = True
        # As in a session, only what the results need runs.
        graph._ordered = False
        tensors = iter(specs)
        with variable_creator_scope(note):
            result = fn(
                *nest.map_structure(lambda leaf: next(tensors) if isinstance(leaf, TensorSpec) else leaf, signature)
            )
        return from_flows(result, to_flows(result))

    specs = [leaf for leaf in nest.flatten(signature) if isinstance(leaf, TensorSpec)]
    concrete = ConcreteFunction(
        traced, name or "wrapped_function", inspect.signature(traced).bind(*specs), None, may_make_variables=True
    )
    vars(concrete).update(variables=variables, prune=functools.partial(_prune, concrete._graph))
    return concrete
