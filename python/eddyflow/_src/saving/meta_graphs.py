"""A graph together with its collections."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from eddyflow import _core
from eddyflow._api.names import VERSIONS
from eddyflow._src import logs, protos
from eddyflow._src.errors import reject
from eddyflow._src.graph import Graph, GraphKeys, Operation, get_default_graph
from eddyflow._src.saving.graph_defs import import_nodes, node_of, renamed
from eddyflow._src.tensor import Tensor
from eddyflow._src.variables import Variable, variable_around

_OF_VARIABLES = {value for name, value in vars(GraphKeys).items() if name.endswith("VARIABLES")}
_OF_VARIABLES |= {GraphKeys.GLOBAL_STEP}
#: These describe objects of TensorFlow's that Eddyflow has no use for. They are only handed on.
_HANDED_ON = {GraphKeys.WHILE_CONTEXT, GraphKeys.COND_CONTEXT, GraphKeys.QUEUE_RUNNERS, GraphKeys.SAVERS}


class _HandedOn(dict[str, list[bytes]]):
    """What a graph keeps of those."""


def read_meta_graph(filename: Any) -> Any:
    path = os.fsdecode(filename)
    if not os.path.exists(path):
        raise OSError(f"File does not exist. Received: {path}.")
    return protos.MetaGraphDef.FromString(_core.read_meta_graph(path))


def _variable_def(variable: Variable, op_types: Mapping[str, str]) -> Any:
    part = variable._save_slice_info
    snapshot = getattr(variable, "_snapshot", None)
    return protos.VariableDef(
        variable_name=variable._handle.name,
        initializer_name=variable.initializer and variable.initializer.name,
        initial_value_name=variable.initializer and variable.initial_value.name,
        snapshot_name=(variable._as_graph_element() if snapshot is None else snapshot).name,
        save_slice_info_def=part and part._asdict(),
        is_resource=op_types.get(variable.op.name) == "VarHandleOp",
        trainable=variable.trainable,
        synchronization=variable.synchronization.value,
        aggregation=variable.aggregation.value,
    )


def _collection_def(key: str, items: list[Any], op_types: Mapping[str, str]) -> dict[str, Any] | None:
    if key in _OF_VARIABLES and all(isinstance(item, Variable) for item in items):
        return {"bytes_list": {"value": [_variable_def(item, op_types).SerializeToString() for item in items]}}
    if all(isinstance(item, (Variable, Tensor, Operation)) for item in items):
        # What lies inside a loop or a branch has no name in the file's graph.
        return {"node_list": {"value": [item.name for item in items if node_of(item.name) in op_types]}}
    if all(isinstance(item, (str, bytes)) for item in items):
        return {"bytes_list": {"value": [item.encode() if isinstance(item, str) else item for item in items]}}
    for kind, field in ((int, "int64_list"), (float, "float_list")):
        if all(isinstance(item, kind) for item in items):
            return {field: {"value": items}}
    if key != GraphKeys.SAVERS:
        logs.warning("The collection %r is left out of the MetaGraph, which cannot hold its items.", key)
    return None


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Iterable[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
) -> Any:
    reject("export_meta_graph", export_scope=export_scope)
    graph = graph or get_default_graph()
    meta = protos.MetaGraphDef(
        meta_info_def=meta_info_def or {"tensorflow_version": VERSIONS[1]},
        graph_def=graph_def or graph.as_graph_def(add_shapes=True),
        saver_def=saver_def,
    )
    op_types = {node.name: node.op for node in meta.graph_def.node}
    for node in meta.graph_def.node if clear_devices else ():
        node.device = ""
    for key in graph._collections if collection_list is None else collection_list:
        items = graph.get_collection(key)
        if items and isinstance(key, str) and (fields := _collection_def(key, items, op_types)):
            meta.collection_def[key].CopyFrom(protos.CollectionDef(**fields))
    for key, values in graph._state.get(_HandedOn, {}).items():
        # Its loops and branches are there only if the imported graph is written as it was read.
        if collection_list is None and (not key.endswith("context") or "Switch" in op_types.values()):
            meta.collection_def[key].bytes_list.value.extend(values)
    if filename is not None:
        protos.write(filename, meta, as_text)
    return meta


def _variable_from(definition: Any, names: Mapping[str, str], trainable: bool) -> Variable:
    def element(name: str) -> Any:
        return get_default_graph().as_graph_element(renamed(names, name))

    handle = element(definition.variable_name)
    variable = variable_around(
        handle, handle.name, trainable, definition.snapshot_name and element(definition.snapshot_name)
    )
    if definition.initializer_name:
        initializer = element(definition.initializer_name)
        variable.initializer = initializer = getattr(initializer, "op", initializer)
        # Where a ref variable was written as a resource, its initializer is a read that follows the write.
        write = initializer if len(initializer.inputs) > 1 else initializer.control_inputs[0]
        write._node.is_initializer = write.type.startswith("Assign")
        variable.initial_value = write.inputs[-1]
    if definition.HasField("save_slice_info_def"):
        part = definition.save_slice_info_def
        prefix = handle.name.removesuffix(definition.variable_name)
        extents = map(list, (part.full_shape, part.var_offset, part.var_shape))
        variable._set_save_slice_info(Variable.SaveSliceInfo(prefix + part.full_name, *extents))
    return variable


def import_graph_and_collections(meta: Any, scope: str, input_map: Any) -> tuple[dict[str, str], list[Variable]]:
    """Gives the name that each node now has, and the global variables."""
    graph = get_default_graph()
    names = import_nodes(meta.graph_def, input_map, scope)
    collections = {key: each for key, each in meta.collection_def.items() if each.WhichOneof("kind")}
    definitions = {
        key: [protos.VariableDef.FromString(value) for value in each.bytes_list.value]
        for key, each in collections.items()
        if key in _OF_VARIABLES and each.HasField("bytes_list")
    }
    trainable = {each.variable_name for each in definitions.get(GraphKeys.TRAINABLE_VARIABLES, ())}
    variables: dict[str, Variable] = {}
    for key, each in definitions.items():
        for definition in each:
            name = definition.variable_name
            if name not in variables:
                variables[name] = _variable_from(definition, names, name in trainable)
            graph.add_to_collection(key, variables[name])
    for key, each in collections.items():
        kind = each.WhichOneof("kind")
        values = list(getattr(each, kind).value)
        if key in _HANDED_ON and all(old == new for old, new in names.items()):
            graph._state.setdefault(_HandedOn, _HandedOn()).setdefault(key, []).extend(values)
        elif kind == "node_list":
            new = (renamed(names, name) for name in values)
            present = (name for name in new if graph._find(node_of(name)) is not None)
            graph.get_collection_ref(key).extend(map(graph.as_graph_element, present))
        elif key not in definitions and key not in _HANDED_ON and kind != "any_list":
            graph.get_collection_ref(key).extend(values)
    return names, [variables[each.variable_name] for each in definitions.get(GraphKeys.GLOBAL_VARIABLES, ())]
