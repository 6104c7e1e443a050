"""`tf.Module`: an object that knows its variables."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from eddyflow._src import nest, scopes
from eddyflow._src.tracking import Trackable
from eddyflow._src.variables import Variable


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


def _leaves(value: Any) -> list[Any]:
    try:
        return nest.flatten(value)
    except TypeError:
        # A mapping whose keys cannot be sorted keeps its own order.
        return [leaf for item in (value.values() if hasattr(value, "values") else value) for leaf in _leaves(item)]


class Module(Trackable):
    def __init__(self, name: str | None = None) -> None:
        if name is not None and not name.isidentifier():
            raise ValueError(f"{name!r} is not a valid module name. It must be a Python identifier.")
        self._name = name or _snake_case(type(self).__name__)
        with scopes.name_scope(self._name) as scope:
            self._scope_name = scope

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> scopes.name_scope:
        return scopes.name_scope(self._scope_name)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped

    def _members(self, seen: set[int]) -> Iterator[Any]:
        """This module's own variables and modules by attribute name, then those of each of its modules."""
        modules = []
        for _, value in sorted(vars(self).items()):
            for leaf in _leaves(value):
                if isinstance(leaf, (Variable, Module)) and id(leaf) not in seen:
                    seen.add(id(leaf))
                    yield leaf
                    if isinstance(leaf, Module):
                        modules.append(leaf)
        for module in modules:
            yield from module._members(seen)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(member for member in self._members({id(self)}) if isinstance(member, Variable))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if not variable.trainable)

    @property
    def submodules(self) -> tuple[Module, ...]:
        return tuple(member for member in self._members({id(self)}) if isinstance(member, Module))
