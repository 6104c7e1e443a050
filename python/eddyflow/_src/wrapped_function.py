"""`compat.v1.wrap_function`: traces TensorFlow 1 code once, with collections and shared variables of its own."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from eddyflow._src import nest
from eddyflow._src.flows import from_flows, to_flows
from eddyflow._src.graph import get_default_graph
from eddyflow._src.tensor import TensorSpec
from eddyflow._src.tracing import ConcreteFunction
from eddyflow._src.variable_creation import variable_creator_scope
from eddyflow._src.variables import Variable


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
    vars(concrete)["variables"] = variables
    return concrete
