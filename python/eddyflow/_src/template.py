"""`make_template`: a function that makes its variables in its first call, and reuses them in every other."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from eddyflow._src.graph import GraphKeys, executing_eagerly
from eddyflow._src.variable_creation import home_graph
from eddyflow._src.variable_scope import VariableScope, variable_scope
from eddyflow._src.variable_store import VariableStore, chosen_store
from eddyflow._src.variables import Variable


class Template:
    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        create_scope_now: bool = False,
        unique_name: str | None = None,
        custom_getter: Any = None,
    ) -> None:
        if name is None:
            raise ValueError("A template's name cannot be None.")
        if unique_name is not None and executing_eagerly():
            raise ValueError("`unique_name_` shares variables through a graph, and cannot be used in eager mode.")
        self.name, self.func = name, func
        self._new_scope = functools.partial(variable_scope, unique_name, name, custom_getter=custom_getter)
        # In eager mode the outermost template owns the variables, so one made anew in each call finds its own.
        self._store = chosen_store() or VariableStore() if executing_eagerly() else None
        self._variables_created = False
        self.variable_scope: VariableScope | None = None
        if create_scope_now:
            with self._new_scope(auxiliary_name_scope=False) as self.variable_scope:
                pass

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        known = self.variable_scope
        scope = self._new_scope() if known is None else variable_scope(known, reuse=self._variables_created)
        with scope as entered, nullcontext() if self._store is None else self._store.as_default():
            self.variable_scope = known or entered
            before = len(self._all_trainable())
            result = self.func(*args, **kwargs)
            if self._variables_created and len(self._all_trainable()) > before:
                raise ValueError(
                    f"Trainable variable created when calling the template '{self.name}' after the first time: "
                    f"{self._all_trainable()[-1].name}. Make each one with tf.get_variable, in the first call."
                )
        self._variables_created = True
        return result

    def _all_trainable(self) -> list[Variable]:
        if self._store is None:
            return home_graph().get_collection_ref(GraphKeys.TRAINABLE_VARIABLES)
        return [each for each in self._store.by_name.values() if getattr(each, "trainable", False)]

    @property
    def variable_scope_name(self) -> str | None:
        if self.variable_scope is None:
            return None
        name = self.variable_scope.name
        return name if not name or name.endswith("/") else name + "/"

    def _own(self, key: str) -> list[Variable]:
        if not self._variables_created:
            return []
        if self._store is None:
            return home_graph().get_collection(key, self.variable_scope_name)
        prefix = self.variable_scope_name or ""
        own = [
            each for name, each in self._store.by_name.items() if name.startswith(prefix) and isinstance(each, Variable)
        ]
        if key == GraphKeys.TRAINABLE_VARIABLES:
            return [each for each in own if each.trainable]
        return own if key == GraphKeys.GLOBAL_VARIABLES else []

    @property
    def global_variables(self) -> list[Variable]:
        return self._own(GraphKeys.GLOBAL_VARIABLES)

    @property
    def local_variables(self) -> list[Variable]:
        return self._own(GraphKeys.LOCAL_VARIABLES)

    @property
    def trainable_variables(self) -> list[Variable]:
        return self._own(GraphKeys.TRAINABLE_VARIABLES)

    @property
    def non_trainable_variables(self) -> list[Variable]:
        return [variable for variable in self.global_variables if not variable.trainable]

    @property
    def variables(self) -> list[Variable]:
        return self.global_variables + self.local_variables

    weights, trainable_weights, non_trainable_weights = variables, trainable_variables, non_trainable_variables


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """`kwargs` are passed to `func_` in every call."""
    func = functools.partial(func_, **kwargs) if kwargs else func_
    return Template(name_, func, create_scope_now_, unique_name_, custom_getter_)
