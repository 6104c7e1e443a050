"""The engine's ops, as callables: `ops.MatMul(a, b, transpose_a=True, name="product")`.

Inputs may be anything that converts to a tensor. A call gives the one output, `.outputs(...)` gives them all, and
`.effect(...)` gives the Operation, or None in eager mode.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from eddyflow import _core


class _Ops:
    def __init__(self) -> None:
        vars(self).update({op.name: op for op in _core.all_ops()})

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> _core.Op: ...


ops = _Ops()


def _function_for(op: _core.Op) -> Callable[..., Any]:
    function: Callable[..., Any]
    match op.input_names:
        case ["x", "y"]:

            def function(x: Any, y: Any, name: str | None = None) -> Any:
                return op(x, y, name=name)

        case ["features"]:

            def function(features: Any, name: str | None = None) -> Any:
                return op(features, name=name)

        case _:

            def function(x: Any, name: str | None = None) -> Any:
                return op(x, name=name)

    function.__name__ = function.__qualname__ = op.function_name
    function.__doc__ = f"Computes {op.name}, element by element."
    return function


# The ops that need no more than their inputs get their functions from their records.
globals().update({op.function_name: _function_for(op) for op in _core.all_ops() if op.function_name})
