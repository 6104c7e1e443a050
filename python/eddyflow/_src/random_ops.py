"""Random tensors, from TensorFlow's seeded streams."""

import random
from collections.abc import Callable
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes
from eddyflow._src.dtypes import as_dtype
from eddyflow._src.graph import Graph, outermost_graph
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.tensor import Tensor, convert_to_tensor

_SEED_LIMIT = 2**31 - 1
_DEFAULT_GLOBAL_SEED = 87654321


class _EagerSeeds:
    def __init__(self, seed: int | None) -> None:
        self.seed = seed
        self.op_seeds = random.Random(seed)
        #: Eager calls with the same seeds continue one stream.
        self.streams: dict[tuple[int, int], Tensor] = {}


_eager = _EagerSeeds(None)


def set_seed(seed: int | None) -> None:
    global _eager
    graph = outermost_graph()
    if graph is None:
        _eager = _EagerSeeds(seed)
    else:
        graph.seed = seed


def _next_op_seed(graph: Graph | None) -> int:
    if graph is None:
        return _eager.op_seeds.randint(0, _SEED_LIMIT)
    while graph._outer is not None:
        graph = graph._outer
    graph._next_op_seed += 1
    return graph._next_op_seed - 1


def _seeds(op_seed: int | None) -> tuple[int, int]:
    """The two seeds of a new op. Two zeros mean that it has none."""
    global_seed = (outermost_graph() or _eager).seed
    if global_seed is None and op_seed is None:
        return 0, 0
    if op_seed is None:
        op_seed = _next_op_seed(_core.current_graph())
    seeds = int(_DEFAULT_GLOBAL_SEED if global_seed is None else global_seed) % _SEED_LIMIT, int(op_seed) % _SEED_LIMIT
    return (0, _SEED_LIMIT) if seeds == (0, 0) else seeds


def _draw(op: _core.Op, inputs: list[Any], op_seed: int | None, **attrs: Any) -> Tensor:
    seeds = _seeds(op_seed)
    graph = _core.current_graph()
    if outermost_graph() is not None:
        return op(*inputs, seed=seeds[0], seed2=seeds[1], **attrs)
    if graph is not None or op_seed is None:
        return op(*inputs, _core.make_random_stream(*seeds), **attrs)
    if seeds not in _eager.streams:
        _eager.streams[seeds] = _core.make_random_stream(*seeds)
    return op(*inputs, _eager.streams[seeds], **attrs)


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    dtype = as_dtype(dtype).base_dtype
    if maxval is None and dtype.is_integer:
        raise ValueError(f"Must specify maxval for integer dtype {dtype!r}")
    with op_scope(name, "random_uniform", shape, minval, maxval) as name:
        low = convert_to_tensor(minval, dtype, name="min")
        high = convert_to_tensor(1 if maxval is None else maxval, dtype, name="max")
        if dtype.is_integer:
            return _draw(ops.RandomUniformInt, [shape, low, high], seed, name=name)
        return ops.AddV2(_draw(ops.RandomUniform, [shape], seed, dtype=dtype) * (high - low), low, name=name)


def _scaled(op: _core.Op, default_name: str) -> Callable[..., Tensor]:
    def sample(
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        seed: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        with op_scope(name, default_name, shape, mean, stddev) as name:
            return ops.AddV2(_draw(op, [shape], seed, dtype=as_dtype(dtype).base_dtype) * stddev, mean, name=name)

    return sample


normal = _scaled(ops.RandomStandardNormal, "random_normal")
truncated_normal = _scaled(ops.TruncatedNormal, "truncated_normal")
