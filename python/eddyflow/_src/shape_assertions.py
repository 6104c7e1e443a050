"""Checks on shapes. What static shapes settle raises a ValueError at once, and the rest at run time."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from eddyflow._src import dtypes
from eddyflow._src.assertions import Assert, label, passed, prefix
from eddyflow._src.control_flow import group
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.sparse import SparseTensor
from eddyflow._src.tensor import Tensor, convert_to_tensor, get_static_value, is_tensor


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """`x`, with `shape` added to its static shape, and checked when it runs."""
    return ops.EnsureShape(x, shape=TensorShape(shape), name=name)


class _Measured:
    """A tensor's rank and sizes: each an int if it is known already, or else a scalar tensor."""

    def __init__(self, x: Any) -> None:
        self._x = x if isinstance(x, SparseTensor) else convert_to_tensor(x, name="x")
        self.static = self._x.shape
        self.label = "Tensor " + label(x.values if isinstance(x, SparseTensor) else self._x)  # type: ignore[arg-type]

    @functools.cached_property
    def shape(self) -> Tensor:
        x = self._x
        return ops.Cast(x.dense_shape, DstT=dtypes.int32) if isinstance(x, SparseTensor) else ops.Shape(x)

    @property
    def rank(self) -> Any:
        return ops.Size(self.shape) if self.static.rank is None else self.static.rank

    def size(self, axis: int, scalar_as_vector: bool) -> Any:
        if self.static.rank is None:
            padded = ops.ConcatV2([1], self.shape, 0) if axis < 0 else ops.ConcatV2(self.shape, [1], 0)
            return (padded if scalar_as_vector else self.shape)[axis]
        size = (self.static.as_list() or [1])[axis]
        return self.shape[axis] if size is None else size


def _equal(a: Any, b: Any) -> Any:
    return ops.Equal(a, b) if is_tensor(a) or is_tensor(b) else a == b


def _any(truths: list[Any]) -> Any:
    return functools.reduce(operator.or_, truths, False)


def _check(holds: Any, x: _Measured, claim: list[Any], data: Any, summarize: Any, message: Any) -> Any:
    """An Operation, or None if `holds` is plainly true."""
    if is_tensor(holds):
        shown = [message or "", f"{x.label} {claim[0]}", *claim[1:], "Received shape: ", x.shape]
        return Assert(holds, shown if data is None else data, summarize)
    if not holds:
        text = " ".join(map(str, claim))
        raise ValueError(f"{prefix(message)}{x.label} {text}.  Received rank {x.static.rank}, shape {x.static}")
    return None


def _given_rank(rank: Any) -> Any:
    rank = convert_to_tensor(rank, name="rank")
    if rank.dtype.base_dtype is not dtypes.int32:
        raise TypeError(f"A rank must be of type {dtypes.int32!r}, but is of {rank.dtype!r}.")
    if rank.ndim:
        raise ValueError(f"Rank must be a scalar, but has shape {rank.shape}.")
    known = get_static_value(rank)
    return ensure_shape(rank, []) if known is None else int(known)


def _rank_check(default_name: str, words: str, holds: Callable[[Any, list[Any]], Any]) -> Callable[..., Any]:
    def check(x: Any, ranks: Any, data: Any, summarize: Any, message: Any, name: str | None) -> Any:
        with op_scope(name, default_name, x, ranks):
            measured, ranks = _Measured(x), [_given_rank(rank) for rank in ranks]
            return _check(holds(measured.rank, ranks), measured, [words, *ranks], data, summarize, message) or passed()

    return check


def _is_among(rank: Any, ranks: list[Any]) -> Any:
    return _any([_equal(rank, each) for each in ranks])


_exactly = _rank_check("assert_rank", "must have rank", _is_among)
_among = _rank_check("assert_rank_in", "must have rank in", _is_among)
_at_least = _rank_check("assert_rank_at_least", "must have rank at least", lambda rank, least: rank >= least[0])


def assert_rank_v1(
    x: Any, rank: Any, data: Any = None, summarize: Any = None, message: Any = None, name: str | None = None
) -> Any:
    return _exactly(x, [rank], data, summarize, message, name)


def assert_rank_at_least_v1(
    x: Any, rank: Any, data: Any = None, summarize: Any = None, message: Any = None, name: str | None = None
) -> Any:
    return _at_least(x, [rank], data, summarize, message, name)


def assert_rank_in_v1(
    x: Any, ranks: Any, data: Any = None, summarize: Any = None, message: Any = None, name: str | None = None
) -> Any:
    return _among(x, list(ranks), data, summarize, message, name)


def assert_rank(x: Any, rank: Any, message: Any = None, name: str | None = None) -> Any:
    return assert_rank_v1(x, rank, message=message, name=name)


def assert_rank_at_least(x: Any, rank: Any, message: Any = None, name: str | None = None) -> Any:
    return assert_rank_at_least_v1(x, rank, message=message, name=name)


def assert_rank_in(x: Any, ranks: Any, message: Any = None, name: str | None = None) -> Any:
    return assert_rank_in_v1(x, ranks, message=message, name=name)


def assert_scalar(tensor: Any, message: Any = None, name: str | None = None) -> None:
    assert_scalar_v1(tensor, name, message)


def assert_scalar_v1(tensor: Any, name: str | None = None, message: Any = None) -> Tensor:
    """Only the static shape counts."""
    found = convert_to_tensor(tensor, name=name)
    if found.ndim != 0:
        raise ValueError(f"{prefix(message)}Expected scalar shape for {label(found)}, saw shape: {found.shape}.")
    return found


def _fixed_size(symbol: Any) -> int | None:
    try:
        return int(symbol)
    except (TypeError, ValueError):
        return None


def _parse(spec: Any, x: _Measured) -> tuple[list[Any], bool]:
    """The symbols for the last axes, and whether there may be others before them."""
    if not hasattr(spec, "__iter__"):
        raise ValueError(f"{x.label}.  Specified shape must be an iterable of sizes and symbols, but is {spec!r}.")
    symbols = spec.as_list() if isinstance(spec, TensorShape) else list(spec)
    open_ends = [symbol is ... or (isinstance(symbol, str) and symbol == "*") for symbol in symbols]
    if any(open_ends[1:]):
        raise ValueError(f"{x.label}.  `...` or `*` may stand only first in a specified shape, not as in {spec!r}.")
    return (symbols[1:], True) if any(open_ends) else (symbols, False)


def _shape_claims(pairs: list[tuple[_Measured, list[Any], bool]]) -> Iterator[tuple[Any, _Measured, list[Any]]]:
    # A scalar counts as a vector of size 1.
    for x, symbols, is_open in pairs:
        if is_open and len(symbols) > 1:
            yield x.rank >= len(symbols), x, ["must have rank at least", len(symbols)]
        elif not is_open:
            ranks = [len(symbols)] if len(symbols) > 1 else [0, 1]
            yield _is_among(x.rank, ranks), x, ["must have rank" if len(ranks) == 1 else "must have rank in", *ranks]
    sizes: dict[Any, Any] = {}
    for x, symbols, is_open in pairs:
        for position, symbol in enumerate(symbols if symbols or is_open else [1]):
            if symbol is None or (isinstance(symbol, str) and symbol == "."):
                continue
            axis = position - len(symbols) if is_open else position
            size, fixed = x.size(axis, scalar_as_vector=len(symbols) <= 1), _fixed_size(symbol)
            if fixed is None and symbol not in sizes:
                sizes[symbol] = size
            else:
                wanted = sizes[symbol] if fixed is None else fixed
                yield _equal(size, wanted), x, [f"dimension {axis} must have size", wanted]


def assert_shapes(
    shapes: Any, data: Any = None, summarize: Any = None, message: Any = None, name: str | None = None
) -> Any:
    """Takes pairs of a tensor and a shape such as `("N", 3)`. Equal symbols stand for equal sizes, None and "." for
    any size, and a leading `...` or "*" for any outer axes."""
    given = [pair for pair in (shapes.items() if isinstance(shapes, Mapping) else shapes) if pair[1] is not None]
    with op_scope(name, "assert_shapes", [x for x, _ in given]):
        measured = [_Measured(x) for x, _ in given]
        pairs = [(x, *_parse(spec, x)) for x, (_, spec) in zip(measured, given, strict=True)]
        checks = [_check(*claim, data, summarize, message) for claim in _shape_claims(pairs)]
        return group(*filter(None, checks))
