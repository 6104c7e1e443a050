"""The ops on a resource variable's handle, for code that works below the level of `Variable`."""

from collections.abc import Callable
from typing import Any

from eddyflow import _core
from eddyflow._src import array_ops, dtypes
from eddyflow._src.errors import InvalidArgumentError, reject
from eddyflow._src.graph import Operation, executing_eagerly
from eddyflow._src.raw import ops
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor
from eddyflow._src.variables import ResourceVariable


def is_resource_variable(var: Any) -> bool:
    return isinstance(var, ResourceVariable)


def var_handle_op(
    dtype: Any, shape: Any, container: str = "", shared_name: str = "", name: str | None = None
) -> Tensor:
    """The handle of a new variable that has no value yet."""
    reject("var_handle_op", shared_name=shared_name or None)
    if executing_eagerly():
        return _core.declare_variable(name or "Variable", dtypes.as_dtype(dtype), TensorShape(shape), False)
    return ops.VarHandleOp(dtype=dtypes.as_dtype(dtype), shape=TensorShape(shape), name=name)


def var_is_initialized_op(resource: Tensor, name: str | None = None) -> Tensor:
    return ops.IsVariableInitialized(resource, name=name)


def read_variable_op(resource: Tensor, dtype: Any, name: str | None = None) -> Tensor:
    value = ops.ReadVariableOp(resource, name=name)
    if value.dtype is not dtypes.as_dtype(dtype):
        raise InvalidArgumentError(None, None, f"The variable has dtype {value.dtype.name}, and not {dtype!r}.")
    return value


def variable_shape(handle: Tensor, out_type: Any = dtypes.int32) -> Tensor:
    return array_ops.shape(ops.ReadVariableOp(handle), out_type)


def resource_gather(
    resource: Tensor,
    indices: Any,
    dtype: Any,
    batch_dims: int = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    return array_ops.gather(read_variable_op(resource, dtype), indices, batch_dims=batch_dims, name=name)


def _assigner(op: _core.Op) -> Callable[..., Operation | None]:
    return lambda resource, value, name=None: op.effect(resource, value, name=name)


def _scatterer(op: _core.Op) -> Callable[..., Operation | None]:
    return lambda resource, indices, updates, name=None: op.effect(resource, indices, updates, name=name)


assign_variable_op = _assigner(ops.AssignVariableOp)
assign_add_variable_op = _assigner(ops.AssignAddVariableOp)
assign_sub_variable_op = _assigner(ops.AssignSubVariableOp)
resource_scatter_update = _scatterer(ops.ResourceScatterUpdate)
resource_scatter_add = _scatterer(ops.ResourceScatterAdd)
resource_scatter_sub = _scatterer(ops.ResourceScatterSub)
resource_scatter_mul = _scatterer(ops.ResourceScatterMul)
resource_scatter_div = _scatterer(ops.ResourceScatterDiv)
resource_scatter_min = _scatterer(ops.ResourceScatterMin)
resource_scatter_max = _scatterer(ops.ResourceScatterMax)
