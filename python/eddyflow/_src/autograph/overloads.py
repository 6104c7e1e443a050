"""Python's built-in functions on tensors. Each overload gives NotImplemented to leave a call to Python."""

import builtins
import functools
from collections.abc import Callable, Generator, Iterator
from typing import Any

from eddyflow._src import array_ops, cursors, dtypes, math_ops
from eddyflow._src.autograph import branches
from eddyflow._src.autograph.branches import is_symbolic, truth
from eddyflow._src.autograph.containers import unrolled
from eddyflow._src.autograph.forms import TensorItems, holds_tensor_items
from eddyflow._src.autograph.loops import cursor_over
from eddyflow._src.callbacks import py_function
from eddyflow._src.errors import OperatorNotAllowedInGraphError
from eddyflow._src.graph import executing_eagerly
from eddyflow._src.raw import ops
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor, convert_to_tensor, get_static_value, is_tensor
from eddyflow._src.tensor_array import TensorArray


def _is_staged(items: Any) -> bool:
    """Whether it is a sequence that Python cannot go through while tracing."""
    is_traversable = isinstance(items, cursors.Traversable) and not executing_eagerly()
    return is_traversable or is_symbolic(items) or holds_tensor_items(items)


def _as_tensor(items: Any) -> Tensor | None:
    if holds_tensor_items(items):
        return TensorItems.of(items).stack()
    return convert_to_tensor(items) if is_symbolic(items) else None


class _Derived(cursors.Traversable):
    """What `zip` and its like give. Anything but a `for` statement gets Python's own, which unrolls."""

    def __init__(
        self, cursor: Callable[[], cursors.Cursor], plain: Callable[..., Iterator[Any]], *sources: Any
    ) -> None:
        self._make_cursor, self._plain, self._sources = cursor, plain, sources

    def _cursor(self) -> cursors.Cursor:
        return self._make_cursor()

    @functools.cached_property
    def _iterator(self) -> Iterator[Any]:
        return self._plain(*map(unrolled, self._sources))

    def __iter__(self) -> Iterator[Any]:
        return self._iterator

    def __next__(self) -> Any:
        raise OperatorNotAllowedInGraphError("Only a `for` can go through a zip or enumeration of symbolic tensors.")


def _cursor(items: Any) -> cursors.Cursor:
    cursor = (
        cursors.over_range(*map(convert_to_tensor, (items.start, items.stop, items.step)))
        if isinstance(items, range)
        else cursor_over(items)
    )
    assert cursor is not None
    return cursor


def _zip(*sources: Any, strict: bool = False) -> Any:
    if not any(map(_is_staged, sources)):
        return NotImplemented
    if strict or not all(_is_staged(source) or is_tensor(source) or isinstance(source, range) for source in sources):
        return zip(*map(unrolled, sources), strict=strict)
    return _Derived(lambda: cursors.Zipped([*map(_cursor, sources)]), zip, *sources)


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if not _is_staged(iterable):
        return NotImplemented
    if hasattr(iterable, "enumerate"):
        return iterable.enumerate(start)
    dtype = dtypes.int64 if hasattr(iterable, "element_spec") else dtypes.int32

    def cursor() -> cursors.Cursor:
        return cursors.Zipped([cursors.Counter(convert_to_tensor(start, dtype_hint=dtype)), _cursor(iterable)])

    return _Derived(cursor, lambda items: enumerate(items, start), iterable)


def _reversed(items: Any) -> Any:
    if holds_tensor_items(items):
        gathered = TensorItems.of(items)
        backward = cursors.Mapped(cursors.Counter(0, gathered.size), lambda k: gathered.read(gathered.size - 1 - k))
        return _Derived(lambda: backward, reversed, items)
    return array_ops.reverse(items, [0]) if is_symbolic(items) else NotImplemented


def _len(items: Any) -> Any:
    if isinstance(items, TensorArray):
        return items.size()
    if holds_tensor_items(items):
        return TensorItems.of(items).size
    return cursors.length(convert_to_tensor(items)) if is_symbolic(items) else NotImplemented


def _range(*bounds: Any) -> Any:
    if executing_eagerly() or not any(map(is_tensor, bounds)):
        return NotImplemented
    start, limit, delta = (0, *bounds, 1)[len(bounds) > 1 :][:3]
    dtype = next(filter(is_tensor, bounds)).dtype.base_dtype
    start, limit = (math_ops.cast(bound, dtype) for bound in (start, limit))
    # Python's range may be empty, where tf.range would fail.
    step = get_static_value(delta)
    if step is None:
        limit = ops.SelectV2(delta > 0, ops.Maximum(start, limit), ops.Minimum(start, limit))
    else:
        limit = (ops.Maximum if step > 0 else ops.Minimum)(start, limit)
    return array_ops.range(start, limit, delta)


def _number(dtype: dtypes.DType) -> Callable[..., Any]:
    return lambda *args: math_ops.cast(args[0], dtype) if len(args) == 1 and is_symbolic(args[0]) else NotImplemented


def _check_scalars(shapes: list[TensorShape]) -> None:
    for shape in shapes:
        if shape.rank:
            raise ValueError(
                f"Python's min and max compare scalars, and not tensors of shape {shape}. Use tf.minimum, tf.maximum, "
                "tf.reduce_min or tf.reduce_max."
            )


def _extreme(
    builtin: Callable[..., Any], reduce: Callable[..., Tensor], op: Callable[..., Tensor]
) -> Callable[..., Any]:
    def extreme(*args: Any, **options: Any) -> Any:
        if options or not args:
            return NotImplemented
        if len(args) == 1 and (tensor := _as_tensor(args[0])) is not None:
            cursors.length(tensor)
            _check_scalars([tensor.shape[1:]])
            return reduce(tensor)
        values = args[0] if len(args) == 1 else args
        if isinstance(values, Generator):
            values = list(values)
            if not any(map(is_symbolic, values)):
                return builtin(values)
        if not isinstance(values, (list, tuple)) or not any(map(is_symbolic, values)):
            return NotImplemented
        _check_scalars([value.shape for value in filter(is_tensor, values)])
        return functools.reduce(op, sorted(values, key=lambda value: not is_tensor(value)))

    return extreme


def _sum(items: Any, start: Any = 0) -> Any:
    tensor = _as_tensor(items)
    return NotImplemented if tensor is None else start + math_ops.reduce_sum(tensor, 0)


def _quantifier(stops_at: bool, reduce: Callable[..., Tensor], op: Callable[..., Tensor]) -> Callable[..., Any]:
    def quantify(items: Any) -> Any:
        if (tensor := _as_tensor(items)) is not None:
            return reduce(math_ops.cast(tensor, dtypes.bool))
        undecided = []
        for condition in map(truth, items):
            if condition is stops_at:
                return stops_at
            if not isinstance(condition, bool):
                undecided.append(condition)
        return functools.reduce(op, undecided) if undecided else not stops_at

    return quantify


def _next(iterator: Any, *default: Any) -> Any:
    if not (default and hasattr(iterator, "element_spec") and _is_staged(iterator)):
        return NotImplemented
    return branches.choose(iterator._cursor().has_next([]), iterator.get_next, lambda: default[0])


def _overloaded(builtin: Any, overload: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        result = overload(*args, **kwargs)
        return builtin(*map(unrolled, args), **kwargs) if result is NotImplemented else result

    return call


def _left_to_python(*args: Any, **kwargs: Any) -> Any:
    return NotImplemented


_OVERLOADS: dict[str, Callable[..., Any]] = {
    "all": _quantifier(False, math_ops.reduce_all, ops.LogicalAnd),
    "any": _quantifier(True, math_ops.reduce_any, ops.LogicalOr),
    "bool": lambda value=False: truth(value),
    "enumerate": _enumerate,
    "float": _number(dtypes.float32),
    "int": lambda *args, **base: NotImplemented if base else _number(dtypes.int32)(*args),
    "len": _len,
    "max": _extreme(max, math_ops.reduce_max, ops.Maximum),
    "min": _extreme(min, math_ops.reduce_min, ops.Minimum),
    "next": _next,
    "range": _range,
    "reversed": _reversed,
    "sum": _sum,
    "zip": _zip,
    **dict.fromkeys(("filter", "frozenset", "iter", "map", "set", "sorted", "tuple"), _left_to_python),
}
#: By the id of the built-in, since what is called need not be hashable.
OVERLOADS = {id(getattr(builtins, name)): _overloaded(getattr(builtins, name), _OVERLOADS[name]) for name in _OVERLOADS}


def staged_print(*values: Any, **options: Any) -> None:
    """Python's `print`, of the values that the tensors have when the graph runs."""
    tensors = [value for value in values if is_tensor(value)]
    if not any(map(is_symbolic, tensors)):
        return print(*values, **options)

    def show(*arrays: Any) -> None:
        remaining = iter(arrays)
        print(*(next(remaining).numpy() if is_tensor(value) else value for value in values), **options)

    py_function(show, tensors, [])
