"""Walks a checkpoint's objects and the live ones together, by the names of their edges."""

from __future__ import annotations

import functools
from collections import deque
from typing import Any

from eddyflow._src import nest
from eddyflow._src.graph import session_to_use, using
from eddyflow._src.raw import ops
from eddyflow._src.saving import checkpoint_files as files
from eddyflow._src.saving.object_graph import VALUE, ObjectGraph, is_tracked, members
from eddyflow._src.state_ops import variables_initializer
from eddyflow._src.tables import Resource
from eddyflow._src.tracking import Awaited, AwaitingDict, AwaitingList, Trackable
from eddyflow._src.variables import Variable

_AWAITING: dict[type, type] = {list: AwaitingList, dict: AwaitingDict}


def _awaited(holder: Any) -> Awaited:
    awaited: Awaited = vars(holder).setdefault("_awaited", Awaited())
    return awaited


class Status:
    """One restore. What the checkpoint has and the program lacks so far is restored when it appears."""

    def __init__(self, root: Any, prefix: str | None) -> None:
        self._root = root
        self._reader = None if prefix is None else files.CheckpointReader(prefix)
        self._nodes = list(getattr(self._reader and self._reader._object_graph(), "nodes", ()))
        self._matched: dict[int, Any] = {}
        #: By the variables' ids. Those of a graph wait here for a session.
        self._entries: dict[int, files.Entry] = {}
        #: The optimizers that have been matched, with their nodes.
        self._optimizers: list[tuple[Any, Any]] = []
        if self._nodes:
            self._match(0, root)
        elif self._reader is not None:
            named = ((files.key_of(each), files.part_of(each), each) for each in self._variables())
            self._restore([entry for entry in named if self._reader.has_tensor(entry[0])])

    def _variables(self) -> list[Variable]:
        return [variable for *_, variable in ObjectGraph(self._root).entries()]

    def _restore(self, entries: list[files.Entry]) -> None:
        assert self._reader is not None
        for key, part, variable in entries:
            dims = self._reader._entries[key][1] if self._reader.has_tensor(key) and not part else None
            if dims is not None and not variable.shape.is_compatible_with(dims):
                raise ValueError(
                    f"Received incompatible tensor with shape {tuple(dims)} when attempting to restore variable "
                    f"with shape {variable.shape} and name {key}."
                )
        self._reader._restore([entry for entry in entries if entry[2].graph is None], None)
        self._entries.update({id(entry[2]): entry for entry in entries})

    def _match(self, number: int, value: Any) -> Any:
        """Restores a value and all below it. Gives what its holder should have in its place."""
        if number in self._matched or not (is_tracked(value) or nest.is_nested(value)):
            return value
        top = {"": value}
        pending = deque([(number, top, "")])
        found: dict[int, Any] = {}
        gaps = []
        while pending:
            number, holder, name = pending.popleft()
            if number in self._matched or number in found:
                continue
            value = found[number] = self._watched(holder, name, self._nodes[number])
            own = members(value)
            for child in self._nodes[number].children:
                member = own.get(child.local_name)
                if is_tracked(member) or nest.is_nested(member):
                    pending.append((child.node_id, value, child.local_name))
                gaps.append((value, child))
        optimizers = [(value, self._nodes[n]) for n, value in found.items() if self._nodes[n].slot_variables]
        found |= self._slots(self._optimizers + optimizers, self._matched | found)
        self._restore_values(found)
        self._matched |= found
        self._optimizers += optimizers
        for holder, child in gaps:
            if isinstance(holder, (Trackable, AwaitingList, AwaitingDict)) and child.node_id not in self._matched:
                _awaited(holder).children[child.local_name] = functools.partial(self._match, child.node_id)
        for optimizer, node in optimizers:
            _awaited(optimizer).slots = [functools.partial(self._match_slot, node)]
        return top[""]

    def _watched(self, holder: Any, name: str, node: Any) -> Any:
        """A member. A plain list or dict that lacks items is first replaced by one that notices new items."""
        value = (
            holder[int(name)]
            if isinstance(holder, list)
            else holder[name]
            if isinstance(holder, dict)
            else members(holder)[name]
        )
        if type(value) not in _AWAITING or not isinstance(holder, (Trackable, list, dict)):
            return value
        own = members(value)
        if all(own.get(child.local_name) is not None for child in node.children):
            return value
        watched = _AWAITING[type(value)](value)
        _awaited(watched)
        if isinstance(holder, list):
            list.__setitem__(holder, int(name), watched)
        else:
            dict.__setitem__(holder if isinstance(holder, dict) else vars(holder), name, watched)
        return watched

    def _slots(self, optimizers: list[tuple[Any, Any]], matched: dict[int, Any]) -> dict[int, Any]:
        slots = {}
        for optimizer, node in optimizers:
            live = optimizer._slot_variables() if isinstance(optimizer, Trackable) else ()
            made = {(id(variable), name): slot for variable, name, slot in live}
            for saved in node.slot_variables:
                slot = made.get((id(matched.get(saved.original_variable_node_id)), saved.slot_name))
                if slot is not None and saved.slot_variable_node_id not in matched:
                    slots[saved.slot_variable_node_id] = slot
        return slots

    def _match_slot(self, node: Any, variable: Variable, name: str, slot: Variable) -> None:
        for saved in node.slot_variables:
            if saved.slot_name == name and self._matched.get(saved.original_variable_node_id) is variable:
                self._match(saved.slot_variable_node_id, slot)

    def _restore_values(self, found: dict[int, Any]) -> None:
        saved = [(value, each) for number, value in found.items() for each in self._nodes[number].attributes]
        self._restore(
            [
                (each.checkpoint_key, "", value)
                for value, each in saved
                if isinstance(value, Variable) and each.name == VALUE
            ]
        )
        for table, each in saved:
            if isinstance(table, Resource) and not each.checkpoint_key.endswith("-values"):
                assert self._reader is not None
                key = each.checkpoint_key.removesuffix("-keys")
                contents = (self._reader._file.read(key + suffix, "") for suffix in ("-keys", "-values"))
                with using(None):
                    ops.LookupTableImportV2.effect(table.resource_handle, *contents)
                vars(table)["_has_saved_contents"] = True

    def assert_existing_objects_matched(self) -> Status:
        if self._reader is None:
            raise AssertionError("No checkpoint specified (save_path=None); nothing is being restored.")
        if missing := [variable.name for variable in self._variables() if id(variable) not in self._entries]:
            raise AssertionError(
                f"Found {len(missing)} Python objects that were not bound to checkpointed values: {missing}"
            )
        return self

    def assert_consumed(self) -> Status:
        self.assert_existing_objects_matched()
        unmatched = (node for number, node in enumerate(self._nodes) if number not in self._matched)
        if keys := [each.checkpoint_key for node in unmatched for each in node.attributes]:
            raise AssertionError(f"Unresolved objects in the checkpoint, whose values were not restored: {keys}")
        return self

    def assert_nontrivial_match(self) -> Status:
        if not self._entries and len(self._matched) < 2:
            raise AssertionError("Nothing except the root object matched a checkpointed value.")
        return self

    def expect_partial(self) -> Status:
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """Restores the variables of a graph, which have their values only in a session."""
        if self._reader is None:
            raise AssertionError("No checkpoint specified, so no restore ops are available.")
        if entries := [entry for entry in self._entries.values() if entry[2].graph is not None]:
            self._reader._restore(entries, session_to_use(session))

    def initialize_or_restore(self, session: Any = None) -> None:
        if fresh := [each for each in self._variables() if each.graph is not None and id(each) not in self._entries]:
            with using(fresh[0].graph):
                session_to_use(session).run(variables_initializer(fresh))
        if self._reader is not None:
            self.run_restore_ops(session)
