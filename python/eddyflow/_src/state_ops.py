"""TensorFlow 1's functions on variables, and on all the variables of a graph."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes
from eddyflow._src.control_flow import group
from eddyflow._src.graph import GraphKeys, Operation, outermost_graph
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.tensor import Tensor, constant
from eddyflow._src.variable_creation import home_graph
from eddyflow._src.variables import ResourceVariable, Variable, live_variables, update


def assign(
    ref: Any, value: Any, validate_shape: bool | None = None, use_locking: bool | None = None, name: str | None = None
) -> Any:
    if isinstance(ref, Tensor) and "assign" in vars(ref):
        return vars(ref)["assign"](value, name)
    if isinstance(ref, ResourceVariable):
        return ref.assign(value, name=name)
    if validate_shape is False:
        result = update(ref, ops.Assign, ops.AssignVariableOp, value, validate_shape=False, name=name)
        result.graph._revision += 1
        return result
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
scatter_mul = _scatterer(ops.ScatterMul, ops.ResourceScatterMul)
scatter_div = _scatterer(ops.ScatterDiv, ops.ResourceScatterDiv)
scatter_min = _scatterer(ops.ScatterMin, ops.ResourceScatterMin)
scatter_max = _scatterer(ops.ScatterMax, ops.ResourceScatterMax)
scatter_nd_update = _scatterer(ops.ScatterNdUpdate, ops.ResourceScatterNdUpdate)
scatter_nd_add = _scatterer(ops.ScatterNdAdd, ops.ResourceScatterNdAdd)
scatter_nd_sub = _scatterer(ops.ScatterNdSub, ops.ResourceScatterNdSub)
scatter_nd_min = _scatterer(ops.ScatterNdMin, ops.ResourceScatterNdMin)
scatter_nd_max = _scatterer(ops.ScatterNdMax, ops.ResourceScatterNdMax)


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    return ref.count_up_to(limit, name) if isinstance(ref, Variable) else ops.CountUpTo(ref, limit=limit, name=name)


def is_variable_initialized(variable: Any, name: str | None = None) -> Tensor:
    return ops.IsVariableInitialized(variable._handle if isinstance(variable, Variable) else variable, name=name)


def _collected(key: str, scope: str | None) -> list[Variable]:
    return home_graph().get_collection(key, scope)


def model_variables(scope: str | None = None) -> list[Variable]:
    return _collected(GraphKeys.MODEL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    return _collected(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def global_variables(scope: str | None = None) -> list[Variable]:
    return _collected(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    return _collected(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    """Those of the default graph, or in eager mode, those that are alive."""
    if outermost_graph() is not None or home_graph().building_function:
        return _collected(GraphKeys.TRAINABLE_VARIABLES, scope)
    return [
        variable
        for variable in list(live_variables.values())
        if variable.trainable and re.match(scope or "", variable.name)
    ]


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation | None:
    return group([variable.initializer for variable in var_list if variable.initializer is not None], name=name)


def global_variables_initializer() -> Operation | None:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation | None:
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Operation | None:
    return group(_collected(GraphKeys.TABLE_INITIALIZERS, None), name=name)


def _or_all(var_list: Iterable[Variable] | None) -> list[Variable]:
    return global_variables() + local_variables() if var_list is None else list(var_list)


def report_uninitialized_variables(
    var_list: Iterable[Variable] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """A vector of the names of those that have no value yet."""
    variables = _or_all(var_list)
    with op_scope(name, name, variables):
        names = constant([variable._shared_name for variable in variables], dtypes.string)
        if not variables:
            return names
        return ops.UninitializedNames(names, ops.Pack(*[variable.is_initialized() for variable in variables]))


def assert_variables_initialized(var_list: Iterable[Variable] | None = None) -> Tensor | None:
    """A tensor whose evaluation fails if one of them has no value yet."""
    variables = _or_all(var_list)
    return ops.Pack(*[ops.RequireInitialized(variable._handle) for variable in variables]) if variables else None
