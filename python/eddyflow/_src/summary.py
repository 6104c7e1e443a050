"""Logs for TensorBoard."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterator
from typing import Any

from eddyflow import _core
from eddyflow._src import protos
from eddyflow._src.errors import either
from eddyflow._src.graph import Graph


class FileWriter:
    """Writes events to a new file in `logdir`. Each is on disk when its call returns."""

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
        self._file: _core.RecordWriter | None = None
        self.reopen()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        return self._logdir

    def reopen(self) -> None:
        if self._file is None:
            os.makedirs(self._logdir, exist_ok=True)
            name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}{self._suffix}"
            self._file = _core.RecordWriter(os.path.join(self._logdir, name))
            self._add(None, file_version="brain.Event:2")

    def add_event(self, event: Any) -> None:
        if self._file is None:
            raise RuntimeError("The FileWriter is closed. Call reopen() first.")
        self._file.write(event.SerializeToString())

    def _add(self, step: Any, **content: Any) -> None:
        self.add_event(protos.Event(wall_time=time.time(), step=None if step is None else int(step), **content))

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        graph = either("graph", graph, "graph_def", graph_def)
        if not isinstance(graph, (Graph, protos.GraphDef)):
            raise TypeError("The passed graph must be an instance of `Graph` or `GraphDef`.")
        self._add(global_step, graph_def=graph._describe() if isinstance(graph, Graph) else graph.SerializeToString())

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        self._add(global_step, summary=protos.Summary.FromString(summary) if isinstance(summary, bytes) else summary)

    def flush(self) -> None:
        """Nothing is ever waiting."""

    def close(self) -> None:
        self._file = None

    def __enter__(self) -> FileWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def summary_iterator(path: Any) -> Iterator[Any]:
    """The events of one log file."""
    return map(protos.Event.FromString, iter(_core.RecordReader(os.fspath(path)).next, None))
