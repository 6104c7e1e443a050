"""Looks up rows in a table, which may be cut into parts."""

from typing import Any

from eddyflow._src import array_ops
from eddyflow._src.math_ops import reduce_sum
from eddyflow._src.partitioned import PartitionedVariable
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.tensor import Tensor, convert_to_tensor, is_tensor


def _from_parts(parts: list[Any], ids: Tensor, strategy: str) -> Tensor:
    if strategy not in ("mod", "div"):
        raise ValueError(f"`partition_strategy` must be 'mod' or 'div', not {strategy!r}")
    places, *rows = ops.PartitionIds.outputs(ids, *parts, in_runs=strategy == "div")
    return array_ops.gather(array_ops.concat(list(map(array_ops.gather, parts, rows)), 0), places)


def embedding_lookup_v1(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Tensor:
    parts = list(params) if isinstance(params, (list, tuple, PartitionedVariable)) else [params]
    if not parts:
        raise ValueError("`params` needs at least one table.")
    if len(parts) == 1 and max_norm is None:
        return array_ops.gather(parts[0], ids, name=name or "embedding_lookup")
    with op_scope(name, "embedding_lookup", parts, ids) as name:
        tables = [part if is_tensor(part) else convert_to_tensor(part) for part in parts]
        ids = convert_to_tensor(ids, name="ids")
        rows = array_ops.gather(tables[0], ids) if len(tables) == 1 else _from_parts(tables, ids, partition_strategy)
        if max_norm is not None:
            axes = array_ops.range(array_ops.rank(ids), array_ops.rank(rows))
            limit = convert_to_tensor(max_norm, rows.dtype)
            rows = rows * limit / ops.Sqrt(ops.Maximum(reduce_sum(rows * rows, axes, keepdims=True), limit * limit))
        return array_ops.identity(rows, name=name)


def embedding_lookup(params: Any, ids: Any, max_norm: Any = None, name: str | None = None) -> Tensor:
    return embedding_lookup_v1(params, ids, "div", name, max_norm=max_norm)
