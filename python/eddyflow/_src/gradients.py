"""`tf.gradients` and `GradientTape`."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes, nest
from eddyflow._src.array_ops import zeros
from eddyflow._src.raw import ops
from eddyflow._src.scopes import name_scope
from eddyflow._src.sparse import IndexedSlices
from eddyflow._src.tensor import Tensor, constant, convert_to_tensor
from eddyflow._src.variables import Variable


class AggregationMethod:
    """Accepted wherever TensorFlow takes it. The terms of a gradient are always added in one order."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


class UnconnectedGradients(enum.Enum):
    NONE = "none"
    ZERO = "zero"


def _source(value: Any) -> Tensor:
    if not isinstance(value, (Tensor, Variable)):
        raise TypeError(f"A gradient is taken with respect to a tensor or variable, not a {type(value).__name__}.")
    return value._handle if isinstance(value, Variable) else value


def _seeds(targets: list[Tensor], given: Any) -> list[Tensor | None]:
    if given is None:
        return []
    if len(given) != len(targets):
        raise ValueError(f"There are {len(targets)} targets, but {len(given)} gradients for them.")
    return [None if seed is None else _seed(target, seed) for target, seed in zip(targets, given, strict=True)]


def _seed(target: Tensor, given: Any) -> Tensor:
    """One that fits is taken as it is, so that a session need not compute the target."""
    if isinstance(given, IndexedSlices) and given.dense_shape is None:
        given = IndexedSlices(given.values, given.indices, ops.Shape(target))
    seed = convert_to_tensor(given, target.dtype)
    if seed.shape.num_elements() != 1 and seed.shape.is_compatible_with(target.shape):
        return seed
    return ops.BroadcastTo(seed, ops.Shape(target))


def _value_of(source: Tensor) -> Tensor:
    return ops.ReadVariableOp(source) if source.dtype is dtypes.resource else source


def _from_core(found: list[Any], sources: list[Tensor], unconnected: Any) -> list[Any]:
    wants_zeros = UnconnectedGradients(unconnected) is UnconnectedGradients.ZERO

    def gradient_of(gradient: Any, source: Tensor) -> Any:
        if isinstance(gradient, tuple):
            return IndexedSlices(gradient[0], gradient[1], _dense_shape(source))
        return ops.ZerosLike(source) if gradient is None and wants_zeros else gradient

    return list(map(gradient_of, found, sources))


def _dense_shape(source: Tensor) -> Tensor:
    """A variable of a fixed shape is not read for this."""
    dims: Any = source._element_dims if source.dtype is dtypes.resource else source._dims
    if dims is None or None in dims:
        return ops.Shape(_value_of(source))
    return constant(list(dims), dtypes.int32 if max(dims) < 2**31 else dtypes.int64)


def variables_behind(handles: list[Tensor]) -> list[Variable]:
    references = [vars(handle).get("variable") for handle in handles]
    return [variable for reference in references if reference and (variable := reference()) is not None]


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """The gradient of the sum of `ys` with respect to each of `xs`, in a graph or a function."""
    with name_scope(name, "gradients", ys):
        targets = [convert_to_tensor(y) for y in _as_list(ys)]
        sources = [_source(x) for x in _as_list(xs)]
        stops = [] if stop_gradients is None else [_source(stop) for stop in _as_list(stop_gradients)]
        seeds = _seeds(targets, None if grad_ys is None else _as_list(grad_ys))
        return _from_core(_core.gradients(targets, seeds, sources, stops), sources, unconnected_gradients)


def gradients_v1(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    *args: Any,
    **kwargs: Any,
) -> list[Any]:
    return gradients(ys, xs, grad_ys, name, *args, **kwargs)


def hessians(
    ys: Any, xs: Any, gate_gradients: bool = False, aggregation_method: Any = None, name: str = "hessians"
) -> list[Tensor]:
    """For each of `xs`, the second derivatives of the sum of `ys`, with that shape twice."""
    with name_scope(name, "hessians", ys):
        results = []
        for x, gradient in zip(_as_list(xs), gradients(ys, xs, unconnected_gradients="zero"), strict=True):
            first = convert_to_tensor(gradient)
            results.append(_or_zeros(_core.jacobians(None, first, [_source(x)], False, True)[0], first, x, False))
        return results


def hessians_v1(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
) -> list[Tensor]:
    return hessians(ys, xs, name=name)


def _or_zeros(jacobian: Tensor | None, target: Tensor, source: Any, batched: bool) -> Tensor:
    if jacobian is not None:
        return jacobian
    return zeros(ops.ConcatV2(ops.Shape(target), ops.Shape(source)[int(batched) :], 0), source.dtype)


class GradientTape:
    """Records the ops inside its block. Trainable variables are watched without being asked."""

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watched_when_spent: list[weakref.ref[Variable]] = []
        self._watches_variables = bool(watch_accessed_variables)
        self._tape: _core.Tape | None = _core.Tape(self._watches_variables, False)

    def _unspent(self) -> _core.Tape:
        if self._tape is None:
            raise RuntimeError(
                "A non-persistent GradientTape can only be used to compute one set of gradients. Pass persistent=True."
            )
        return self._tape

    def __enter__(self) -> GradientTape:
        self._tape = self._tape or _core.Tape(self._watches_variables, False)
        self._tape.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._tape is not None:
            self._tape.stop()

    def watch(self, tensor: Any) -> None:
        for leaf in nest.flatten(tensor, expand_composites=True):
            if not isinstance(leaf, (Tensor, Variable)):
                raise ValueError(
                    f"Passed in object {leaf!r} of type {type(leaf).__name__!r}, expected tf.Tensor or tf.Variable."
                )
            self._unspent().watch(_source(leaf))

    def watched_variables(self) -> tuple[Variable, ...]:
        if self._tape is not None:
            return tuple(variables_behind(self._tape.watched()))
        return tuple(variable for reference in self._watched_when_spent if (variable := reference()) is not None)

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        tape = self._unspent()
        tape.stop()
        try:
            yield
        finally:
            tape.start()

    def reset(self) -> None:
        self.__exit__()
        self._tape = None
        self.__enter__()

    def _spend(self, target: Any) -> tuple[_core.Tape, list[Tensor]]:
        tape = self._unspent()
        if target is None:
            raise TypeError("Argument `target` should be a tensor or a structure of them, but is None.")
        was_recording = tape.is_recording
        # Reading a variable that is itself the target must be on the tape.
        if not was_recording:
            tape.start()
        targets = [convert_to_tensor(leaf) for leaf in nest.flatten(target)]
        if not (was_recording and self._persistent):
            tape.stop()
        if not self._persistent:
            self._watched_when_spent = list(map(weakref.ref, self.watched_variables()))
            self._tape = None
        return tape, targets

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of `target`, in the structure of `sources`."""
        flat_sources = [_source(source) for source in nest.flatten(sources)]
        tape, targets = self._spend(target)
        with name_scope("gradient_tape"):
            given = None if output_gradients is None else nest.flatten_up_to(target, output_gradients)
            found = tape.gradient(targets, _seeds(targets, given), flat_sources)
            return nest.pack_sequence_as(sources, _from_core(found, flat_sources, unconnected_gradients))

    def _jacobians(self, target: Any, sources: Any, unconnected: Any, batched: bool, traced: bool) -> Any:
        flat = nest.flatten(sources)
        handles = [_source(source) for source in flat]
        tape, (target,) = self._spend([target])
        with name_scope("gradient_tape"):
            found = _core.jacobians(tape, target, handles, batched, bool(traced))
            if batched or UnconnectedGradients(unconnected) is UnconnectedGradients.ZERO:
                found = [_or_zeros(each, target, source, batched) for each, source in zip(found, flat, strict=True)]
            return nest.pack_sequence_as(sources, found)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The derivative of each element of `target` in each element of each source, with their shapes joined."""
        return self._jacobians(target, sources, unconnected_gradients, False, experimental_use_pfor)

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The Jacobian of each row of `target` in the same row of `source`. No row may depend on another."""
        shapes = target.shape, source.shape
        if any(shape.rank in (0, 1) for shape in shapes) or not shapes[0][:1].is_compatible_with(shapes[1][:1]):
            raise ValueError(
                "batch_jacobian: `target` and `source` must have rank at least 2, and their first dimension must "
                f"match, but their shapes are {shapes[0]} and {shapes[1]}."
            )
        return self._jacobians(target, source, unconnected_gradients, True, experimental_use_pfor)
