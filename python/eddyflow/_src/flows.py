"""How structures of values pass through a loop, a branch or a function: as flat lists of tensors."""

from collections.abc import Iterable
from typing import Any

from eddyflow._src import nest
from eddyflow._src.graph import Operation
from eddyflow._src.scopes import control_dependencies
from eddyflow._src.tensor import Tensor, constant, convert_to_tensor
from eddyflow._src.tensor_array import TensorArray


def to_flow(value: Any, dtype_hint: Any = None) -> Tensor:
    """The one tensor that carries a leaf."""
    if isinstance(value, TensorArray):
        return value.flow
    if isinstance(value, Operation):
        with control_dependencies([value]):
            return constant(True)
    return convert_to_tensor(value, dtype_hint=dtype_hint)


def to_flows(structure: Any) -> list[Tensor]:
    """One tensor for each leaf but None, and for each component of a composite."""
    return [to_flow(leaf) for leaf in nest.flatten(structure, expand_composites=True) if leaf is not None]


def from_flows(structure: Any, flows: Iterable[Tensor]) -> Any:
    """`structure`, carried by these tensors."""
    remaining = iter(flows)

    def rebuild(leaf: Any) -> Any:
        if leaf is None:
            return None
        return leaf._with_flow(next(remaining)) if isinstance(leaf, TensorArray) else next(remaining)

    return nest.map_structure(rebuild, structure, expand_composites=True)


def flow_labels(structure: Any, leaf_labels: list[str]) -> list[str]:
    """What errors call each flow, given what they call each leaf."""
    labels = []
    for leaf, label in zip(nest.flatten(structure), leaf_labels, strict=True):
        if isinstance(leaf, nest.Composite):
            labels += [f"{label}.{name}" for name in sorted(leaf._components())]
        elif leaf is not None:
            labels.append(label)
    return labels


def _kind(leaf: Any) -> str:
    if isinstance(leaf, nest.Composite):
        return f"{type(leaf).__name__}({', '.join(sorted(leaf._components()))})"
    return "None" if leaf is None else "a TensorArray" if isinstance(leaf, TensorArray) else "a tensor"


def assert_same_flows(first: Any, second: Any, name: str) -> None:
    """Raises a ValueError unless one structure can be rebuilt from the flows of the other."""
    nest.assert_same_structure(first, second, check_types=False)
    for index, (a, b) in enumerate(zip(nest.flatten(first), nest.flatten(second), strict=True)):
        if _kind(a) != _kind(b):
            raise ValueError(f"`{nest.paths(first, name)[index]}` is {_kind(a)} in one and {_kind(b)} in the other.")


def unwrap_single(value: Any) -> Any:
    return value[0] if isinstance(value, (list, tuple)) and len(value) == 1 else value
