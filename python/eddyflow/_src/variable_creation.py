"""The options of a new variable, the graph that it belongs to, and the hooks that see it being made."""

import enum
import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from eddyflow._src.graph import Graph, get_default_graph, using


class _Option(enum.Enum):
    @classmethod
    def _missing_(cls, value: object) -> Any:
        return cls(0) if value is None else None


class VariableSynchronization(_Option):
    """When replicas would agree on a value. There is one replica, so it only sets the default of `trainable`."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(_Option):
    """How the updates of replicas would be combined."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3
    ONLY_FIRST_TOWER = 3


def is_trainable(trainable: bool | None, synchronization: Any) -> bool:
    return synchronization is not VariableSynchronization.ON_READ if trainable is None else bool(trainable)


def home_graph() -> Graph:
    """The graph whose collections and shared variables are in use. A function uses those around it."""
    graph: Graph | None = get_default_graph()
    while graph is not None and graph.building_function and not graph._keeps_variables:
        graph = graph._outer
    if graph is not None:
        return graph
    with using(None):
        return get_default_graph()


class _Creators(threading.local):
    #: The innermost is last.
    stack: tuple[Callable[..., Any], ...] = ()


_creators = _Creators()


@contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """Each variable is made by `variable_creator(next_creator, **arguments)`."""
    outer = _creators.stack
    own = _creators.stack = (*outer, variable_creator)
    try:
        yield
    finally:
        is_innermost = _creators.stack is own
        if is_innermost:
            _creators.stack = outer
    if not is_innermost:
        raise RuntimeError("A variable_creator_scope was left before a scope inside it.")


def create(default_creator: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    creator = default_creator
    for hook in _creators.stack:
        creator = functools.partial(hook, creator)
    return creator(**arguments)
