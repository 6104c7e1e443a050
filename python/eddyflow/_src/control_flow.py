"""Ops that only order other ops."""

from typing import Any

from eddyflow._src import nest
from eddyflow._src.flows import from_flows, to_flows
from eddyflow._src.graph import Operation, executing_eagerly
from eddyflow._src.raw import ops
from eddyflow._src.scopes import control_dependencies, name_scope
from eddyflow._src.tensor import is_tensor


def no_op(name: str | None = None) -> Operation | None:
    return None if executing_eagerly() else ops.NoOp.effect(name=name)


def group(*inputs: Any, name: str | None = None) -> Operation | None:
    with name_scope(name, "group_deps", inputs) as scope, control_dependencies(nest.flatten(inputs, True)):
        return no_op(scope)


def with_dependencies(dependencies: Any, output_tensor: Any, name: str | None = None) -> Any:
    """The value of `output_tensor`, once `dependencies` have run."""
    if executing_eagerly():
        return output_tensor
    with (
        name_scope(name, "control_dependency", [dependencies, output_tensor]) as scope,
        control_dependencies(dependencies),
    ):
        flows = to_flows(output_tensor)
        name = scope if len(flows) == 1 else None
        # A ref stays one, and is read when its user runs.
        copies = [(ops.Identity if x.dtype is x.dtype.base_dtype else ops.RefIdentity)(x, name=name) for x in flows]
        return from_flows(output_tensor, copies)


def gated(tensors: Any, control_inputs: Any = None, name: str | None = None) -> Any:
    """The same values, of which none is there before all are, and `control_inputs` have run."""
    if executing_eagerly():
        return tensors
    with name_scope(name, "tuple", tensors):
        for item in control_inputs or ():
            if not is_tensor(item) and not isinstance(item, Operation):
                raise TypeError(f"tuple: a control input must be an Operation or a Tensor, but is {item!r}.")
        items = [
            item if item is None or isinstance(item, Operation) else from_flows(item, to_flows(item))
            for item in tensors
        ]
        waited = [item for item in items if item is not None] + list(control_inputs or ())
        if not waited:
            raise ValueError(f"tuple: Must have at least one Tensor, but got {tensors}.")
        gate = group(waited)
        return [
            None if item is None else group(gate) if isinstance(item, Operation) else with_dependencies([gate], item)
            for item in items
        ]


def gated_v1(tensors: Any, name: str | None = None, control_inputs: Any = None) -> Any:
    return gated(tensors, control_inputs, name)
