"""Loops over the rows of tensors: map_fn, scan, foldl and foldr."""

from collections.abc import Callable
from typing import Any

from eddyflow._src import behavior, nest
from eddyflow._src.graph import executing_eagerly
from eddyflow._src.loops import while_loop
from eddyflow._src.raw import ops
from eddyflow._src.scopes import name_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor, TensorSpec, convert_to_tensor
from eddyflow._src.tensor_array import TensorArray


class _Rows:
    """A structure of tensors, taken apart along their first axes."""

    def __init__(self, caller: str, fn: Any, elems: Any) -> None:
        if not callable(fn):
            raise TypeError(f"{caller}: `fn` must be callable, but is {fn!r}.")
        leaves = nest.flatten(elems)
        if any(isinstance(leaf, nest.Composite) for leaf in leaves):
            raise (NotImplementedError if behavior.control_flow_v2 else TypeError)(
                f"{caller}: a sparse tensor in `elems` is not implemented. Map its values, or make it dense."
            )
        self.caller = caller
        self.structure = elems
        self.tensors = [convert_to_tensor(leaf, name="elem") for leaf in leaves]
        self.count = self._count()
        self._readers = [self._reader(tensor) for tensor in self.tensors]

    def _count(self) -> int | Tensor:
        shapes = [tensor.shape for tensor in self.tensors]
        if not shapes:
            raise ValueError(f"{self.caller}: `elems` must be a Tensor or a structure of them, but is empty.")
        if any(shape.rank == 0 for shape in shapes):
            raise ValueError(
                f"{self.caller}: `elems` must hold tensors with at least one axis, not scalars. "
                "A Python list counts as a structure; pass it to tf.constant first."
            )
        known = {shape.as_list()[0] for shape in shapes if shape} - {None}
        if len(known) > 1:
            raise ValueError(
                f"{self.caller}: the tensors of `elems` must have equally many rows, "
                f"but their shapes {', '.join(map(str, shapes))} are not compatible."
            )
        count: int | Tensor | None = known.pop() if known else None
        return ops.Shape(self.tensors[0])[0] if count is None else count

    def _reader(self, tensor: Tensor) -> Callable[[Any], Tensor]:
        if executing_eagerly():
            # On a tape, the gradient of each `tensor[i]` would be as large as the whole.
            return TensorArray(tensor.dtype, self.count, clear_after_read=False).unstack(tensor).read
        # The rows of a ref variable are those that it has before the loop.
        return ops.Identity(tensor).__getitem__

    def __getitem__(self, index: Any) -> Any:
        return nest.pack_sequence_as(self.structure, [read(index) for read in self._readers])

    def first_index(self, reverse: bool) -> Any:
        return self.count - 1 if reverse else 0

    def sweep(self, step: Callable[[Any, Any], Any], state: Any, skip: bool, reverse: bool, *options: Any) -> Any:
        """The state after `step(index, state)` for each row, with `skip` but for the first."""
        stride = -1 if reverse else 1
        start = self.first_index(reverse)
        return while_loop(
            lambda i, _: i >= 0 if reverse else i < self.count,
            lambda i, before: (i + stride, step(i, before)),
            (start + stride if skip else start, state),
            None,
            *options,
        )[1]

    def flatten_result(self, result: Any, like: Any, what: str) -> list[Any]:
        try:
            nest.assert_same_structure(like, result)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self.caller}: `fn` must return the structure of {what}. {error}") from None
        return nest.flatten(result)

    def stack(self, arrays: list[TensorArray], like: Any) -> Any:
        return nest.pack_sequence_as(like, [array.stack() for array in arrays])


def map_fn(
    fn: Any,
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """The results of `fn` on each row of `elems`, stacked. If their dtypes are not those of `elems`, say so."""
    with name_scope(name, "map", elems):
        rows = _Rows("map_fn", fn, elems)
        signature = dtype if fn_output_signature is None else fn_output_signature
        what = "`fn_output_signature`"
        if signature is None:
            signature = nest.pack_sequence_as(elems, [tensor.dtype for tensor in rows.tensors])
            what = "`elems`, unless `fn_output_signature` gives another"

        def new_array(spec: Any) -> TensorArray:
            if isinstance(spec, nest.Composite):
                raise NotImplementedError("map_fn: a sparse tensor in `fn_output_signature` is not implemented")
            spec = spec if isinstance(spec, TensorSpec) else TensorSpec(None, spec)
            return TensorArray(spec.dtype, rows.count, infer_shape=infer_shape, element_shape=spec.shape)

        def step(index: Tensor, arrays: list[TensorArray]) -> list[TensorArray]:
            results = rows.flatten_result(fn(rows[index]), signature, what)
            return [array.write(index, result) for array, result in zip(arrays, results, strict=True)]

        arrays = [new_array(spec) for spec in nest.flatten(signature)]
        return rows.stack(
            rows.sweep(step, arrays, False, False, parallel_iterations or 10, back_prop, swap_memory), signature
        )


def scan(
    fn: Any,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Every value that `state = fn(state, row)` gives, stacked. Without `initializer`, the first row is the first."""
    with name_scope(name, "scan", elems):
        rows = _Rows("scan", fn, elems)
        from_first = initializer is None
        like, what = (rows[rows.first_index(reverse)], "`elems`") if from_first else (initializer, "`initializer`")
        initial = [convert_to_tensor(leaf) for leaf in nest.flatten(like)]

        def new_array(value: Tensor) -> TensorArray:
            shape = value.shape if infer_shape else TensorShape(None)
            array = TensorArray(value.dtype, rows.count, infer_shape=infer_shape, element_shape=shape)
            return array.write(rows.first_index(reverse), value) if from_first else array

        def step(index: Tensor, state: tuple[list[Tensor], list[TensorArray]]) -> Any:
            results = rows.flatten_result(fn(nest.pack_sequence_as(like, state[0]), rows[index]), like, what)
            return results, [array.write(index, result) for array, result in zip(state[1], results, strict=True)]

        state = initial, [new_array(value) for value in initial]
        return rows.stack(
            rows.sweep(step, state, from_first, reverse, parallel_iterations, back_prop, swap_memory)[1], like
        )


def _fold(caller: str, reverse: bool) -> Callable[..., Any]:
    def fold(
        fn: Any,
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        """The last value that `state = fn(state, row)` gives. Without `initializer`, it starts as the first row."""
        with name_scope(name, caller, elems):
            rows = _Rows(caller, fn, elems)
            from_first = initializer is None
            state = rows[rows.first_index(reverse)] if from_first else initializer
            options = parallel_iterations, back_prop, swap_memory
            return rows.sweep(lambda index, before: fn(before, rows[index]), state, from_first, reverse, *options)

    fold.__name__ = fold.__qualname__ = caller
    return fold


foldl = _fold("foldl", reverse=False)
foldr = _fold("foldr", reverse=True)
