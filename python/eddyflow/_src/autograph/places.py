"""The variables, attributes, items and lists that a branch or a loop changes.

Those that its own text names are known beforehand. Those that the functions it calls change are found while it is
traced, and count only if they go from one tensor or number to a symbolic tensor: anything else that a called function
does is an effect of tracing, as in TensorFlow.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import CellType
from typing import Any

from eddyflow._src.autograph.forms import UNDEFINED, converts, copied, leaves, symbolic_tensors
from eddyflow._src.autograph.liveness import RESULT, Path, Scope, Site
from eddyflow._src.graph import get_default_graph
from eddyflow._src.tensor import is_tensor

#: The lambda of a converted function whose closure has all its variables.
Names = Callable[[], Any]


class Place:
    #: The variable through which the code reaches it, if it is known.
    root: str | None = None
    #: Whether only a called function changes it.
    is_incidental = False
    #: Its value ahead of the branch or loop.
    before: Any

    def __init__(self, owner: Any, key: Any, label: str) -> None:
        self.owner, self.key, self.label = owner, key, label
        self.identity = (type(self), id(owner), key)

    def get(self) -> Any:
        raise NotImplementedError

    def _put(self, value: Any) -> None:
        raise NotImplementedError

    def holds(self, value: Any) -> bool:
        return self.get() is value

    def set(self, value: Any) -> None:
        if not self.holds(value):
            self._put(value)


class Cell(Place):
    def get(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNDEFINED

    def _put(self, value: Any) -> None:
        if value is UNDEFINED:
            del self.owner.cell_contents
        else:
            self.owner.cell_contents = value


class Attribute(Place):
    def get(self) -> Any:
        return getattr(self.owner, self.key, UNDEFINED)

    def _put(self, value: Any) -> None:
        if value is UNDEFINED:
            delattr(self.owner, self.key)
        else:
            setattr(self.owner, self.key, value)


class Item(Place):
    def get(self) -> Any:
        try:
            return self.owner[self.key]
        except (LookupError, TypeError):
            return UNDEFINED

    def _put(self, value: Any) -> None:
        if value is UNDEFINED:
            del self.owner[self.key]
        else:
            self.owner[self.key] = value


class Contents(Place):
    """All the items of a list."""

    def __init__(self, owner: list[Any], label: str) -> None:
        super().__init__(owner, None, label)
        #: The positions that the code is known to assign.
        self.stored: set[Any] = set()

    def get(self) -> Any:
        return list(self.owner)

    def holds(self, value: Any) -> bool:
        return len(value) == len(self.owner) and all(a is b for a, b in zip(value, self.owner, strict=True))

    def _put(self, value: Any) -> None:
        self.owner[:] = value


def cell(names: Names, name: str) -> CellType:
    return names.__closure__[names.__code__.co_freevars.index(name)]  # type: ignore[index]


def variable(names: Names, name: str) -> Place:
    label = "the return value" if name == RESULT else name
    is_cell = name in names.__code__.co_freevars
    place = Cell(cell(names, name), None, label) if is_cell else Item(names.__globals__, name, label)
    place.root = name
    return place


def member(owner: Any, kind: type[Place], key: Any, label: str) -> Place | None:
    """An attribute or item of `owner`, or None if it cannot be read back."""
    if kind is Attribute:
        return Attribute(owner, key, f"{label}.{key}")
    if isinstance(owner, list):
        place = Contents(owner, label)
        if isinstance(key, int) and owner:
            place.stored.add(key % len(owner))
        return place
    return (
        Item(owner, key, f"{label}[{key!r}]") if isinstance(key, (int, str, tuple)) or isinstance(owner, dict) else None
    )


class _Open(threading.local):
    def __init__(self) -> None:
        #: Those of the branches and loops that are being traced, outermost first.
        self.states: list[State] = []


_open = _Open()


def is_recording() -> bool:
    return bool(_open.states)


def note(place: Place | None) -> None:
    """Tells the innermost branch or loop that a place is about to change."""
    if place is not None and _open.states:
        _open.states[-1].discover(place)


class State:
    """The places of one branch or loop."""

    def __init__(self, site: Site | None = None, names: Names | None = None, flags: Iterable[str] = ()) -> None:
        self.places: dict[Any, Place] = {}
        #: The labels of the containers that the code itself changes, under keys that are not known beforehand.
        self._owners: dict[int, str] = {}
        self._scope = site.scope if site else Scope()
        self._flags = set(flags)
        if site is not None and names is not None:
            self._add_named(site, names)

    def _add(self, place: Place | None, root: str) -> None:
        if place is not None:
            place.root, place.before = root, place.get()
            known = self.places.setdefault(place.identity, place)
            if isinstance(place, Contents) and isinstance(known, Contents):
                known.stored |= place.stored

    def _add_named(self, site: Site, names: Names) -> None:
        usage = site.usage()
        for name in sorted(usage.writes | self._flags):
            place = variable(names, name)
            if name in usage.rebinds or not isinstance(place.get(), list):
                self._add(place, name)

        def key_of(step: tuple[str, Any]) -> Any:
            kind, key = step
            return key if kind != "$" else UNDEFINED if key in usage.writes else variable(names, key).get()

        def follow(path: Path) -> tuple[Any, str]:
            value, label = variable(names, path[0]).get(), path[0]
            for step in path[1:]:
                if value is UNDEFINED or (key := key_of(step)) is UNDEFINED or converts(value):
                    return UNDEFINED, label
                place = (
                    Attribute(value, key, f"{label}.{key}") if step[0] == "." else Item(value, key, f"{label}[{key!r}]")
                )
                value, label = place.get(), place.label
            return value, label

        for path in sorted(usage.stores, key=repr):
            owner, label = follow(path[:-1])
            key = key_of(path[-1])
            if owner is UNDEFINED or owner is None or is_tensor(owner):
                continue
            self._owners[id(owner)] = label
            if path[0] not in usage.rebinds and (key is not UNDEFINED or isinstance(owner, list)):
                self._add(member(owner, Attribute if path[-1][0] == "." else Item, key, label), path[0])
        for path in sorted(usage.changes, key=repr):
            owner, label = follow(path)
            # Appending a Python value to a list from outside is how programs count their traces.
            if isinstance(owner, (list, dict)) and (
                isinstance(owner, dict) or (path[0] in site.scope.own and not path[1:])
            ):
                self._owners[id(owner)] = label
                if isinstance(owner, list) and path[0] not in usage.rebinds:
                    self._add(Contents(owner, label), path[0])

    def discover(self, place: Place) -> None:
        if place.identity in self.places:
            return
        found = copy.copy(place)
        found.root, found.before = None, place.get()
        label = self._owners.get(id(place.owner))
        found.is_incidental = label is None
        if label is not None and not isinstance(place, Cell):
            found.label = label + {Attribute: f".{place.key}", Item: f"[{place.key!r}]"}.get(type(place), "")
        self.places[place.identity] = found

    def is_own(self, place: Place) -> bool:
        """Whether it is a variable of the function, whose liveness is known."""
        return isinstance(place, Cell) and place.root in self._scope.own

    def is_needed(self, place: Place, live: set[str]) -> bool:
        """Whether it is an error if the place cannot be carried, given the variables that are live."""
        if self.is_own(place) or isinstance(place, Contents):
            return place.root in live or place.root in self._flags
        return not place.is_incidental

    def is_wanted(self, place: Place, live: set[str]) -> bool:
        """Whether to carry the place if that can be done."""
        return not self.is_own(place) or self.is_needed(place, live) or place.root in self._scope.captured

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        _open.states.append(self)
        try:
            yield
        finally:
            _open.states.pop()

    def take(self) -> dict[Any, Any]:
        """Gives the values that have changed, and puts back those from before. What is only traced is left alone."""
        changed = {key: copied(place.get()) for key, place in self.places.items() if not place.holds(place.before)}
        for key, place in list(self.places.items()):
            if key in changed and place.is_incidental and not _is_state(place.before, changed[key]):
                del changed[key]
            else:
                place.set(place.before)
        holders = collections.Counter(id(place.owner) for place in self.places.values())
        for key, place in list(self.places.items()):
            # What nothing else holds was made for this one run of the code.
            if place.root is None and sys.getrefcount(place.owner) <= 1 + holders[id(place.owner)]:
                del self.places[key]
                holders[id(place.owner)] -= 1
                changed.pop(key, None)
        return changed

    def assign(self, place: Place, value: Any) -> None:
        """Gives a place its value after the branch or loop."""
        if not place.holds(value):
            if not self.is_own(place):
                note(place)
            place.set(value)


def _is_state(before: Any, after: Any) -> bool:
    return bool(symbolic_tensors(after)) and is_in_reach(after) and all(map(converts, leaves(before)))


def is_in_reach(value: Any) -> bool:
    """Whether ops that are built now may use its tensors."""
    return all(map(get_default_graph()._reaches, symbolic_tensors(value)))
