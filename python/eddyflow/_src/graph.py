"""Graphs, their operations, and which graph is the default."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from eddyflow import _core
from eddyflow._src import behavior, dtypes
from eddyflow._src.shapes import TensorShape

if TYPE_CHECKING:
    from eddyflow._src.session import Session
    from eddyflow._src.tensor import Tensor

_SCOPE_NAME = re.compile(r"[A-Za-z0-9_.\-/>]*")


@contextmanager
def assigned(target: object, attribute: str, value: Any) -> Iterator[Any]:
    """Gives an attribute a value until the end of the block."""
    saved = getattr(target, attribute)
    setattr(target, attribute, value)
    try:
        yield value
    finally:
        setattr(target, attribute, saved)


class GraphKeys:
    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    MODEL_VARIABLES = "model_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    REGULARIZATION_LOSSES = "regularization_losses"
    LOSSES = "losses"
    SUMMARIES = "summaries"
    UPDATE_OPS = "update_ops"
    TRAIN_OP = "train_op"
    GLOBAL_STEP = "global_step"
    METRIC_VARIABLES = "metric_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    CONCATENATED_VARIABLES = "concatenated_variables"
    TRAINABLE_RESOURCE_VARIABLES = "trainable_resource_variables"
    WEIGHTS = "weights"
    BIASES = "biases"
    ACTIVATIONS = "activations"
    QUEUE_RUNNERS = "queue_runners"
    ASSET_FILEPATHS = "asset_filepaths"
    SAVERS = "savers"
    SAVEABLE_OBJECTS = "saveable_objects"
    RESOURCES = "resources"
    LOCAL_RESOURCES = "local_resources"
    INIT_OP = "init_op"
    LOCAL_INIT_OP = "local_init_op"
    READY_OP = "ready_op"
    READY_FOR_LOCAL_INIT_OP = "ready_for_local_init_op"
    SUMMARY_OP = "summary_op"
    EVAL_STEP = "eval_step"
    COND_CONTEXT = "cond_context"
    WHILE_CONTEXT = "while_context"
    TABLE_INITIALIZERS = "table_initializer"


class Operation:
    """One op of a graph."""

    def __init__(self, graph: Graph, node: _core.Node) -> None:
        self.graph = graph
        self._node = node
        self.name = node.name
        self.type = node.type
        self.device = node.device

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(self._node.inputs)

    @property
    def outputs(self) -> list[Tensor]:
        return self._node.outputs

    @property
    def control_inputs(self) -> list[Operation]:
        return [self.graph._operation(node) for node in self._node.control_inputs]

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        match self._node.attr(name):
            case tuple(("dtype", code)):
                return dtypes.as_dtype(code)
            case tuple(("shape", dims)):
                return TensorShape(dims)
            case value:
                return value

    def run(self, feed_dict: Any = None, session: Session | None = None) -> None:
        session_to_use(session).run(self, feed_dict)

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


class Graph(_core.Graph):
    """Ops to run later, in a Session."""

    building_function = False
    #: Whether this is a function with collections and shared variables of its own.
    _keeps_variables = False
    #: Goes up when a new op changes what the programs made from this graph may assume.
    _revision = 0

    def __init__(self, _outer: Graph | None = None) -> None:
        super().__init__(self.building_function, _outer)
        self.seed: int | None = None
        self._outer = _outer
        self._next_op_seed = 0
        self._collections: dict[Any, list[Any]] = {}
        self._operations: dict[str, Operation] = {}
        #: What other modules keep for each graph.
        self._state: dict[type, Any] = {}
        self._kept: dict[int, object] = {}
        self._gradient_names: dict[str, str] = {}
        self._unfeedable: set[int] = set()

    def _keep(self, value: object) -> None:
        """Holds something that an op needs and that the engine refers to only weakly."""
        self._kept[id(value)] = value

    def _operation(self, node: _core.Node) -> Operation:
        if node.name not in self._operations:
            self._operations[node.name] = Operation(self, node)
        return self._operations[node.name]

    def _admit_variable(self, initial_value: Any) -> Any:
        """Called before a variable is made while this is the default graph. Gives the initial value to use."""
        return initial_value

    def as_default(self) -> AbstractContextManager[Any]:
        return using(self)

    @property
    def finalized(self) -> bool:
        return self._finalized

    def finalize(self) -> None:
        self._finalized = True

    def get_operations(self) -> list[Operation]:
        return [self._operation(node) for node in self._nodes()]

    def get_operation_by_name(self, name: str) -> Operation:
        if (node := self._find(name)) is None:
            raise KeyError(f"The name {name!r} refers to an Operation not in the graph.")
        return self._operation(node)

    def get_tensor_by_name(self, name: str) -> Tensor:
        operation, colon, index = name.rpartition(":")
        if not colon or not index.isdigit():
            raise ValueError(f"The name {name!r} is not a tensor's. Those have the form '<op_name>:<output_index>'.")
        outputs = self.get_operation_by_name(operation).outputs
        if int(index) >= len(outputs):
            raise KeyError(
                f"The name {name!r} refers to a Tensor which does not exist: the op has {len(outputs)} outputs."
            )
        return outputs[int(index)]

    def as_graph_element(self, obj: Any) -> Any:
        """The tensor or operation of this graph that a name, a variable or such an element stands for."""
        if isinstance(obj, str):
            return self.get_tensor_by_name(obj) if ":" in obj else self.get_operation_by_name(obj)
        element = obj._as_graph_element() if hasattr(obj, "_as_graph_element") else obj
        if not isinstance(element, (Operation, _core.Tensor)):
            raise TypeError(f"Can not convert a {type(obj).__name__} into a Tensor or Operation.")
        if getattr(element, "graph", None) is not self:
            raise ValueError(f"{obj!r} is not an element of this graph.")
        return element

    def is_fetchable(self, tensor_or_op: Any) -> bool:
        return bool(self.as_graph_element(tensor_or_op)._node.is_in_root)

    def is_feedable(self, tensor: Any) -> bool:
        return self.is_fetchable(tensor) and id(tensor) not in self._unfeedable

    def prevent_feeding(self, tensor: Any) -> None:
        self._keep(tensor)
        self._unfeedable.add(id(tensor))

    def gradient_override_map(self, op_type_map: Mapping[str, str]) -> AbstractContextManager[None]:
        """Ops of these types that are built in the block get the gradients that are registered under these names."""
        from eddyflow._src.custom_gradients import overriding

        return overriding(self, op_type_map)

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        from eddyflow._src import protos

        export = _core.Export()
        export.add_graph(self, add_shapes)
        message: Any = protos.GraphDef
        return message.FromString(export.bytes())

    def get_all_collection_keys(self) -> list[str]:
        return [key for key in self._collections if isinstance(key, str)]

    def add_to_collection(self, name: Any, value: Any) -> None:
        if self._finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        items = self._collections.get(name, [])
        return [item for item in items if scope is None or (hasattr(item, "name") and re.match(scope, item.name))]

    def clear_collection(self, name: Any) -> None:
        self._collections.pop(name, None)

    def get_name_scope(self) -> str:
        return self._name_scope.removesuffix("/")

    def name_scope(self, name: str | None) -> AbstractContextManager[str]:
        """A name that ends in a slash re-enters that scope, and None or "" is the top."""
        if name and (not _SCOPE_NAME.fullmatch(name) or (name[0] in "_-/>" and not self._name_scope)):
            raise ValueError(f"{name!r} is not a valid scope name")
        return assigned(self, "_name_scope", self.unique_name(name) + "/" if name else "")

    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> AbstractContextManager[Any]:
        nodes = [] if control_inputs is None else self._control_inputs
        for item in control_inputs or ():
            item = item._as_graph_element() if hasattr(item, "_as_graph_element") else item
            # In a function effects are ordered already, and eager values need no waiting for.
            if self.building_function and getattr(item, "graph", None) is not self:
                continue
            if not isinstance(item, _core.Tensor) or hasattr(item, "graph"):
                nodes.append(self.as_graph_element(item)._node)
        return assigned(self, "_control_inputs", nodes)

    def device(self, device_name_or_function: str | None) -> AbstractContextManager[Any]:
        """Notes a device on the ops. They all run on the CPU."""
        if callable(device_name_or_function):
            raise NotImplementedError("device: a device function is not implemented")
        return assigned(self, "_device", device_name_or_function or "")


class _EngineFunction(Graph):
    """A function that the engine builds by itself, such as the gradient of another."""

    building_function = True


_core.set_function_graphs(_EngineFunction)


class _Defaults(threading.local):
    def __init__(self) -> None:
        #: The graphs that this thread has entered. None is eager execution.
        self.graphs: list[Graph | None] = []
        self.sessions: list[Session] = []


defaults = _Defaults()
_global_graph = Graph()
_eager_by_default = True


def remove_innermost(stack: list[Any], item: Any) -> None:
    """It need not be on top, since an InteractiveSession may be closed out of order."""
    del stack[len(stack) - 1 - stack[::-1].index(item)]


def set_eager_by_default(eager: bool) -> None:
    global _eager_by_default
    _eager_by_default = eager
    _core.set_process_graph(None if eager else _global_graph)


@contextmanager
def using(graph: Graph | None) -> Iterator[Any]:
    """Makes this thread build in `graph`, or with None, execute eagerly."""
    stack = defaults.graphs
    stack.append(graph)
    _core.set_thread_graph(graph)
    try:
        yield graph
    finally:
        remove_innermost(stack, graph)
        if stack:
            _core.set_thread_graph(stack[-1])
        else:
            _core.clear_thread_graph()


def executing_eagerly() -> bool:
    return _core.current_graph() is None


def get_default_graph() -> Graph:
    return _core.current_graph() or _global_graph


def uses_control_flow_v2() -> bool:
    """Whether loops, branches and TensorArrays built now follow TensorFlow 2's rules."""
    return behavior.control_flow_v2 or get_default_graph().building_function


def outermost_graph() -> Graph | None:
    """The graph around all the functions being traced, or None if that is eager execution."""
    graph = _core.current_graph()
    while graph is not None and graph.building_function:
        graph = graph._outer
    return graph


def reset_default_graph() -> None:
    global _global_graph
    if defaults.graphs:
        raise AssertionError("Do not use tf.reset_default_graph() to clear nested graphs. Leave them first.")
    previous, _global_graph = _global_graph, Graph()
    set_eager_by_default(_eager_by_default)
    del previous


def get_default_session() -> Session | None:
    return defaults.sessions[-1] if defaults.sessions else None


def session_to_use(session: Session | None) -> Session:
    session = session or get_default_session()
    if session is None:
        raise ValueError("No default session is registered. Use `with sess.as_default():`, or pass `session=sess`.")
    return session


def add_to_collection(name: Any, value: Any) -> None:
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    return get_default_graph().get_collection_ref(key)
