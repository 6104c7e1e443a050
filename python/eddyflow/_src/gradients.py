"""`tf.gradients` and `GradientTape`."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eddyflow import _core
from eddyflow._src import nest
from eddyflow._src.raw import ops
from eddyflow._src.scopes import name_scope
from eddyflow._src.tensor import Tensor, convert_to_tensor
from eddyflow._src.variables import Variable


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
    return [
        None if seed is None else ops.BroadcastTo(convert_to_tensor(seed, target.dtype), ops.Shape(target))
        for target, seed in zip(targets, given, strict=True)
    ]


def _fill_unconnected(found: list[Tensor | None], sources: list[Tensor], unconnected: Any) -> list[Tensor | None]:
    if UnconnectedGradients(unconnected) is UnconnectedGradients.NONE:
        return found
    return [
        ops.ZerosLike(source) if gradient is None else gradient for gradient, source in zip(found, sources, strict=True)
    ]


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
) -> list[Tensor | None]:
    """The gradient of the sum of `ys` with respect to each of `xs`, in a graph or a function."""
    with name_scope(name, "gradients", ys):
        targets = [convert_to_tensor(y) for y in _as_list(ys)]
        sources = [_source(x) for x in _as_list(xs)]
        stops = [] if stop_gradients is None else [_source(stop) for stop in _as_list(stop_gradients)]
        seeds = _seeds(targets, None if grad_ys is None else _as_list(grad_ys))
        return _fill_unconnected(_core.gradients(targets, seeds, sources, stops), sources, unconnected_gradients)


def gradients_v1(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    *args: Any,
    **kwargs: Any,
) -> list[Tensor | None]:
    return gradients(ys, xs, grad_ys, name, *args, **kwargs)


class GradientTape:
    """Records the ops inside its block. Trainable variables are watched without being asked."""

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watches_variables = bool(watch_accessed_variables)
        self._tape: _core.Tape | None = _core.Tape(self._watches_variables)

    def _unspent(self) -> _core.Tape:
        if self._tape is None:
            raise RuntimeError(
                "A non-persistent GradientTape can only be used to compute one set of gradients. Pass persistent=True."
            )
        return self._tape

    def __enter__(self) -> GradientTape:
        self._tape = self._tape or _core.Tape(self._watches_variables)
        self._tape.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._tape is not None:
            self._tape.stop()

    def watch(self, tensor: Any) -> None:
        for leaf in nest.flatten(tensor):
            if not isinstance(leaf, (Tensor, Variable)):
                raise ValueError(
                    f"Passed in object {leaf!r} of type {type(leaf).__name__!r}, expected tf.Tensor or tf.Variable."
                )
            self._unspent().watch(_source(leaf))

    def watched_variables(self) -> tuple[Variable, ...]:
        references = [vars(tensor).get("variable") for tensor in self._unspent().watched()]
        return tuple(variable for reference in references if reference and (variable := reference()) is not None)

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

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of `target`, in the structure of `sources`."""
        tape = self._unspent()
        if target is None:
            raise TypeError("Argument `target` should be a tensor or a structure of them, but is None.")
        flat_sources = [_source(source) for source in nest.flatten(sources)]
        was_recording = tape.is_recording
        # Reading a variable that is itself the target must be on the tape.
        if not was_recording:
            tape.start()
        targets = [convert_to_tensor(leaf) for leaf in nest.flatten(target)]
        if not (was_recording and self._persistent):
            tape.stop()
        if not self._persistent:
            self._tape = None
        with name_scope("gradient_tape"):
            given = None if output_gradients is None else nest.flatten_up_to(target, output_gradients)
            found = tape.gradient(targets, _seeds(targets, given), flat_sources)
            return nest.pack_sequence_as(sources, _fill_unconnected(found, flat_sources, unconnected_gradients))

    def __getattr__(self, name: str) -> Any:
        if name in ("jacobian", "batch_jacobian"):
            raise NotImplementedError(f"GradientTape.{name} is not implemented")
        raise AttributeError(f"'GradientTape' object has no attribute {name!r}")
