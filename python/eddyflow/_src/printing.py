"""Printing tensors while a graph runs."""

import sys
from collections.abc import Iterable
from typing import Any

from eddyflow._src import nest
from eddyflow._src.graph import Operation
from eddyflow._src.raw import ops
from eddyflow._src.tensor import Tensor, is_tensor

# Marks a tensor's place in a template. It is a noncharacter, which Unicode keeps out of text.
_PLACEHOLDER = "\ufdd0"


def Print(
    input_: Any,
    data: Iterable[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`, and each time that is computed, `data` on standard error."""
    limits = {"first_n": -1 if first_n is None else first_n, "summarize": 3 if summarize is None else summarize}
    return ops.Print(input_, *data, message=message or "", name=name, **limits)


class _Slot:
    def __repr__(self) -> str:
        return _PLACEHOLDER


def print_v2(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Operation | None:
    """Prints tensors, structures of them and Python values, by default on standard error."""
    if output_stream not in (None, sys.stdout, sys.stderr):
        raise NotImplementedError("print: an `output_stream` other than sys.stdout or sys.stderr is not implemented")
    texts = [str(nest.map_structure(lambda leaf: _Slot() if is_tensor(leaf) else leaf, item)) for item in inputs]
    (output_stream or sys.stderr).flush()
    return ops.PrintV2.effect(
        *filter(is_tensor, nest.flatten(inputs)),
        template=sep.join(texts) + end,
        placeholder=_PLACEHOLDER,
        summarize=summarize,
        output_stream="stdout" if output_stream is sys.stdout else "stderr",
        name=name,
    )
