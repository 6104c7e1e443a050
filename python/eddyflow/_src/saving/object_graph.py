"""The objects that can be reached from one, numbered and named as a checkpoint has them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from eddyflow._src import nest, protos
from eddyflow._src.graph import using
from eddyflow._src.saving import checkpoint_files as files
from eddyflow._src.tensor import constant
from eddyflow._src.tracking import Trackable
from eddyflow._src.variables import Variable

VALUE = "VARIABLE_VALUE"


def is_tracked(value: Any) -> bool:
    return isinstance(value, (Variable, Trackable))


def holds(value: Any, test: Callable[[Any], bool], seen: frozenset[int] = frozenset()) -> bool:
    """Whether `test` is true of a value, or of anything in the lists, tuples and dicts that it is made of."""
    if (passes := test(value)) or not nest.is_nested(value) or id(value) in seen:
        return passes
    inside = seen | {id(value)}
    items = value.values() if isinstance(value, Mapping) else value
    return any(holds(item, test, inside) for item in items)


def members(value: Any) -> dict[Any, Any]:
    """All that an object or a container has, by name."""
    if isinstance(value, Trackable):
        return dict(value._attributes())
    if isinstance(value, Mapping):
        return dict(value)
    if not nest.is_nested(value):
        return {}
    return dict(zip(getattr(value, "_fields", map(str, range(len(value)))), value, strict=True))


def children(value: Any, test: Callable[[Any], bool] = is_tracked) -> dict[str, Any]:
    found = {name: member for name, member in members(value).items() if holds(member, test)}
    if strange := [name for name in found if not isinstance(name, str)]:
        raise ValueError(
            f"Unable to save a dict that has {strange[0]!r} as the key of a variable or module: use strings."
        )
    return dict(sorted(found.items())) if isinstance(value, Mapping) else found


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


class ObjectGraph:
    """Objects are numbered breadth first, and an optimizer's slots last."""

    def __init__(self, root: Any, children_of: Callable[[Any], dict[str, Any]] = children) -> None:
        self.nodes = [root]
        self.ids = {id(root): 0}
        self._paths = [""]
        #: Of each node, the fields that every message about it has.
        self.links: list[dict[str, list[dict[str, Any]]]] = []
        for node in self.nodes:
            path = self._paths[len(self.links)]
            named = children_of(node).items()
            numbers = [self.add(child, f"{path}/{_escaped(name)}".lstrip("/")) for name, child in named]
            edges = [{"node_id": number, "local_name": name} for number, (name, _) in zip(numbers, named, strict=True)]
            self.links.append({"children": edges, "slot_variables": []})
        for number, node in list(enumerate(self.nodes)):
            for variable, name, slot in node._slot_variables() if isinstance(node, Trackable) else ():
                if (owner := self.ids.get(id(variable))) is None:
                    continue
                path = f"{self._paths[owner]}/.OPTIMIZER_SLOT/{self._paths[number]}/{_escaped(name)}"
                slot_id = self.add(slot, path)
                self.links[number]["slot_variables"].append(
                    {"original_variable_node_id": owner, "slot_name": name, "slot_variable_node_id": slot_id}
                )
        self.links += [{}] * (len(self.nodes) - len(self.links))

    def add(self, node: Any, path: str) -> int:
        if id(node) not in self.ids:
            self.ids[id(node)] = len(self.nodes)
            self.nodes.append(node)
            self._paths.append(path)
        return self.ids[id(node)]

    def entries(self) -> list[files.Entry]:
        pairs = zip(self._paths, self.nodes, strict=True)
        return [(f"{path}/.ATTRIBUTES/{VALUE}", "", node) for path, node in pairs if isinstance(node, Variable)]

    def serialize(self) -> bytes:
        graph = protos.TrackableObjectGraph(nodes=self.links)
        for key, _, variable in self.entries():
            node = graph.nodes[self.ids[id(variable)]]
            node.attributes.add(name=VALUE, full_name=variable._shared_name, checkpoint_key=key)
        serialized: bytes = graph.SerializeToString()
        return serialized

    def write(self, prefix: str, session: Any = None) -> None:
        with using(None):
            description = constant(self.serialize())
        files.write_variables(prefix, self.entries(), session, {files.OBJECT_GRAPH_KEY: description})
