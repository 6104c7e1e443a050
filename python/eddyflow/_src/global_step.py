"""The variable that counts a graph's training steps."""

from typing import Any

from eddyflow._src import dtypes, initializers
from eddyflow._src.graph import Graph, GraphKeys, executing_eagerly, get_default_graph
from eddyflow._src.scopes import name_scope
from eddyflow._src.variable_scope import get_variable


def get_global_step(graph: Graph | None = None) -> Any:
    """The one in its collection, or else the variable that has its name."""
    graph = graph or get_default_graph()
    if found := graph.get_collection(GraphKeys.GLOBAL_STEP):
        return found[0]
    named = (each for each in graph.get_collection(GraphKeys.GLOBAL_VARIABLES) if each.name == "global_step:0")
    return next(named, None)


def create_global_step(graph: Graph | None = None) -> Any:
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists.')
    with name_scope(None) if executing_eagerly() else graph.as_default():
        step = get_variable("global_step", [], dtypes.int64, initializers.Zeros(), trainable=False)
    graph.add_to_collection(GraphKeys.GLOBAL_STEP, step)
    return step


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step(sess: Any, global_step_tensor: Any) -> int:
    return int(global_step_tensor if executing_eagerly() else sess.run(global_step_tensor))
