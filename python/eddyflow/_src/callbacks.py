"""Ops that call Python while a graph runs: py_func, numpy_function and py_function."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow import _core
from eddyflow._src import dtypes, errors, nest
from eddyflow._src.dtypes import DType, as_dtype
from eddyflow._src.gradients import GradientTape
from eddyflow._src.graph import executing_eagerly, using
from eddyflow._src.host_values import to_array
from eddyflow._src.raw import ops
from eddyflow._src.scopes import graph_of
from eddyflow._src.tensor import Tensor, TensorSpec, convert_to_tensor

_Callback = Callable[[list[Tensor]], list[Tensor]]

_ERRORS: dict[type[Exception], type[errors.OpError]] = {
    ValueError: errors.InvalidArgumentError,
    TypeError: errors.InvalidArgumentError,
    StopIteration: errors.OutOfRangeError,
    MemoryError: errors.ResourceExhaustedError,
    NotImplementedError: errors.UnimplementedError,
}


def _call(func: Callable[..., Any], *arguments: Any) -> Any:
    """Turns the user's exception into an op's, as TensorFlow does. The first stays as the cause."""
    try:
        return func(*arguments)
    except Exception as error:
        kind = next((kind for cause, kind in _ERRORS.items() if isinstance(error, cause)), errors.UnknownError)
        raise kind(None, None, f"{type(error).__name__}: {error}") from error


def _fail(func: Any, complaint: str) -> errors.OpError:
    code = getattr(func, "__code__", None)
    place = "" if code is None else f"\n  defined at {code.co_filename}:{code.co_firstlineno}"
    return errors.InvalidArgumentError(None, None, f"{getattr(func, '__name__', func)} {complaint}{place}")


def _listed(result: Any) -> Sequence[Any]:
    return () if result is None else result if isinstance(result, (list, tuple)) else (result,)


def _check_count(func: Any, results: Sequence[Any], count: int) -> None:
    if len(results) != count:
        raise _fail(func, f"returns {len(results)} values, but `Tout` has {count}.")


def _from_numpy(func: Any, index: int, value: Any, dtype: DType) -> Tensor:
    array = _call(np.asarray, value, None, "C")
    if array.dtype.kind in "OSU" or (dtype is dtypes.string and array.size == 0):
        try:
            array = to_array(value, dtypes.string)[0]
        except (TypeError, ValueError) as error:
            raise errors.UnimplementedError(None, None, f"Unsupported object type in result {index}: {error}") from None
    if array.dtype != dtype.as_numpy_dtype:
        raise _fail(func, f"returns {array.dtype} as its value {index}, but `Tout` has {dtype.name}. Convert it.")
    return _core.eager_constant(array, dtype)


def _on_arrays(func: Callable[..., Any], kinds: list[DType]) -> _Callback:
    def run(tensors: list[Tensor]) -> list[Tensor]:
        results = _listed(_call(func, *[tensor.numpy() for tensor in tensors]))  # type: ignore[attr-defined]
        _check_count(func, results, len(kinds))
        return [_from_numpy(func, i, results[i], kind) for i, kind in enumerate(kinds)]

    return run


def _floating(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.dtype.is_floating]


def _pullback(tape: GradientTape, sources: list[Tensor], targets: list[Tensor]) -> Tensor:
    """The tape goes on recording its own gradients, so each pullback can give the next."""

    def run(tensors: list[Tensor]) -> list[Tensor]:
        upstream = tensors[len(sources) :]
        with using(None), tape:
            tape.watch(upstream)
            found = _call(tape.gradient, targets, sources, upstream, "zero")
            gradients = [convert_to_tensor(gradient) for gradient in found]
        return [*gradients, _pullback(tape, sources + upstream, gradients)]

    return _core.host_function(run)


def _on_tensors(
    func: Callable[..., Any], kinds: list[DType], pack: Callable[[list[Tensor]], Any], like: Any
) -> _Callback:
    def compute(tensors: list[Tensor]) -> list[Any]:
        results = _listed(func(*pack(tensors)))
        # TensorFlow drops the results that `Tout` has no place for.
        flat = [part for result in results[: len(like)] for part in _parts(result)]
        return [
            np.zeros((), kind.as_numpy_dtype) if part is None else part for part, kind in zip(flat, kinds, strict=False)
        ]

    def run(tensors: list[Tensor]) -> list[Tensor]:
        sources = _floating(tensors)
        with using(None), GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(sources)
            values = _call(compute, tensors)
            _check_count(func, values, len(kinds))
            results = [_call(convert_to_tensor, value, kind) for value, kind in zip(values, kinds, strict=True)]
        return [*results, _pullback(tape, sources, _floating(results))]

    return run


def _parts(value: Any) -> list[Any]:
    return nest.flatten(value, expand_composites=True) if isinstance(value, nest.Composite) else [value]


def _apply(op: _core.Op, callback: _Callback, inputs: list[Any], kinds: list[DType], name: str | None) -> Any:
    """The op's results, or its Operation if it has none."""
    graph = graph_of(inputs)
    codes = [kind.base_code for kind in kinds]
    if graph is None:
        return op.outputs(_core.host_function(callback), *inputs, Tout=codes)[: len(kinds)]
    # The callback's closure often leads back to the graph. Python can collect that cycle only if it sees all of it.
    graph._keep(callback)
    options: dict[str, Any] = {"function": _core.host_function(weakref.proxy(callback)), "Tout": codes, "name": name}
    return op.outputs(*inputs, **options)[: len(kinds)] if kinds else op.effect(*inputs, **options)


def _declared(func: Any, inp: Any, Tout: Any) -> list[Any]:
    if not callable(func):
        raise ValueError(f"`func` must be callable, but is a {type(func).__name__}.")
    if not isinstance(inp, (list, tuple)):
        raise TypeError(f"`inp` must be a list of tensors, but is a {type(inp).__name__}.")
    return list(Tout) if isinstance(Tout, (list, tuple)) else [Tout]


def py_func(func: Any, inp: Any, Tout: Any, stateful: bool = True, name: str | None = None) -> Any:
    """Calls `func` on the inputs as NumPy arrays. In a graph, it must return exactly the dtypes of `Tout`."""
    if executing_eagerly():
        found = nest.flatten(func(*[np.array(value) for value in inp]))
        results = [None if value is None else convert_to_tensor(value) for value in found]
        return results[0] if len(results) == 1 else results
    kinds = [as_dtype(kind).base_dtype for kind in _declared(func, inp, Tout)]
    results = _apply(ops.PyFunc if stateful else ops.PyFuncStateless, _on_arrays(func, kinds), list(inp), kinds, name)
    return results if isinstance(Tout, (list, tuple)) else results[0]


def _also_decorator(call: Callable[..., Any]) -> Callable[..., Any]:
    """Without `func` the call gives a decorator, and without `inp` the decorated function."""

    @functools.wraps(call)
    def dispatch(func: Any = None, inp: Any = None, Tout: Any = None, *args: Any, **kwargs: Any) -> Any:
        if Tout is None:
            raise TypeError(f"{call.__name__}: the argument `Tout` is missing.")
        if func is None:
            return lambda decorated: dispatch(decorated, inp, Tout, *args, **kwargs)
        if inp is None:
            return functools.wraps(func)(lambda *inputs: call(func, inputs, Tout, *args, **kwargs))
        return call(func, inp, Tout, *args, **kwargs)

    return dispatch


numpy_function = _also_decorator(py_func)


@_also_decorator
def py_function(func: Any, inp: Any, Tout: Any, name: str | None = None) -> Any:
    """Calls `func` on the inputs as eager tensors. Gradients of any order flow through it to the inputs."""
    like = _declared(func, inp, Tout)
    specs = [part for item in like for part in _parts(item)]
    kinds = [spec.dtype if isinstance(spec, TensorSpec) else as_dtype(spec).base_dtype for spec in specs]
    given = [value if isinstance(value, nest.Composite) else None for value in inp]
    pack = functools.partial(nest.pack_sequence_as, given, expand_composites=True)
    inputs = [part for value in inp for part in _parts(value)]
    results = _apply(ops.EagerPyFunc, _on_tensors(func, kinds, pack, like), inputs, kinds, name)
    if not kinds:
        return results
    results = nest.pack_sequence_as(like, results, expand_composites=True)
    return results if isinstance(Tout, (list, tuple)) else results[0]
