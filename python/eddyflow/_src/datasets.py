"""`tf.data`, so far for data in memory.

A dataset is a recipe for a cursor whose position is a few int64 scalars. A `for` over one is therefore an ordinary loop
of the graph, and an iterator is one variable that holds a position.
"""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable
from collections.abc import Iterator as PythonIterator
from typing import Any

from eddyflow import _core
from eddyflow._src import array_ops, cursors, dtypes, nest
from eddyflow._src.branches import build_cond
from eddyflow._src.cursors import Counter, Cursor, Mapped, Position, Zipped
from eddyflow._src.errors import OutOfRangeError
from eddyflow._src.function import Function
from eddyflow._src.graph import executing_eagerly, outermost_graph, using
from eddyflow._src.loops import build_loop
from eddyflow._src.raw import ops
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor, TensorSpec, convert_to_tensor, get_static_value
from eddyflow._src.tensor_array import TensorArray


def _int64(value: Any) -> Tensor:
    return ops.Cast(convert_to_tensor(value, dtype_hint=dtypes.int64), DstT=dtypes.int64)


def _element(value: Any) -> Any:
    """Tuples and dicts are structure. A list is a tensor."""
    if isinstance(value, dict):
        return nest.sequence_like(value, {key: _element(member) for key, member in value.items()})
    return nest.sequence_like(value, [*map(_element, value)]) if isinstance(value, tuple) else convert_to_tensor(value)


def _as_arguments(element: Any) -> tuple[Any, ...]:
    return element if type(element) is tuple else (element,)


class _Repeated(Cursor):
    """Its position ends with the number of passes that are finished."""

    def __init__(self, source: Cursor, count: Tensor) -> None:
        self._source, self._count, self.width = source, count, source.width + 1

    def start(self) -> list[Tensor]:
        return [*self._source.start(), _int64(0)]

    def has_next(self, position: Position) -> Any:
        return cursors.all_of([self._source.has_next(position[:-1]), ops.NotEqual(position[-1], self._count)])

    def next(self, position: Position) -> tuple[Any, list[Tensor]]:
        item, following = self._source.next(position[:-1])
        goes_on = self._source.has_next(following)
        return item, build_cond(
            goes_on, lambda: [*following, position[-1]], lambda: [*self._source.start(), position[-1] + 1]
        )


class _Batched(Cursor):
    def __init__(self, source: Cursor, size: Tensor, spec: Any) -> None:
        self._source, self._size, self._spec, self.width = source, size, spec, source.width

    def start(self) -> list[Tensor]:
        return self._source.start()

    def has_next(self, position: Position) -> Any:
        return self._source.has_next(position)

    def next(self, position: Position) -> tuple[Any, list[Tensor]]:
        def add_row(row: Tensor, position: Position, arrays: list[TensorArray]) -> list[Any]:
            item, following = self._source.next(position)
            return [row + 1, following, [a.write(row, x) for a, x in zip(arrays, nest.flatten(item), strict=True)]]

        def has_room(row: Tensor, position: Position, _: Any) -> Tensor:
            return cursors.all_of([_int64(row) < self._size, self._source.has_next(position)])

        specs = nest.flatten(self._spec)
        empty = [TensorArray(spec.dtype, 0, dynamic_size=True, element_shape=spec.shape[1:]) for spec in specs]
        _, following, arrays = build_loop(has_room, add_row, [0, list(position), empty])
        return nest.pack_sequence_as(self._spec, [array.stack() for array in arrays]), following


class Dataset(cursors.Traversable):
    """A sequence of tensors, or of tuples or dicts of them."""

    def __init__(self, make_cursor: Callable[[], Cursor], element_spec: Any, size: Callable[[], Any]) -> None:
        """`size` gives the number of elements as an int64, or -1 if there is no end."""
        self._make_cursor, self.element_spec, self._size = make_cursor, element_spec, size

    def _cursor(self) -> Cursor:
        return self._make_cursor()

    @staticmethod
    def range(*args: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Dataset:
        if not 1 <= len(args) <= 3:
            raise ValueError(f"range takes a stop, or a start, a stop and perhaps a step, but got {len(args)} values.")
        start, stop, step = map(_int64, (0, *args, 1)[len(args) > 1 :][:3])
        if get_static_value(step) == 0:
            raise ValueError("range: the step must not be 0.")
        dtype = dtypes.as_dtype(output_type)
        return Dataset(
            lambda: Mapped(cursors.over_range(start, stop, step), lambda number: ops.Cast(number, DstT=dtype)),
            TensorSpec([], dtype),
            lambda: ops.Maximum(cursors.range_length(start, stop, step), 0),
        )

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        element = _element(tensors)
        spec = nest.map_structure(TensorSpec.from_tensor, element)
        return Dataset(lambda: Mapped(Counter(0, _int64(1)), lambda _: element), spec, lambda: _int64(1))

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        whole = _element(tensors)
        leaves = nest.flatten(whole)
        if any(leaf.ndim == 0 for leaf in leaves) or len({(leaf._dims or (None,))[0] for leaf in leaves} - {None}) > 1:
            shapes = ", ".join(str(leaf.shape) for leaf in leaves)
            raise ValueError(f"from_tensor_slices: the tensors must have as many rows each, but have shapes {shapes}.")
        size = _int64(cursors.length(leaves[0]))
        return Dataset(
            lambda: Mapped(Counter(0, size), lambda row: nest.map_structure(lambda leaf: leaf[row], whole)),
            nest.map_structure(lambda leaf: TensorSpec(leaf.shape[1:], leaf.dtype), whole),
            lambda: size,
        )

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        structure = datasets if datasets is not None else args[0] if len(args) == 1 else args
        sources = nest.flatten(structure)
        if not all(isinstance(source, Dataset) for source in sources):
            raise TypeError(f"zip takes datasets, or a tuple or dict of them, but got {structure!r}.")

        def cursor() -> Cursor:
            zipped = Zipped([source._cursor() for source in sources])
            return Mapped(zipped, functools.partial(nest.pack_sequence_as, structure))

        spec = nest.map_structure(lambda source: source.element_spec, structure)
        return Dataset(cursor, spec, lambda: functools.reduce(_shorter, [source._size() for source in sources]))

    def enumerate(self, start: Any = 0, name: str | None = None) -> Dataset:
        first = _int64(start)
        spec = TensorSpec([], dtypes.int64), self.element_spec
        return Dataset(lambda: Zipped([Counter(first), self._cursor()]), spec, self._size)

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        traced = Function(map_func).get_concrete_function(*_as_arguments(self.element_spec))

        def as_element(result: Any) -> Any:
            return tuple(result) if isinstance(result, list) else result

        return Dataset(
            lambda: Mapped(self._cursor(), lambda item: as_element(traced(*_as_arguments(item)))),
            nest.map_structure(TensorSpec.from_tensor, as_element(traced.structured_outputs)),
            self._size,
        )

    def take(self, count: Any, name: str | None = None) -> Dataset:
        given = _int64(count)
        limit = ops.SelectV2(given < 0, dtypes.int64.max, given)
        return Dataset(
            lambda: cursors.limited(self._cursor(), limit), self.element_spec, lambda: _shorter(self._size(), given)
        )

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        passes = _int64(-1 if count is None else count)

        def size() -> Tensor:
            once = self._size()
            endless = ops.LogicalAnd(ops.Minimum(once, passes) < 0, ops.NotEqual(once * passes, 0))
            return ops.SelectV2(endless, _int64(-1), once * passes)

        return Dataset(lambda: _Repeated(self._cursor(), passes), self.element_spec, size)

    def batch(
        self,
        batch_size: Any,
        drop_remainder: bool = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        rows, known = _int64(batch_size), get_static_value(batch_size)
        if known is not None and known < 1:
            raise ValueError(f"batch: `batch_size` must be positive, but is {known}.")
        first = TensorShape([known if drop_remainder else None])
        spec = nest.map_structure(lambda each: TensorSpec(first.concatenate(each.shape), each.dtype), self.element_spec)

        def size() -> Tensor:
            count = self._size()
            return ops.SelectV2(count < 0, count, (count if drop_remainder else count + rows - 1) // rows)

        def with_shapes(batch: Any) -> Any:
            nest.map_structure(lambda leaf, each: leaf.set_shape(each.shape), batch, spec)
            return batch

        batches = Dataset(lambda: Mapped(_Batched(self._cursor(), rows, spec), with_shapes), spec, size)
        return batches.take(size()) if drop_remainder else batches

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        """Elements are computed when they are asked for."""
        return self

    def reduce(self, initial_state: Any, reduce_func: Callable[[Any, Any], Any], name: str | None = None) -> Any:
        def reduce_elements(state: Any) -> Any:
            for element in self:
                state = reduce_func(state, element)
            return state

        return Function(reduce_elements)(nest.map_structure(convert_to_tensor, initial_state))

    def cardinality(self) -> Tensor:
        size: Tensor = self._size()
        return size

    def __len__(self) -> int:
        if (size := get_static_value(self._size())) is None or size < 0:
            raise TypeError("The dataset is infinite, or its length is not known yet. Use `cardinality()`.")
        return int(size)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator:
        return Iterator(self)

    def as_numpy_iterator(self) -> PythonIterator[Any]:
        return (nest.map_structure(lambda leaf: leaf.numpy(), element) for element in self)

    def _packed(self, cursor: Cursor, position: Position) -> Tensor:
        """An iterator's state: a position, and then whether it has an element."""
        return array_ops.stack([*position, _int64(convert_to_tensor(cursor.has_next(position)))])

    def _first_state(self) -> Tensor:
        cursor = self._cursor()
        return self._packed(cursor, cursor.start())

    def _advance(self, state: Tensor) -> tuple[Any, Tensor]:
        cursor = self._cursor()
        element, following = cursor.next(array_ops.unstack(state)[:-1])
        return element, self._packed(cursor, following)

    @functools.cached_property
    def _traced(self) -> tuple[Any, Any]:
        """`_first_state` and `_advance`, for eager iterators."""
        first = Function(self._first_state, autograph=False).get_concrete_function()
        return first, Function(self._advance, autograph=False).get_concrete_function(TensorSpec.from_tensor(first()))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"tf.data.Dataset.{name} is not implemented in Eddyflow")

    def __repr__(self) -> str:
        return f"<Dataset element_spec={self.element_spec!r}>"


def _shorter(a: Tensor, b: Tensor) -> Tensor:
    return ops.SelectV2(ops.Minimum(a, b) < 0, ops.Maximum(a, b), ops.Minimum(a, b))


class Iterator(cursors.Traversable, Cursor):
    """One pass over a dataset, which eager code and functions may share."""

    width = 0

    def __init__(self, dataset: Dataset) -> None:
        if outermost_graph() is not None:
            raise RuntimeError("A dataset can be iterated over only in eager mode, or inside a tf.function.")
        self._dataset, self.element_spec = dataset, dataset.element_spec
        state = dataset._traced[0]() if executing_eagerly() else dataset._first_state()
        with using(None):
            self._handle = _core.make_variable(
                "iterator", array_ops.zeros(state.shape, dtypes.int64), state._dims, False
            )
        if not executing_eagerly():
            # Each run of the function gets a variable of its own.
            self._handle = ops.Snapshot(self._handle)
        ops.AssignVariableOp.effect(self._handle, state)

    def _cursor(self) -> Cursor:
        return self

    def start(self) -> list[Tensor]:
        return []

    def has_next(self, position: Position) -> Any:
        return ops.ReadVariableOp(self._handle)[-1] > 0

    def next(self, position: Position) -> tuple[Any, list[Tensor]]:
        element, state = self._dataset._advance(ops.ReadVariableOp(self._handle))
        ops.AssignVariableOp.effect(self._handle, state)
        return element, []

    def get_next(self) -> Any:
        if not executing_eagerly():
            ops.IteratorCheckHasNext.effect(self.has_next([]))
            return self.next([])[0]
        try:
            return builtins.next(self)
        except StopIteration:
            raise OutOfRangeError(None, None, "End of sequence") from None

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        if not executing_eagerly():
            return self.get_next()
        state = ops.ReadVariableOp(self._handle)
        if not state._value(False)[-1]:
            raise StopIteration
        element, state = self._dataset._traced[1](state)
        ops.AssignVariableOp.effect(self._handle, state)
        return element
