"""TensorFlow 2's logs for TensorBoard, which go to the default writer."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes, protos, tracing
from eddyflow._src.branches import cond
from eddyflow._src.graph import Graph, assigned, using
from eddyflow._src.math_ops import cast
from eddyflow._src.raw import ops
from eddyflow._src.saving.graph_defs import import_graph_def
from eddyflow._src.scopes import control_dependencies, current_name_scope
from eddyflow._src.summary import graph_event, open_log
from eddyflow._src.tensor import Tensor, constant, convert_to_tensor, is_tensor

# How TensorBoard stores a plugin's values.
_SCALARS, _TENSORS, _BLOBS = 1, 2, 3


class _State(threading.local):
    writer: SummaryWriter | None = None
    step: Any = None
    #: A bool, a tensor, or a function that gives one.
    condition: Any = True


_state = _State()


class SummaryWriter:
    """Each summary has left the process when its call returns."""

    def __init__(self, log: _core.EventLog | None) -> None:
        self._log = log
        self._handle = log and log.handle()

    def set_as_default(self, step: Any = None) -> None:
        _state.writer = self
        if step is not None:
            _state.step = step

    @contextmanager
    def as_default(self, step: Any = None) -> Iterator[SummaryWriter]:
        with ExitStack() as stack:
            stack.enter_context(assigned(_state, "writer", self))
            if step is not None:
                stack.enter_context(assigned(_state, "step", step))
            yield self

    def init(self) -> None:
        """It is ready when it is made."""

    def flush(self) -> None:
        """Nothing is ever waiting."""

    def close(self) -> None:
        if self._log is not None:
            self._log.close()


def create_file_writer(
    logdir: Any,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
    experimental_trackable: bool = False,
) -> SummaryWriter:
    if logdir is None:
        raise ValueError("Argument `logdir` cannot be None")
    return SummaryWriter(open_log(os.fsdecode(logdir), ".v2" if filename_suffix is None else filename_suffix))


def create_noop_writer() -> SummaryWriter:
    return SummaryWriter(None)


def flush(writer: Any = None, name: str | None = None) -> None:
    """Nothing is ever waiting."""


def get_step() -> Any:
    return _state.step


def set_step(step: Any) -> None:
    _state.step = step


def record_if(condition: Any) -> AbstractContextManager[Any]:
    return assigned(_state, "condition", condition)


def _records() -> Any:
    if _state.writer is None or _state.writer._log is None:
        return False
    return _state.condition() if callable(_state.condition) else _state.condition


def should_record_summaries() -> Tensor:
    return convert_to_tensor(_records())


def write(tag: str, tensor: Any, step: Any = None, metadata: Any = None, name: str | None = None) -> Tensor:
    """`tensor` may be a function, which is called only if the summary is recorded. Gives whether it was."""
    writer, step = _state.writer, _state.step if step is None else step
    serialized = metadata.SerializeToString() if hasattr(metadata, "SerializeToString") else metadata or b""

    def record() -> Tensor:
        if step is None:
            raise ValueError("No step set. Please specify one either through the `step` argument or through set_step()")
        assert writer is not None
        value = tensor() if callable(tensor) else tensor
        written = ops.WriteSummary.effect(writer._handle, cast(step, dtypes.int64), value, tag, serialized, name=name)
        with control_dependencies([written] if written else []):
            return constant(True)

    records = _records()
    if is_tensor(records):
        recorded: Tensor = cond(records, record, lambda: constant(False))
        return recorded
    return record() if records else constant(False)


def _write_for(plugin: str, kind: int, name: str, value: Callable[[], Any], step: Any, description: Any) -> Tensor:
    metadata = protos.SummaryMetadata(
        plugin_data={"plugin_name": plugin}, summary_description=description, data_class=kind
    )
    return write(current_name_scope() + name, value, step, metadata)


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    def value() -> Tensor:
        number = convert_to_tensor(data)
        if number.shape.rank:
            raise ValueError(f"A scalar summary needs a scalar, but {name!r} has shape {number.shape}.")
        return ops.EnsureShape(cast(number, dtypes.float32), shape=constant(0).shape)

    return _write_for("scalars", _SCALARS, name, value, step, description)


def histogram(
    name: str, data: Any, step: Any = None, buckets: int | None = None, description: str | None = None
) -> Tensor:
    def value() -> Tensor:
        return ops.CountInBuckets(data, buckets=30 if buckets is None else int(buckets))

    return _write_for("histograms", _TENSORS, name, value, step, description)


def image(name: str, data: Any, step: Any = None, max_outputs: Any = 3, description: str | None = None) -> Tensor:
    """Floats go from 0 to 1."""

    def value() -> Tensor:
        images = convert_to_tensor(data)[:max_outputs]
        if images.dtype.is_floating:
            images = cast(ops.Minimum(ops.Maximum(images, 0), 1) * 255.5, dtypes.uint8)
        return ops.EncodeImages(images)

    return _write_for("images", _BLOBS, name, value, step, description)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    return _write_for("text", _TENSORS, name, lambda: convert_to_tensor(data, dtypes.string), step, description)


def graph(graph_data: Any) -> bool:
    """Writes a graph, such as that of a concrete function."""
    if not _records():
        return False
    assert _state.writer is not None and _state.writer._log is not None
    _state.writer._log.add(graph_event(graph_data).SerializeToString())
    return True


def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: Any = None) -> None:
    if profiler:
        raise NotImplementedError("trace_on: `profiler` is not implemented")
    tracing.called = {}


def trace_off() -> None:
    tracing.called = None


def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """Writes one graph of the functions that have run since `trace_on`, each under its name."""
    if tracing.called is None:
        raise ValueError("Must enable trace before export through tf.summary.trace_on.")
    called, tracing.called = tracing.called, None
    with using(whole := Graph()):
        for trace in called:
            import_graph_def(trace._graph.as_graph_def(), name=f"{name}/{trace._graph.name}")
    graph(whole)
