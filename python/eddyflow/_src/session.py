"""Runs parts of a graph, and holds the values of its variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from eddyflow import _core
from eddyflow._src import dtypes, nest
from eddyflow._src.devices import log_placement
from eddyflow._src.errors import built_at, reject
from eddyflow._src.graph import Graph, Operation, defaults, get_default_graph, remove_innermost
from eddyflow._src.host_values import Array, to_array
from eddyflow._src.sparse import Sparse
from eddyflow._src.tensor import SymbolicTensor, Tensor, is_tensor


def _feed_value(value: Any, dtype: dtypes.DType, tensor: Any) -> Array:
    if is_tensor(value):
        raise TypeError(
            f"The value of a feed cannot be a tf.Tensor object, as it is for {tensor.name}. Feed a number, "
            "a list or a NumPy array."
        )
    if dtype is dtypes.string:
        return to_array(value, dtype)[0]
    try:
        return np.asarray(value, dtype.as_numpy_dtype, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        message = f"Cannot feed this value for {tensor.name}, which has dtype {dtype.name}: {error}"
        raise kind(message + built_at(*tensor._node.location)) from None


class _Step:
    """One set of fetches and feeds, resolved once. It holds them, so that their ids stay theirs."""

    def __init__(self, session: Session, fetches: list[Any], feed_keys: list[Any]) -> None:
        self._keys = fetches, feed_keys
        elements = [self._element(session.graph, fetch, "Fetch argument") for fetch in fetches]
        self._is_tensor = [isinstance(element, Tensor) for element in elements]
        self._feeds = [self._fed_tensor(session.graph, key) for key in feed_keys]
        self._dtypes = [feed.dtype.base_dtype for feed in self._feeds]
        tensors = [element for element in elements if isinstance(element, Tensor)]
        targets = [element._node for element in elements if isinstance(element, Operation)]
        self._runner = _core.Runner(session.graph, session._resources, self._feeds, tensors, targets, session._threads)

    @staticmethod
    def _element(graph: Graph, item: Any, role: str) -> Any:
        try:
            return graph.as_graph_element(item)
        except TypeError as error:
            raise TypeError(
                f"{role} {item!r} has invalid type {type(item)}, must be a string or Tensor. ({error})"
            ) from None
        except (KeyError, ValueError) as error:
            raise ValueError(f"{role} {item!r} cannot be interpreted as a Tensor. ({error.args[0]})") from None

    @classmethod
    def _fed_tensor(cls, graph: Graph, key: Any) -> Tensor:
        try:
            element = cls._element(graph, key, "Feed key")
        except ValueError as error:
            raise TypeError(f"Cannot interpret feed_dict key as Tensor: {error}") from None
        if not isinstance(element, SymbolicTensor):
            raise TypeError(f"Cannot interpret feed_dict key as Tensor: {key!r} is an operation.")
        if id(element) in graph._unfeedable:
            raise ValueError(f"Tensor {element} may not be fed.")
        return element

    def run(self, values: list[Any], timeout_ms: int) -> list[Any]:
        results = self._runner.run(list(map(_feed_value, values, self._dtypes, self._feeds)), timeout_ms)
        if len(results) == len(self._is_tensor):
            return results
        remaining = iter(results)
        return [next(remaining) if wanted else None for wanted in self._is_tensor]


def _flatten_feeds(feed_dict: Mapping[Any, Any]) -> tuple[list[Any], list[Any]]:
    keys, values = [], []
    for key, value in feed_dict.items():
        if isinstance(key, tuple):
            keys += nest.flatten(key)
            values += nest.flatten_up_to(key, list(value) if isinstance(value, np.ndarray) else value)
        elif isinstance(key, Sparse):
            parts = key._components()
            keys += parts.values()
            values += map(key._value_type(*value)._asdict().get, parts)
        else:
            keys.append(key)
            values.append(value)
    return keys, values


def _packed(fetches: Any, results: Iterator[Any]) -> Any:
    def value_of(fetch: Any) -> Any:
        if not isinstance(fetch, Sparse):
            return next(results)
        return fetch._value_type(
            **{"dense_shape": None} | {part: next(results) for part in sorted(fetch._components())}
        )

    return nest.map_structure(value_of, fetches)


class Session:
    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        reject("Session", target=target or None)
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"graph must be a tf.Graph, but got {type(graph)}")
        self.graph = graph or get_default_graph()
        self._threads = 0 if config is None else max(config.intra_op_parallelism_threads, 0)
        self._timeout_ms = 0 if config is None else config.operation_timeout_in_ms
        if config is not None and config.log_device_placement:
            log_placement()
        self._resources = _core.Resources()
        self._steps: dict[tuple[Any, ...], _Step] = {}
        self._closed = False
        self._open: list[ExitStack] = []

    @property
    def graph_def(self) -> Any:
        return self.graph.as_graph_def()

    def run(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """Runs what `fetches` need, and returns their values in the same structure."""
        if run_metadata is not None:
            reject("Session.run", run_metadata=run_metadata)
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")
        is_single = isinstance(fetches, (Tensor, Operation))
        flat = [fetches] if is_single else nest.flatten(fetches, expand_composites=True)
        feed_keys, values = _flatten_feeds(feed_dict) if feed_dict else ([], [])
        key = (
            self.graph._revision,
            len(flat),
            *[item if isinstance(item, str) else id(item) for item in flat + feed_keys],
        )
        step = self._steps.get(key) or self._steps.setdefault(key, _Step(self, flat, feed_keys))
        results = step.run(values, (options is not None and options.timeout_in_ms) or self._timeout_ms)
        return results[0] if is_single else _packed(fetches, iter(results))

    def close(self) -> None:
        """Frees the variables."""
        self._closed = True
        self._steps = {}
        self._resources = _core.Resources()

    @contextmanager
    def as_default(self) -> Iterator[Session]:
        defaults.sessions.append(self)
        try:
            yield self
        finally:
            remove_innermost(defaults.sessions, self)

    def __enter__(self) -> Session:
        stack = ExitStack()
        stack.enter_context(self.graph.as_default())
        stack.enter_context(self.as_default())
        self._open.append(stack)
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.pop().close()
        self.close()


class InteractiveSession(Session):
    """A session that is the default from when it is made until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        self._as_default = ExitStack()
        self._as_default.enter_context(self.as_default())
        if graph is not None:
            self._as_default.enter_context(graph.as_default())

    def close(self) -> None:
        super().close()
        self._as_default.close()
