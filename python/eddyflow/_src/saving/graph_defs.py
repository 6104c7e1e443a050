"""GraphDefs and the tensors in them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from eddyflow import _core
from eddyflow._src import protos
from eddyflow._src.graph import Graph, get_default_graph, using
from eddyflow._src.raw import ops
from eddyflow._src.tensor import constant, convert_to_tensor

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")


def node_of(name: str) -> str:
    """The node in `node` or `node:1`."""
    return name.partition(":")[0]


def renamed(names: Mapping[str, str], name: str) -> str:
    """The name that an imported node, or one of its tensors, now has."""
    node, colon, index = name.partition(":")
    if node not in names:
        raise ValueError(f"{name!r} is not in the imported graph.")
    return names[node] + colon + index


def import_nodes(graph_def: Any, input_map: Mapping[str, Any] | None, scope: str) -> dict[str, str]:
    """Adds a GraphDef to the default graph, and gives the name that each node now has."""
    if type(graph_def).__name__ != "GraphDef":
        raise TypeError(f"graph_def must be a GraphDef proto, but is a {type(graph_def).__name__}.")
    graph = get_default_graph()
    with using(graph), graph.name_scope(scope or graph._name_scope) as prefix:
        inputs = [(name, convert_to_tensor(value, name="_inputs")) for name, value in (input_map or {}).items()]
        if any(name.startswith("^") for name, _ in inputs):
            raise NotImplementedError("import_graph_def: a control input in `input_map` is not implemented")
        return _core.import_graph(graph_def.SerializeToString(), prefix, inputs)


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Iterable[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """An op that Eddyflow lacks is an error only in a run that needs it."""
    names = import_nodes(graph_def, input_map, "import" if name is None else name)
    if return_elements is None:
        return None
    return [get_default_graph().as_graph_element(renamed(names, element)) for element in return_elements]


def write_graph(graph_or_graph_def: Any, logdir: Any, name: str, as_text: bool = True) -> str:
    path = os.path.join(os.fspath(logdir), name)
    is_graph = isinstance(graph_or_graph_def, Graph)
    protos.write(path, graph_or_graph_def.as_graph_def() if is_graph else graph_or_graph_def, as_text)
    return str(path)


def extract_sub_graph(graph_def: Any, dest_nodes: Iterable[str]) -> Any:
    if isinstance(dest_nodes, str):
        raise TypeError("dest_nodes must be a list of names.")
    return protos.GraphDef.FromString(_core.extract_sub_graph(graph_def.SerializeToString(), list(dest_nodes)))


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Iterable[str],
    variable_names_whitelist: Any = None,
    variable_names_blacklist: Any = None,
) -> Any:
    """What the outputs need, with each variable replaced by its value in the session."""
    graph_def = extract_sub_graph(input_graph_def, output_node_names)
    names = {node.name for node in graph_def.node if node.op in VARIABLE_OPS} - set(variable_names_blacklist or ())
    if variable_names_whitelist is not None:
        names &= set(variable_names_whitelist)
    with using(None):
        handles = {name: sess._resources.variable(sess.graph.get_tensor_by_name(name + ":0")) for name in names}
        values = {name: ops.ReadVariableOp(handle) for name, handle in handles.items()}
    return protos.GraphDef.FromString(_core.freeze(graph_def.SerializeToString(), values))


def make_ndarray(tensor: Any) -> Any:
    return _core.read_tensor(tensor.SerializeToString())


def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False, allow_broadcast: bool = False
) -> Any:
    if isinstance(values, protos.TensorProto):
        return values
    with using(None):
        return protos.TensorProto.FromString(_core.write_tensor(constant(values, dtype, shape, "Const", verify_shape)))
