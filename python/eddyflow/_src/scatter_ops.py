"""Reading and writing the slices of a tensor at given coordinates."""

from collections.abc import Callable
from typing import Any

from eddyflow import _core
from eddyflow._src.raw import ops
from eddyflow._src.tensor import Tensor, get_static_value


def _check_policy(bad_indices_policy: str) -> None:
    if bad_indices_policy not in ("", "DEFAULT", "ERROR"):
        raise NotImplementedError(f"bad_indices_policy={bad_indices_policy!r} is not implemented")


def gather_nd(
    params: Any, indices: Any, batch_dims: Any = 0, name: str | None = None, bad_indices_policy: str = ""
) -> Tensor:
    _check_policy(bad_indices_policy)
    return ops.GatherNd(params, indices, batch_dims=int(get_static_value(batch_dims)), name=name)


def gather_nd_v1(
    params: Any, indices: Any, name: str | None = None, batch_dims: Any = 0, bad_indices_policy: str = ""
) -> Tensor:
    return gather_nd(params, indices, batch_dims, name, bad_indices_policy)


def scatter_nd(indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "", name: str | None = None) -> Tensor:
    _check_policy(bad_indices_policy)
    return ops.ScatterNd(indices, updates, shape, name=name)


def _scatterer(op: _core.Op) -> Callable[..., Tensor]:
    def scatter(
        tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
    ) -> Tensor:
        _check_policy(bad_indices_policy)
        return op(tensor, indices, updates, name=name)

    return scatter


tensor_scatter_nd_update = _scatterer(ops.TensorScatterUpdate)
tensor_scatter_nd_add = _scatterer(ops.TensorScatterAdd)
tensor_scatter_nd_sub = _scatterer(ops.TensorScatterSub)
tensor_scatter_nd_min = _scatterer(ops.TensorScatterMin)
tensor_scatter_nd_max = _scatterer(ops.TensorScatterMax)
