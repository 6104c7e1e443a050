"""Nested lists, tuples and mappings. A mapping's values go in the order of its sorted keys.

With `expand_composites`, a Composite counts as a mapping of its components.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any


class Composite:
    """A value that is made of tensors, and passes through loops, branches and functions as those."""

    def _components(self) -> dict[str, Any]:
        raise NotImplementedError

    def _with_components(self, components: dict[str, Any]) -> Any:
        return type(self)(**components)

    def _invariants(self, shape: Any) -> dict[str, Any]:
        """The components' shapes in a loop, given the value's shape invariant or None."""
        raise NotImplementedError


def is_nested(seq: Any) -> bool:
    return isinstance(seq, (list, tuple, Mapping))


def _keys(structure: Any) -> Iterable[Any]:
    return sorted(structure) if isinstance(structure, Mapping) else range(len(structure))


def _opened(structure: Any, expand_composites: bool) -> Any:
    return structure._components() if expand_composites and isinstance(structure, Composite) else structure


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    if expand_composites:
        structure = _opened(structure, True)
    if not is_nested(structure):
        return [structure]
    return [leaf for key in _keys(structure) for leaf in flatten(structure[key], expand_composites)]


def flatten_up_to(shallow_tree: Any, input_tree: Any) -> list[Any]:
    """The parts of `input_tree` that stand where `shallow_tree` has leaves."""
    if not is_nested(shallow_tree):
        return [input_tree]
    if not is_nested(input_tree) or list(_keys(shallow_tree)) != list(_keys(input_tree)):
        raise _mismatch(shallow_tree, input_tree)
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


def _pack(structure: Any, leaves: Iterator[Any], expand_composites: bool) -> Any:
    if expand_composites and isinstance(structure, Composite):
        return structure._with_components(_pack(structure._components(), leaves, True))
    if not is_nested(structure):
        return next(leaves)
    if isinstance(structure, Mapping):
        values = {key: _pack(structure[key], leaves, expand_composites) for key in sorted(structure)}
        return sequence_like(structure, {key: values[key] for key in structure})
    return sequence_like(structure, [_pack(part, leaves, expand_composites) for part in structure])


def sequence_like(structure: Any, members: Any) -> Any:
    """A container of the same type as `structure`, from a dict if that is a mapping and otherwise from a list."""
    kind = type(structure)
    if isinstance(structure, defaultdict):
        return kind(structure.default_factory, members)
    return kind(*members) if hasattr(structure, "_fields") else kind(members)


def pack_sequence_as(structure: Any, flat_sequence: Iterable[Any], expand_composites: bool = False) -> Any:
    leaves = list(flat_sequence)
    if len(leaves) != (wanted := len(flatten(structure, expand_composites))):
        raise ValueError(f"Could not pack {len(leaves)} values into a structure of {wanted}: {outline(structure)}")
    return _pack(structure, iter(leaves), expand_composites)


class _Leaf:
    def __init__(self, value: Any) -> None:
        self._text = type(value).__name__ if isinstance(value, Composite) else "."

    def __repr__(self) -> str:
        return self._text


def outline(structure: Any) -> str:
    return repr(map_structure(_Leaf, structure))


def _mismatch(a: Any, b: Any) -> ValueError:
    return ValueError(f"The two structures don't have the same nested structure: {outline(a)} and {outline(b)}")


def _is_same(a: Any, b: Any, check_types: bool, expand_composites: bool) -> bool:
    if expand_composites and isinstance(a, Composite) != isinstance(b, Composite):
        return False
    a, b = _opened(a, expand_composites), _opened(b, expand_composites)
    if not is_nested(a) or not is_nested(b):
        return is_nested(a) == is_nested(b)
    if check_types and type(a) is not type(b) and not (isinstance(a, Mapping) and isinstance(b, Mapping)):
        raise TypeError(
            f"The two structures don't have the same sequence type: {type(a).__name__} and {type(b).__name__}"
        )
    return list(_keys(a)) == list(_keys(b)) and all(
        _is_same(a[key], b[key], check_types, expand_composites) for key in _keys(a)
    )


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False) -> None:
    if not _is_same(nest1, nest2, check_types, expand_composites):
        raise _mismatch(nest1, nest2)


def map_structure(
    func: Callable[..., Any], *structure: Any, check_types: bool = True, expand_composites: bool = False
) -> Any:
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    columns = [flatten(each, expand_composites) for each in structure]
    return _pack(structure[0], iter([func(*leaves) for leaves in zip(*columns, strict=True)]), expand_composites)
