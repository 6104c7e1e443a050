"""Which stream a stateful random op draws from."""

import random
import weakref
from collections.abc import Sequence
from typing import Any

from eddyflow import _core
from eddyflow._src.graph import Graph, outermost_graph
from eddyflow._src.tensor import Tensor

_SEED_LIMIT = 2**31 - 1
_DEFAULT_GLOBAL_SEED = 87654321


class _EagerSeeds:
    def __init__(self, seed: int | None) -> None:
        self.seed = seed
        self.op_seeds = random.Random(seed)
        #: Eager calls of one op with the same seeds and dtypes continue one stream.
        self.streams: dict[tuple[Any, ...], Tensor] = {}


_eager = _EagerSeeds(None)
#: The streams of the seeded ops in each function, which start again when the global seed is set.
_function_streams: weakref.WeakKeyDictionary[Graph, list[Tensor]] = weakref.WeakKeyDictionary()


def set_seed(seed: int | None) -> None:
    """In a graph or a function, this is the seed of that graph alone."""
    global _eager
    if (graph := _core.current_graph()) is not None:
        graph.seed = seed
        return
    _eager = _EagerSeeds(seed)
    for streams in list(_function_streams.values()):
        for stream in streams:
            _core.restart_random_stream(stream)


def _global_seed(graph: Graph | None) -> int | None:
    while graph is not None and graph.seed is None and graph.building_function:
        graph = graph._outer
    return (graph or _eager).seed


def _next_op_seed(graph: Graph | None) -> int:
    if graph is None:
        return _eager.op_seeds.randint(0, _SEED_LIMIT)
    while graph._outer is not None:
        graph = graph._outer
    graph._next_op_seed += 1
    return graph._next_op_seed - 1


def get_seed(op_seed: int | None) -> tuple[int, int] | tuple[None, None]:
    """The two seeds of a new op."""
    graph = _core.current_graph()
    global_seed = _global_seed(graph)
    if global_seed is None and op_seed is None:
        return None, None
    if op_seed is None:
        op_seed = _next_op_seed(graph)
    seeds = int(_DEFAULT_GLOBAL_SEED if global_seed is None else global_seed) % _SEED_LIMIT, int(op_seed) % _SEED_LIMIT
    return (0, _SEED_LIMIT) if seeds == (0, 0) else seeds


def draw(op: _core.Op, inputs: Sequence[Any], op_seed: int | None, attrs: dict[str, Any]) -> Tensor:
    first, second = get_seed(op_seed)
    seeds = first or 0, second or 0
    graph = _core.current_graph()
    if graph is not None and outermost_graph() is not None:
        return op(*inputs, seed=seeds[0], seed2=seeds[1], **attrs)
    if graph is None and op_seed is not None:
        key = op.name, seeds, attrs.get("dtype"), *(getattr(value, "dtype", None) for value in inputs[1:])
        if key not in _eager.streams:
            _eager.streams[key] = _core.make_random_stream(*seeds)
        return op(*inputs, _eager.streams[key], **attrs)
    stream = _core.make_random_stream(*seeds)
    if graph is not None and first is not None:
        _function_streams.setdefault(graph, []).append(stream)
    return op(*inputs, stream, **attrs)
