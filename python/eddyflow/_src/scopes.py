"""Blocks that change how the ops inside them are named, ordered and placed."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from eddyflow import _core
from eddyflow._src import nest
from eddyflow._src.graph import Graph, assigned, outermost_graph, using


class _Eager(threading.local):
    #: Eager ops have no names, but variables do.
    name_scope = ""


_eager = _Eager()


def current_name_scope() -> str:
    graph = _core.current_graph()
    return _eager.name_scope if graph is None else graph._name_scope


def graph_of(values: Any) -> Graph | None:
    """The graph that an op on these values goes to, or None if it runs at once."""
    current = _core.current_graph()
    if current is None or not current.building_function:
        for value in nest.flatten(values):
            graph = getattr(value, "graph", None)
            if isinstance(graph, Graph) and not graph.building_function:
                return graph
    return current


class name_scope:
    """Puts `name` in front of the names of the ops inside. With `values`, it also enters their graph."""

    def __init__(self, name: str | None, default_name: str | None = None, values: Any = None) -> None:
        self.name = default_name if name is None else name
        self._values = values
        self._open: list[ExitStack] = []

    def __enter__(self) -> str:
        graph = graph_of(self._values)
        with ExitStack() as stack:
            if graph is not None:
                stack.enter_context(using(graph))
                scope = stack.enter_context(graph.name_scope(self.name))
            else:
                scope = self.name or ""
                if scope and not scope.endswith("/"):
                    scope = f"{_eager.name_scope}{scope}/"
                stack.enter_context(assigned(_eager, "name_scope", scope))
            self._open.append(stack.pop_all())
        return scope

    def __exit__(self, *exception: object) -> None:
        self._open.pop().close()


def op_scope(name: str | None, default_name: str, *values: Any) -> AbstractContextManager[str | None]:
    """The scope of an op that is made of several. It costs nothing in eager mode."""
    return nullcontext() if graph_of(values) is None else name_scope(name, default_name, values)


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[Any]:
    graph = _core.current_graph()
    return nullcontext() if graph is None else graph.control_dependencies(control_inputs)


def device(device_name: str | None) -> AbstractContextManager[Any]:
    graph = _core.current_graph()
    return nullcontext() if graph is None else graph.device(device_name)


@contextmanager
def init_scope() -> Iterator[None]:
    """Leaves every function being traced, every loop and branch, and all control dependencies."""
    scope = current_name_scope()
    graph = outermost_graph()
    at_root = nullcontext() if graph is None else assigned(graph, "_region", graph._root)
    with using(graph), name_scope(scope), control_dependencies(None), at_root:
        yield
