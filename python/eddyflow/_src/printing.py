"""Printing tensors while a graph runs."""

import pprint
import sys
from collections.abc import Iterable
from typing import Any

from eddyflow._src import logs, nest
from eddyflow._src.graph import Operation
from eddyflow._src.raw import ops
from eddyflow._src.sparse import IndexedSlices, SparseTensor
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
    """Prints as the number of a tensor, since a mapping need not print in the order that it flattens."""

    def __init__(self, tensor: Any, tensors: list[Any]) -> None:
        self._number = len(tensors)
        tensors.append(tensor)

    def __repr__(self) -> str:
        return f"{_PLACEHOLDER}{self._number}{_PLACEHOLDER}"


class _SparseSlot:
    def __init__(self, sparse: SparseTensor, tensors: list[Any]) -> None:
        self._slots = [_Slot(part, tensors) for part in (sparse.indices, sparse.values, sparse.dense_shape)]

    def __repr__(self) -> str:
        return "'SparseTensor(indices={}, values={}, shape={})'".format(*self._slots)


def _text(item: Any, tensors: list[Any]) -> str:
    def slot(leaf: Any) -> Any:
        if isinstance(leaf, SparseTensor):
            return _SparseSlot(leaf, tensors)
        return _Slot(leaf, tensors) if is_tensor(leaf) or isinstance(leaf, IndexedSlices) else leaf

    if is_tensor(item):
        return repr(slot(item))
    return item if isinstance(item, str) else pprint.pformat(nest.map_structure(slot, item))


def _stream_name(stream: Any) -> str:
    if stream is sys.stdout or stream is sys.__stdout__:
        return "stdout"
    if stream in (None, sys.stderr, sys.__stderr__, logs.info, logs.warning, logs.error):
        return "stderr"
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    raise ValueError(
        f"print: `output_stream` must be sys.stdout, sys.stderr, a function of tf.logging or a path that starts with "
        f"file://, but is {stream!r}."
    )


def print_v2(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Operation | None:
    """Prints tensors, structures of them and Python values, by default on standard error."""
    tensors: list[Any] = []
    pieces = (sep.join([_text(item, tensors) for item in inputs]) + end).split(_PLACEHOLDER)
    # Only a string that is printed alone goes without quotes.
    is_text = len(inputs) == 1 and is_tensor(inputs[0]) and inputs[0].dtype == "string" and inputs[0].shape.rank == 0
    return ops.PrintV2.effect(
        *[tensors[int(number)] for number in pieces[1::2]],
        template=_PLACEHOLDER.join(pieces[::2]),
        placeholder=_PLACEHOLDER,
        summarize=3 if summarize is None else summarize,
        output_stream=_stream_name(output_stream),
        name=name,
        **{"verbatim": True} if is_text else {},
    )


def string_format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """`template`, with each placeholder replaced by a tensor as `print` shows it."""
    tensors = [inputs] if is_tensor(inputs) else inputs
    return ops.StringFormat(*tensors, template=template, placeholder=placeholder, summarize=summarize, name=name)
