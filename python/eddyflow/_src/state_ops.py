"""TensorFlow 1's functions on variables, and on all the variables of a graph."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from eddyflow import _core
from eddyflow._src.control_flow import group
from eddyflow._src.graph import GraphKeys, Operation, outermost_graph
from eddyflow._src.raw import ops
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor, convert_to_tensor
from eddyflow._src.variables import Variable, live_variables


def update(ref: Any, ref_op: _core.Op, resource_op: _core.Op, *inputs: Any, name: str | None = None) -> Any:
    """Updates a variable, or the variable behind the result of an earlier update."""
    if isinstance(ref, Variable):
        return ref._update(ref_op, resource_op, *inputs, name=name)
    if not (isinstance(ref, Tensor) and ref.dtype is not ref.dtype.base_dtype):
        raise AttributeError(f"{type(ref).__name__!r} object has no attribute 'assign': only a variable can change.")
    return ref_op(ref, *inputs, name=name)


def assign(
    ref: Any, value: Any, validate_shape: bool | None = None, use_locking: bool | None = None, name: str | None = None
) -> Any:
    if isinstance(ref, Tensor) and "assign" in vars(ref):
        return vars(ref)["assign"](value, name)
    if validate_shape is False and ref.shape != TensorShape(None):
        value = convert_to_tensor(value, dtype_hint=ref.dtype)
        if value.shape != ref.shape or not ref.shape.is_fully_defined():
            raise NotImplementedError(
                "assign: changing a variable's static shape is not implemented. "
                "Make the variable with validate_shape=False."
            )
    return update(ref, ops.Assign, ops.AssignVariableOp, value, name=name)


def _accumulator(ref_op: _core.Op, resource_op: _core.Op) -> Callable[..., Any]:
    def accumulate(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Any:
        return update(ref, ref_op, resource_op, value, name=name)

    return accumulate


def _scatterer(ref_op: _core.Op, resource_op: _core.Op) -> Callable[..., Any]:
    def scatter(ref: Any, indices: Any, updates: Any, use_locking: bool | None = None, name: str | None = None) -> Any:
        return update(ref, ref_op, resource_op, indices, updates, name=name)

    return scatter


assign_add = _accumulator(ops.AssignAdd, ops.AssignAddVariableOp)
assign_sub = _accumulator(ops.AssignSub, ops.AssignSubVariableOp)
scatter_update = _scatterer(ops.ScatterUpdate, ops.ResourceScatterUpdate)
scatter_add = _scatterer(ops.ScatterAdd, ops.ResourceScatterAdd)
scatter_sub = _scatterer(ops.ScatterSub, ops.ResourceScatterSub)


def is_variable_initialized(variable: Variable) -> Tensor:
    return ops.IsVariableInitialized(variable._handle)


def _collected(key: str, scope: str | None) -> list[Variable]:
    graph = outermost_graph()
    return [] if graph is None else graph.get_collection(key, scope)


def global_variables(scope: str | None = None) -> list[Variable]:
    return _collected(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    return _collected(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    """Those of the default graph, or in eager mode, those that are alive."""
    if outermost_graph() is not None:
        return _collected(GraphKeys.TRAINABLE_VARIABLES, scope)
    return [
        variable
        for variable in list(live_variables.values())
        if variable.trainable and re.match(scope or "", variable.name)
    ]


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation | None:
    return group([variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation | None:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation | None:
    return variables_initializer(local_variables())
