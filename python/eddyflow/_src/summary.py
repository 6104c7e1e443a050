"""TensorFlow 1's logs for TensorBoard."""

from __future__ import annotations

import itertools
import os
import re
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes, protos
from eddyflow._src.errors import either
from eddyflow._src.graph import Graph, GraphKeys, add_to_collections, executing_eagerly, get_collection
from eddyflow._src.raw import ops
from eddyflow._src.scopes import name_scope
from eddyflow._src.tensor import Tensor, convert_to_tensor

_serials = itertools.count()


def open_log(logdir: str, suffix: str) -> _core.EventLog:
    os.makedirs(logdir, exist_ok=True)
    name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.{next(_serials)}{suffix}"
    return _core.EventLog(os.path.join(logdir, name))


def event(step: Any, **content: Any) -> Any:
    return protos.Event(wall_time=time.time(), step=None if step is None else int(step), **content)


def graph_event(graph: Any, step: Any = None) -> Any:
    if not isinstance(graph, (Graph, protos.GraphDef)):
        raise TypeError("The passed graph must be an instance of `Graph` or `GraphDef`.")
    graph_def = graph.as_graph_def(add_shapes=True) if isinstance(graph, Graph) else graph
    return event(step, graph_def=graph_def.SerializeToString())


class FileWriter:
    """Writes events to a new file in `logdir`. Each has left the process when its call returns."""

    def __init__(
        self,
        logdir: Any,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
    ) -> None:
        self._logdir: str = os.fspath(logdir)
        self._suffix = filename_suffix or ""
        self._log: _core.EventLog | None = None
        self.reopen()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        return self._logdir

    def reopen(self) -> None:
        self._log = self._log or open_log(self._logdir, self._suffix)

    def add_event(self, event: Any) -> None:
        if self._log is None:
            raise RuntimeError("The FileWriter is closed. Call reopen() first.")
        self._log.add(event.SerializeToString())

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        self.add_event(graph_event(either("graph", graph, "graph_def", graph_def), global_step))

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        self.add_event(event(global_step, meta_graph_def=meta_graph_def.SerializeToString()))

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        self.add_event(event(global_step, session_log=session_log))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        summary = protos.Summary.FromString(summary) if isinstance(summary, bytes) else summary
        self.add_event(event(global_step, summary=summary))

    def flush(self) -> None:
        """Nothing is ever waiting."""

    def close(self) -> None:
        self._log = None

    def __enter__(self) -> FileWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def summary_iterator(path: Any) -> Iterator[Any]:
    """The events of one log file."""
    return map(protos.Event.FromString, iter(_core.RecordReader(os.fspath(path), "", True).next, None))


def _clean(name: str) -> str:
    return re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")


@contextmanager
def _tagged(name: str, family: str | None, value: Any) -> Iterator[tuple[str, str]]:
    """Gives the tag and the op's name."""
    group = "" if family is None else _clean(family) + "/"
    with name_scope(group + _clean(name), values=[value]) as scope:
        yield group + scope.removesuffix("/"), scope


def _summary(op: _core.Op, name: str, inputs: list[Any], collections: Any, family: str | None, **attrs: Any) -> Tensor:
    with _tagged(name, family, inputs[0]) as (tag, scope):
        summary = op(tag, *inputs, name=scope, **attrs)
        if not executing_eagerly():
            add_to_collections([GraphKeys.SUMMARIES] if collections is None else collections, summary)
        return summary


def scalar(name: str, tensor: Any, collections: Any = None, family: str | None = None) -> Tensor:
    return _summary(ops.ScalarSummary, name, [tensor], collections, family)


def histogram(name: str, values: Any, collections: Any = None, family: str | None = None) -> Tensor:
    return _summary(ops.HistogramSummary, name, [values], collections, family)


def image(name: str, tensor: Any, max_outputs: int = 3, collections: Any = None, family: str | None = None) -> Tensor:
    return _summary(ops.ImageSummary, name, [tensor], collections, family, max_images=max_outputs)


def tensor_summary(
    name: str,
    tensor: Any,
    summary_description: str | None = None,
    collections: Any = None,
    summary_metadata: Any = None,
    family: str | None = None,
    display_name: str | None = None,
) -> Tensor:
    metadata = protos.SummaryMetadata(summary_description=summary_description, display_name=display_name)
    inputs = [
        tensor,
        (summary_metadata.SerializeToString() if summary_metadata else b"") + metadata.SerializeToString(),
    ]
    return _summary(ops.TensorSummaryV2, name, inputs, collections, family)


def text(name: str, tensor: Any, collections: Any = None) -> Tensor:
    tensor = convert_to_tensor(tensor, dtypes.string)
    metadata = protos.SummaryMetadata(plugin_data={"plugin_name": "text"})
    return tensor_summary(name, tensor, collections=collections, summary_metadata=metadata)


def merge(inputs: Iterable[Any], collections: Any = None, name: str | None = None) -> Tensor:
    if executing_eagerly():
        raise RuntimeError("Merging tf.summary.* ops is not compatible with eager execution.")
    inputs = list(inputs)
    with name_scope(name and _clean(name), "Merge", inputs):
        merged = ops.MergeSummary(*inputs, name=name and _clean(name))
        add_to_collections(collections or [], merged)
        return merged


def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None) -> Tensor | None:
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None
