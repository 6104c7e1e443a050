"""A SavedModel of TensorFlow 1 as functions, which share its variables and tables."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes, nest, protos
from eddyflow._src.graph import Graph, GraphKeys, Operation, get_default_graph, using
from eddyflow._src.raw import ops
from eddyflow._src.saving import builder
from eddyflow._src.saving.graph_defs import (
    VARIABLE_OPS,
    extract_sub_graph,
    import_graph_def,
    import_nodes,
    node_of,
    renamed,
)
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor, TensorSpec, constant
from eddyflow._src.tracing import ConcreteFunction
from eddyflow._src.variables import Variable, variable_around


class _GraphModel:
    def __init__(self, meta: Any, assets: Mapping[str, str]) -> None:
        self._graph_def = meta.graph_def
        with using(Graph()) as self.graph:
            import_graph_def(meta.graph_def, name="")
        listed = meta.collection_def.get(GraphKeys.TRAINABLE_VARIABLES)
        trainable = {
            protos.VariableDef.FromString(each).variable_name for each in (listed.bytes_list.value if listed else ())
        }
        self.variables: list[Variable] = []
        #: What stands for the graph's variables, tables and assets in every function.
        self._shared = {name: constant(os.fsencode(path)) for name, path in assets.items()}
        for node in meta.graph_def.node:
            name = node.name + ":0"
            if node.op in VARIABLE_OPS:
                shape = TensorShape(self.graph.get_tensor_by_name(name)._element_dims)
                handle = _core.declare_variable(
                    node.name, dtypes.as_dtype(node.attr["dtype"].type), shape, name in trainable
                )
                self.variables.append(variable_around(handle, name, name in trainable))
                self._shared[name] = handle
            elif node.op.endswith("HashTableV2"):
                kinds = (dtypes.as_dtype(node.attr[attr].type) for attr in ("key_dtype", "value_dtype"))
                self._shared[name] = _core.make_table(next(kinds), next(kinds), node.op.startswith("Mutable"))

    def function(self, feeds: Mapping[str, str], fetches: Any) -> ConcreteFunction:
        """From the tensors that `feeds` gives keywords for, to a nest of tensors and ops, all by name."""
        names = [*nest.flatten(fetches), *feeds.values()]
        part = extract_sub_graph(self._graph_def, map(node_of, names))
        nodes = {node.name for node in part.node}
        shared = {name: value for name, value in self._shared.items() if node_of(name) in nodes}

        def pruned(*args: Tensor, **kwargs: Tensor) -> Any:
            graph = get_default_graph()
            graph._ordered = False
            given = {feeds[key]: value for key, value in (dict(zip(feeds, args, strict=False)) | kwargs).items()}
            new_names = import_nodes(part, shared | given, "")
            found = nest.map_structure(
                lambda name: given.get(name) if name in given else graph.as_graph_element(renamed(new_names, name)),
                fetches,
            )
            with graph.control_dependencies([each for each in nest.flatten(found) if isinstance(each, Operation)]):
                return nest.map_structure(
                    lambda each: constant(0) if isinstance(each, Operation) else ops.Identity(each), found
                )

        tensors = {key: self.graph.get_tensor_by_name(name) for key, name in feeds.items()}
        specs = {key: TensorSpec(tensor.shape, tensor.dtype.base_dtype, key) for key, tensor in tensors.items()}
        by_position = all(key == str(i) for i, key in enumerate(feeds))
        bound = (
            inspect.signature(pruned).bind(*specs.values()) if by_position else inspect.signature(pruned).bind(**specs)
        )
        return ConcreteFunction(pruned, "pruned", bound, None, may_make_variables=False)

    def prune(self, feeds: Any, fetches: Any) -> ConcreteFunction:
        def name_of(element: Any) -> str:
            return str(getattr(element, "name", element))

        return self.function(
            {str(i): name_of(feed) for i, feed in enumerate(nest.flatten(feeds))}, nest.map_structure(name_of, fetches)
        )


def _names(infos: Mapping[str, Any]) -> dict[str, str]:
    if not all(info.name for info in infos.values()):
        raise NotImplementedError("a sparse tensor in a loaded signature is not implemented")
    return {key: info.name if ":" in info.name else info.name + ":0" for key, info in infos.items()}


def load_graph_model(root: Any, meta: Any, checkpoint: str, init_op: str, assets: Mapping[str, str]) -> Any:
    model = _GraphModel(meta, assets)
    if checkpoint:
        model.prune(meta.saver_def.filename_tensor_name, meta.saver_def.restore_op_name)(
            constant(os.fsencode(checkpoint))
        )
    if init_op:
        model.prune([], node_of(init_op))()
    root.variables, root.graph, root.prune = model.variables, model.graph, model.prune
    root.signatures = {
        key: model.function(_names(signature.inputs), _names(signature.outputs))
        for key, signature in meta.signature_def.items()
        if key != builder.INIT_OP_KEY
    }
    return root
