"""Lists, dicts and attributes: notes their changes, and lets Python use a list that a tensor has made grow."""

from collections.abc import Callable
from typing import Any

from eddyflow._src import array_ops, math_ops
from eddyflow._src.autograph import places
from eddyflow._src.autograph.forms import Mismatch, TensorItems, holds_tensor_items
from eddyflow._src.errors import OperatorNotAllowedInGraphError
from eddyflow._src.loops import build_loop
from eddyflow._src.raw import ops
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor, get_static_value, is_tensor

_UNKNOWN_LENGTH = (
    "a list that has grown under a tensor's control, whose length is not known while tracing. Use `for`, `len`, an "
    "index, `append`, `extend`, `pop()`, tf.stack or tf.concat."
)


def unrolled(items: Any) -> Any:
    """What Python is about to go through by itself."""
    if holds_tensor_items(items):
        raise OperatorNotAllowedInGraphError(f"Python cannot go through {_UNKNOWN_LENGTH}")
    return items


def list_method(method: Any) -> Any:
    """What to call for a method of a list."""
    items, name = method.__self__, method.__name__
    if name not in ("copy", "count", "index"):
        places.note(places.Contents(items, "a list"))
    if name in ("append", "extend", "clear", "copy") or not holds_tensor_items(items):
        return method

    def pop(index: Any = -1) -> Any:
        if name != "pop" or is_tensor(index) or index != -1:
            raise OperatorNotAllowedInGraphError(f"This use of `{name}` is not implemented for {_UNKNOWN_LENGTH}")
        if not isinstance(items[-1], TensorItems):
            return method()
        gathered = TensorItems.of(items)
        items[:] = [TensorItems(gathered.element, gathered.size - 1, gathered.arrays)]
        return gathered.read(gathered.size - 1)

    return pop if name == "pop" else lambda *args, **kwargs: pop()


def dict_method(method: Any) -> Any:
    """What to call for a method of a dict."""
    owner, name = method.__self__, method.__name__
    if not places.is_recording() or name not in ("clear", "pop", "popitem", "setdefault", "update"):
        return method

    def call(*args: Any, **kwargs: Any) -> Any:
        if name == "update":
            args, kwargs = (dict(*args, **kwargs),), {}
        for key in args[0] if name == "update" else args[:1] or list(owner):
            places.note(places.member(owner, places.Item, key, "a dict"))
        return method(*args, **kwargs)

    return call


class _Subscripted:
    """Stands for the `owner` of `owner[key]`."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, key: Any) -> Any:
        owner = self._owner
        if not holds_tensor_items(owner) or (isinstance(key, slice) and key == slice(None)):
            return owner[key]
        if isinstance(key, slice):
            return TensorItems.of(owner).stack()[key]
        if not is_tensor(key) and key == -1 and not isinstance(owner[-1], TensorItems):
            return owner[-1]
        gathered = TensorItems.of(owner)
        return gathered.read(gathered.position(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        owner = self._owner
        places.note(places.member(owner, places.Item, key, f"a {type(owner).__name__}"))
        if isinstance(key, slice) or not holds_tensor_items(owner):
            unrolled(owner)[key] = value
            return
        try:
            owner[:] = [TensorItems.of(owner).replaced(key, value)]
        except Mismatch as mismatch:
            raise mismatch.error("so far", "now") from None

    def __delitem__(self, key: Any) -> None:
        places.note(places.member(self._owner, places.Item, key, f"a {type(self._owner).__name__}"))
        del unrolled(self._owner)[key]


def indexed(owner: Any) -> Any:
    return _Subscripted(owner) if holds_tensor_items(owner) else owner


def stored_into(owner: Any) -> Any:
    is_watched = places.is_recording() and isinstance(owner, (list, dict))
    return _Subscripted(owner) if is_watched or holds_tensor_items(owner) else owner


def changing(owner: Any, attribute: str) -> Any:
    """Comes before `owner.attribute` is assigned."""
    if places.is_recording() and not isinstance(getattr(type(owner), attribute, None), property):
        place = places.Attribute(owner, attribute, f"{type(owner).__name__}.{attribute}")
        places.note(place)
        added_to(place.get(), None)
    return owner


def added_to(target: Any, value: Any) -> Any:
    """Gives the `value` of `target += value`, which changes a list in place."""
    if isinstance(target, list):
        places.note(places.Contents(target, "a list"))
    return value


def with_stacked_lists(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls one of the API's functions, with a tensor for each list that has grown under a tensor's control."""
    if not any(map(holds_tensor_items, (*args, *kwargs.values()))):
        return function(*args, **kwargs)
    if (joiner := _JOINERS.get(function)) is not None:
        return joiner(*args, **kwargs)

    def stacked(value: Any) -> Any:
        return TensorItems.of(value).stack() if holds_tensor_items(value) else value

    return function(*map(stacked, args), **{name: stacked(value) for name, value in kwargs.items()})


def _stack(values: list[Any], axis: int = 0, name: str | None = None) -> Tensor:
    stacked = TensorItems.of(values).stack()
    if axis == 0:
        return stacked
    order = [*range(1, len(stacked.shape))]
    order.insert(range(len(stacked.shape))[axis], 0)
    return array_ops.transpose(stacked, order)


def _concat(values: list[Any], axis: Any, name: str | None = None) -> Tensor:
    items = TensorItems.of(values)
    first = items.read(0)
    dims = first.shape.as_list()
    axis = range(len(dims))[int(get_static_value(axis))]
    shape = TensorShape([*dims[:axis], None, *dims[axis + 1 :]])

    def join(index: Tensor, joined: Tensor) -> list[Tensor]:
        return [index + 1, array_ops.concat([joined, items.read(index)], axis)]

    joined: Tensor
    if dims[axis] is None:
        joined = build_loop(lambda index, _: index < items.size, join, [1, first], invariants=[(), shape])[1]
    else:
        sizes = array_ops.shape(first)
        sizes = array_ops.concat([sizes[:axis], [items.size * dims[axis]], sizes[axis + 1 :]], 0)
        joined = ops.Reshape(_stack([items], axis), sizes)
    joined.set_shape(shape)
    return joined


_JOINERS: dict[Any, Callable[..., Tensor]] = {
    array_ops.stack: _stack,
    array_ops.concat: _concat,
    math_ops.add_n: lambda inputs, name=None: math_ops.reduce_sum(TensorItems.of(inputs).stack(), 0),
}
