"""Nested lists, tuples and mappings. A mapping's values go in the order of its sorted keys."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any


def is_nested(seq: Any) -> bool:
    return isinstance(seq, (list, tuple, Mapping))


def _keys(structure: Any) -> Iterable[Any]:
    return sorted(structure) if isinstance(structure, Mapping) else range(len(structure))


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    if not is_nested(structure):
        return [structure]
    return [leaf for key in _keys(structure) for leaf in flatten(structure[key])]


def flatten_up_to(shallow_tree: Any, input_tree: Any) -> list[Any]:
    """The parts of `input_tree` that stand where `shallow_tree` has leaves."""
    if not is_nested(shallow_tree):
        return [input_tree]
    if not is_nested(input_tree) or list(_keys(shallow_tree)) != list(_keys(input_tree)):
        raise ValueError(
            "The two structures don't have the same nested structure: "
            f"{outline(shallow_tree)} and {outline(input_tree)}"
        )
    return [part for key in _keys(shallow_tree) for part in flatten_up_to(shallow_tree[key], input_tree[key])]


def paths(structure: Any, prefix: str = "") -> list[str]:
    """How Python would reach each leaf, as in `[1].h`."""
    if not is_nested(structure):
        return [prefix]
    fields = getattr(structure, "_fields", None)
    return [
        path
        for key in _keys(structure)
        for path in paths(structure[key], prefix + (f".{fields[key]}" if fields else f"[{key!r}]"))
    ]


def _pack(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_nested(structure):
        return next(leaves)
    kind = type(structure)
    if isinstance(structure, Mapping):
        values = {key: _pack(structure[key], leaves) for key in sorted(structure)}
        items = {key: values[key] for key in structure}
        return kind(structure.default_factory, items) if isinstance(structure, defaultdict) else kind(items)
    parts = [_pack(part, leaves) for part in structure]
    return kind(*parts) if hasattr(structure, "_fields") else kind(parts)


def pack_sequence_as(structure: Any, flat_sequence: Iterable[Any], expand_composites: bool = False) -> Any:
    leaves = list(flat_sequence)
    if len(leaves) != (wanted := len(flatten(structure))):
        raise ValueError(f"Could not pack {len(leaves)} values into a structure of {wanted}: {outline(structure)}")
    return _pack(structure, iter(leaves))


class _Leaf:
    def __repr__(self) -> str:
        return "."


def outline(structure: Any) -> str:
    return repr(map_structure(lambda _: _Leaf(), structure))


def _is_same(a: Any, b: Any, check_types: bool) -> bool:
    if not is_nested(a) or not is_nested(b):
        return is_nested(a) == is_nested(b)
    if check_types and type(a) is not type(b) and not (isinstance(a, Mapping) and isinstance(b, Mapping)):
        raise TypeError(
            f"The two structures don't have the same sequence type: {type(a).__name__} and {type(b).__name__}"
        )
    return list(_keys(a)) == list(_keys(b)) and all(_is_same(a[key], b[key], check_types) for key in _keys(a))


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False) -> None:
    if not _is_same(nest1, nest2, check_types):
        raise ValueError(
            f"The two structures don't have the same nested structure: {outline(nest1)} and {outline(nest2)}"
        )


def map_structure(
    func: Callable[..., Any], *structure: Any, check_types: bool = True, expand_composites: bool = False
) -> Any:
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    return _pack(structure[0], iter([func(*leaves) for leaves in zip(*map(flatten, structure), strict=True)]))
