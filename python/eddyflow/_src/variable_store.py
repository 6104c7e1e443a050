"""Where `get_variable` keeps the variables that are shared by name."""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from eddyflow._src.graph import assigned, executing_eagerly
from eddyflow._src.scopes import name_scope
from eddyflow._src.variable_creation import home_graph
from eddyflow._src.variables import ResourceVariable, Variable

_State = TypeVar("_State")


def graph_state(kind: type[_State]) -> _State:
    """The home graph's one object of this class."""
    state = home_graph()._state
    found: _State = state[kind] if kind in state else state.setdefault(kind, kind())
    return found


class VariableStore:
    """Variables by name. A partitioned one is here both whole and as its parts."""

    def __init__(self) -> None:
        self.by_name: dict[str, Any] = {}

    def as_default(self) -> AbstractContextManager[Any]:
        """Inside this block `get_variable` uses this store, in eager mode too."""
        return assigned(_chosen, "store", self)

    def variables(self) -> list[Variable]:
        return [variable for _, variable in sorted(self.by_name.items()) if isinstance(variable, Variable)]

    def trainable_variables(self) -> list[Variable]:
        return [variable for variable in self.variables() if variable.trainable]

    def non_trainable_variables(self) -> list[Variable]:
        return [variable for variable in self.variables() if not variable.trainable]

    def add(self, name: str, variable: Any, collections: Any = None) -> None:
        self.by_name[name] = variable


class EagerVariableStore(VariableStore):
    """A store whose eager variables also join the collections, as those of a graph do."""

    def add(self, name: str, variable: Any, collections: Any = None) -> None:
        super().add(name, variable)
        if isinstance(variable, Variable) and variable.graph is None:
            variable._join_collections(home_graph(), collections)

    def copy(self) -> EagerVariableStore:
        """A store of new variables with the same names and values."""
        store = EagerVariableStore()
        with name_scope(None):
            for name, variable in self.by_name.items():
                if isinstance(variable, Variable):
                    store.by_name[name] = ResourceVariable(variable.read_value(), variable.trainable, name=name)
        return store


class _Chosen(threading.local):
    store: VariableStore | None = None


_chosen = _Chosen()


def chosen_store() -> VariableStore | None:
    return _chosen.store


def current_store() -> VariableStore | None:
    """None if variables are not shared, as is the default in eager mode."""
    return _chosen.store or (None if executing_eagerly() else graph_state(VariableStore))
