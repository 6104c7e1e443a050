"""Objects whose attributes a checkpoint follows, and how one that is set later still gets its saved value."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


class Awaited:
    """What to do with the children of an object that a restored checkpoint has and the object lacks so far."""

    def __init__(self) -> None:
        #: By the child's name: takes the child, and gives what the object should hold in its place.
        self.children: dict[str, Callable[[Any], Any]] = {}
        #: Of an optimizer: each takes a variable, a slot's name and the slot.
        self.slots: list[Callable[[Any, str, Any], None]] = []

    def arrive(self, name: Any, child: Any) -> Any:
        return self.children[name](child) if name in self.children else child

    def __reduce__(self) -> tuple[Any, ...]:
        return Awaited, ()


class Trackable:
    """Its children are the variables, other trackables, and containers of them among its attributes."""

    _awaited: Awaited | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value if self._awaited is None else self._awaited.arrive(name, value))

    def _attributes(self) -> dict[str, Any]:
        return vars(self)

    def _saved_functions(self) -> dict[str, Any]:
        """The children that only a SavedModel has, besides its tf.functions."""
        return {}

    def _slot_variables(self) -> Iterable[tuple[Any, str, Any]]:
        """Of an optimizer: a variable, the name of one of its slots, and that slot."""
        return ()


class AwaitingList(list[Any]):
    """Takes the place of a list for which a restored checkpoint has more items."""

    _awaited: Awaited

    def append(self, item: Any) -> None:
        super().append(self._awaited.arrive(str(len(self)), item))

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self.append(item)

    def __iadd__(self, items: Iterable[Any]) -> AwaitingList:  # type: ignore[misc]
        self.extend(items)
        return self

    def __setitem__(self, index: Any, item: Any) -> None:
        super().__setitem__(index, self._awaited.arrive(str(index), item))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class AwaitingDict(dict[Any, Any]):
    """The same for a dict."""

    _awaited: Awaited

    def __setitem__(self, key: Any, item: Any) -> None:
        super().__setitem__(key, self._awaited.arrive(key, item))

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, item in dict(*args, **kwargs).items():
            self[key] = item

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
