"""vectorized_map."""

import functools
from collections.abc import Callable
from typing import Any

from eddyflow._src import nest
from eddyflow._src.array_ops import range as index_range
from eddyflow._src.function import function
from eddyflow._src.functional import map_fn
from eddyflow._src.graph import executing_eagerly
from eddyflow._src.raw import ops
from eddyflow._src.scopes import name_scope
from eddyflow._src.tensor import Tensor, TensorSpec, convert_to_tensor


def _row_count(tensors: list[Tensor]) -> Tensor:
    if not tensors or any(tensor.shape.rank == 0 for tensor in tensors):
        raise ValueError("vectorized_map: `elems` must hold one or more tensors, each of rank 1 or more.")
    return functools.reduce(ops.BroadcastArgs, [ops.Shape(tensor)[:1] for tensor in tensors])[0]


def _map_rows(fn: Callable[[Any], Any], elems: Any) -> Any:
    tensors = nest.flatten(elems)
    count = _row_count(tensors)
    specs = nest.map_structure(lambda tensor: TensorSpec(tensor.shape[1:], tensor.dtype.base_dtype), elems)
    # A trace says what comes out before the loop is built.
    traced = function(lambda rows: fn(rows)).get_concrete_function(specs)
    outputs = nest.flatten(traced.structured_outputs)

    def step(index: Tensor) -> list[Tensor]:
        rows = [tensor[ops.Minimum(index, ops.Shape(tensor)[0] - 1)] for tensor in tensors]
        return [leaf for leaf in nest.flatten(traced(nest.pack_sequence_as(elems, rows))) if leaf is not None]

    signature = [TensorSpec.from_tensor(output) for output in outputs if output is not None]
    stacked = iter(map_fn(step, index_range(count), fn_output_signature=signature))
    return nest.pack_sequence_as(
        traced.structured_outputs, [None if leaf is None else next(stacked) for leaf in outputs]
    )


def vectorized_map(fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True) -> Any:
    """The results of `fn` on each row of `elems`, stacked. A tensor with one row gives it to every call.

    It runs as one compiled loop, so `fn` may hold any op.
    """
    with name_scope(None, "pfor", elems):
        elems = nest.map_structure(convert_to_tensor, elems)
        run = functools.partial(_map_rows, fn)
        return function(run, autograph=False)(elems) if executing_eagerly() else run(elems)
