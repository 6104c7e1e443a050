"""`tf.saved_model.save`: objects with their variables, traces and signatures."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from eddyflow import _core
from eddyflow._src import dtypes, logs, nest, protos
from eddyflow._src.control_flow import group
from eddyflow._src.function import Function, _BoundMethod
from eddyflow._src.graph import Graph, using
from eddyflow._src.raw import ops
from eddyflow._src.saving import builder, structures
from eddyflow._src.saving.object_graph import ObjectGraph, children, is_tracked
from eddyflow._src.saving.saver import add_saver_ops
from eddyflow._src.tables import Asset, Resource
from eddyflow._src.tensor import Tensor, TensorSpec, constant
from eddyflow._src.tracing import ConcreteFunction
from eddyflow._src.tracking import Trackable
from eddyflow._src.variables import Variable, variable_around

_FUNCTIONS = (Function, _BoundMethod, ConcreteFunction)
_CONTAINERS = (
    (Mapping, "trackable_dict_wrapper"),
    (list, "trackable_list_wrapper"),
    (tuple, "trackable_tuple_wrapper"),
)


class SaveOptions:
    def __init__(self, **options: Any) -> None:
        """None of them changes what a model computes."""


class Signatures(dict[str, ConcreteFunction]):
    """The functions by which other languages call a model. They take tensors by name, and give a dict."""


def _traces(function: Any) -> list[ConcreteFunction]:
    if isinstance(function, ConcreteFunction):
        return [function]
    traces: list[ConcreteFunction] = function._all_traces()
    return traces


def _tensor_arguments(trace: ConcreteFunction) -> list[Tensor]:
    """Its inputs in a file's order: the positional ones, and then the others by name."""
    inputs = iter(trace.inputs)

    def fill(_: str, specs: Any) -> Any:
        return nest.map_structure(lambda leaf: next(inputs) if isinstance(leaf, TensorSpec) else None, specs)

    bound = inspect.BoundArguments(trace._signature, trace._each_argument(fill, trace._specs))
    return [leaf for leaf in nest.flatten((bound.args, bound.kwargs)) if leaf is not None]


def _keywords(trace: ConcreteFunction) -> dict[str, TensorSpec]:
    named: dict[str, TensorSpec] = {}
    for spec in nest.flatten(trace.structured_input_signature):
        if isinstance(spec, TensorSpec):
            named[f"{spec.name}_{len(named)}" if spec.name in named else str(spec.name)] = spec
    return named


def _as_signature(key: str, function: Any) -> ConcreteFunction:
    if not isinstance(function, _FUNCTIONS) or (
        not isinstance(function, ConcreteFunction) and function.input_signature is None
    ):
        raise ValueError(
            f"The signature {key!r} must be a concrete function, or a tf.function with an input_signature."
        )
    trace = function if isinstance(function, ConcreteFunction) else function.get_concrete_function()
    specs = _keywords(trace)

    def call(**inputs: Tensor) -> dict[str, Tensor]:
        given = dict(zip(map(id, _tensor_arguments(trace)), map(inputs.get, specs), strict=True))
        outputs = trace._run([given[id(tensor)] for tensor in trace.inputs])  # type: ignore[misc]
        if not isinstance(outputs, Mapping):
            listed = [] if outputs is None else outputs if nest.is_nested(outputs) else [outputs]
            outputs = getattr(outputs, "_asdict", lambda: {f"output_{i}": x for i, x in enumerate(listed)})()
        if not all(isinstance(output, Tensor) for output in outputs.values()):
            raise ValueError(f"The signature {key!r} must give a tensor, or a flat list or dict of them.")
        return dict(outputs)

    named = {name: TensorSpec(spec.shape, spec.dtype, name) for name, spec in specs.items()}
    return ConcreteFunction(
        call, "signature_wrapper", inspect.signature(call).bind(**named), None, may_make_variables=False
    )


def _is_saved(value: Any) -> bool:
    return is_tracked(value) or isinstance(value, _FUNCTIONS) or (isinstance(value, (list, dict)) and not value)


def _children(node: Any) -> dict[str, Any]:
    found = children(node, _is_saved)
    if isinstance(node, Trackable):
        methods = inspect.getmembers(type(node), lambda member: isinstance(member, Function))
        found = {name: getattr(node, name) for name, _ in methods} | node._saved_functions() | found
    return found


def _choose_signatures(root: Any, given: Any) -> Signatures:
    if given is None:
        given = getattr(root, "signatures", None)
    if given is None:
        functions = [each for each in _children(root).values() if isinstance(each, _FUNCTIONS)]
        fixed = [each for each in functions if isinstance(each, ConcreteFunction) or each.input_signature is not None]
        with contextlib.suppress(ValueError):
            return _choose_signatures(root, fixed[0] if len(fixed) == 1 else {})
        return Signatures()
    named = given if isinstance(given, Mapping) else {builder.DEFAULT_SERVING_SIGNATURE_DEF_KEY: given}
    return Signatures({key: _as_signature(key, function) for key, function in named.items()})


class _Model:
    def __init__(self, root: Any, signatures: Any) -> None:
        # Tracing may make variables, and so comes before they are listed.
        for node in ObjectGraph(root, _children).nodes:
            if isinstance(node, _FUNCTIONS):
                _traces(node)
        self.signatures = _choose_signatures(root, signatures)
        self.objects = ObjectGraph(
            root, lambda node: _children(node) | ({"signatures": self.signatures} if node is root else {})
        )
        self.assets = [node for node in self.objects.nodes if isinstance(node, Asset)]
        #: The node that each tensor that a function may capture stands for.
        self.owners = {
            id(tensor): number
            for number, node in enumerate(self.objects.nodes)
            if (tensor := self.capture(node)) is not None
        }
        self.export = _core.Export()
        self.meta = protos.MetaGraphDef()

    @staticmethod
    def capture(node: Any) -> Tensor | None:
        if isinstance(node, Variable):
            return node._handle
        return (
            node.resource_handle if isinstance(node, Resource) else node.asset_path if isinstance(node, Asset) else None
        )

    def captures(self, trace: ConcreteFunction) -> list[Tensor]:
        for tensor in trace.captured_inputs:
            if id(tensor) not in self.owners and (tensor.dtype is dtypes.variant or "variable" in vars(tensor)):
                what = vars(tensor).get("variable", lambda: "a table")()
                raise AssertionError(
                    "Tried to export a function which references an 'untracked' resource: "
                    f"{getattr(what, 'name', what)}. Assign it to an attribute of the object that is saved."
                )
        return [tensor for tensor in trace.captured_inputs if id(tensor) in self.owners]

    def add_trace(self, trace: ConcreteFunction) -> str:
        name = "".join(c if c.isascii() and c.isalnum() else "_" for c in trace.name.decode())
        if name not in self.meta.object_graph_def.concrete_functions:
            captures = self.captures(trace)
            saved = protos.SavedConcreteFunction(
                bound_inputs=[self.owners[id(tensor)] for tensor in captures],
                canonicalized_input_signature=structures.encode(trace.structured_input_signature),
                output_signature=structures.encode(trace.structured_outputs),
            )
            self.meta.object_graph_def.concrete_functions[name].CopyFrom(saved)
            self.export.add_function(name, trace._graph, _tensor_arguments(trace) + captures, trace.outputs)
        return name

    def describe_function(self, function: Any) -> dict[str, Any]:
        names = []
        for trace in _traces(function):
            try:
                names.append(self.add_trace(trace))
            except NotImplementedError as error:
                if function.input_signature is not None:
                    raise
                logs.warning("A trace of %s is not saved: %s", function.name, error)
        spec = {
            "fullargspec": structures.encode_parameters(function._signature),
            "input_signature": structures.encode(function.input_signature),
        }
        return {"concrete_functions": names, "function_spec": spec}

    def describe(self, node: Any) -> dict[str, Any]:
        if isinstance(node, Variable):
            options = {"synchronization": node.synchronization.value, "aggregation": node.aggregation.value}
            shape = protos.shape_message(node.shape)
            return {
                "variable": {
                    "dtype": node.dtype.base_code,
                    "shape": shape,
                    "trainable": node.trainable,
                    "name": node._shared_name,
                    **options,
                }
            }
        if isinstance(node, Asset):
            return {"asset": {"asset_file_def_index": self.assets.index(node)}}
        if isinstance(node, Resource):
            if "_has_saved_contents" in vars(node):
                raise NotImplementedError("saving a mutable table is not implemented")
            links = self.objects.links[self.objects.ids[id(node)]]["children"]
            return {
                "resource": {},
                "dependencies": [link for link in links if link["local_name"] == "_create_resource"],
            }
        if isinstance(node, ConcreteFunction):
            keywords = list(_keywords(node))
            positional = len(keywords) if len(keywords) == 1 or node not in self.signatures.values() else 0
            return {
                "bare_concrete_function": {
                    "concrete_function_name": self.add_trace(node),
                    "argument_keywords": keywords,
                    "allowed_positional_arguments": positional,
                }
            }
        if isinstance(node, _FUNCTIONS):
            return {"function": self.describe_function(node)}
        kinds = ((Signatures, "signature_map"), *_CONTAINERS, (object, "_generic_user_object"))
        identifier = next(name for kind, name in kinds if isinstance(node, kind))
        return {"user_object": {"identifier": identifier, "version": {"producer": 1, "min_consumer": 1}}}

    def child(self, node: Any, name: str) -> ConcreteFunction:
        links = self.objects.links[self.objects.ids[id(node)]]["children"]
        return _traces(next(self.objects.nodes[link["node_id"]] for link in links if link["local_name"] == name))[0]

    def add_session_graph(self, state: ObjectGraph, asset_names: list[str]) -> None:
        """The same model for a session, as TensorFlow Serving and C++ programs load it."""
        graph = Graph()
        twins: dict[int, Tensor] = {}

        def build(trace: ConcreteFunction, inputs: list[Tensor]) -> list[Tensor]:
            return trace._trace.build(inputs, [(tensor, twins[id(tensor)]) for tensor in self.captures(trace)])

        with using(graph):
            entries, signatures, fed_paths = [], {}, {}
            starts: list[Any] = []
            for key, part, variable in state.entries():
                name = "".join(c if c.isascii() and (c.isalnum() or c in "/.") else "_" for c in variable._shared_name)
                handle = ops.VarHandleOp(
                    dtype=variable.dtype, shape=variable.shape, name="variables/" + name.strip("/")
                )
                entries.append((key, part, variable_around(handle, handle.name, variable.trainable)))
                twins[id(variable._handle)] = handle
            for asset, name in zip(self.assets, asset_names, strict=True):
                # The path is fed only while the model is loaded, and so is kept in a variable.
                path = ops.PlaceholderWithDefault(constant(name), shape=asset.asset_path.shape, name="asset_path")
                kept = ops.VarHandleOp(dtype=dtypes.string, shape=path.shape, name="asset")
                starts.append(ops.AssignVariableOp.effect(kept, path))
                twins[id(asset.asset_path)] = ops.ReadVariableOp(kept)
                self.meta.asset_file_def.add(tensor_info={"name": path.name}, filename=name)
                fed_paths[id(asset.asset_path)] = path
            tables = [node for node in self.objects.nodes if isinstance(node, Resource)]
            twins |= {
                id(table.resource_handle): build(self.child(table, "_create_resource"), [])[0] for table in tables
            }
            for key, trace in self.signatures.items():
                specs = _keywords(trace)
                inputs = {
                    name: ops.Placeholder(dtype=spec.dtype, shape=spec.shape, name=f"{key}_{name}")
                    for name, spec in specs.items()
                }
                results = build(trace, list(inputs.values()))
                outputs = {
                    name: ops.Identity(x, name=f"{key}_output")
                    for name, x in zip(sorted(trace.structured_outputs), results, strict=True)
                }
                signatures[key] = builder.predict_signature_def(inputs, outputs)
            twins |= fed_paths
            starts += [x for table in tables for x in build(self.child(table, "_initialize"), [])]
            builder.add_signatures(self.meta, [builder.SERVING], signatures, group(starts, name="init"))
            self.meta.saver_def.CopyFrom(
                add_saver_ops(entries, more={"_CHECKPOINTABLE_OBJECT_GRAPH": state.serialize()})
            )
        self.export.add_graph(graph, True)


def save(obj: Any, export_dir: Any, signatures: Any = None, options: Any = None) -> None:
    if _core.current_graph() is not None:
        raise AssertionError("tf.saved_model.save is not supported inside a graph or a traced tf.function.")
    if not is_tracked(obj):
        raise ValueError(f"Expected an object of type `Trackable`, such as `tf.Module`, for export. Got {obj!r}.")
    folder, model = os.fsdecode(export_dir), _Model(obj, signatures)
    for node, links in zip(model.objects.nodes, model.objects.links, strict=True):
        model.meta.object_graph_def.nodes.append(protos.SavedObject(**links, **model.describe(node)))
    builder.refuse_unwritten(model.export.unwritten)
    state = ObjectGraph(obj)
    model.add_session_graph(
        state, [builder.copy_asset(os.fsdecode(np.asarray(each.asset_path).item()), folder) for each in model.assets]
    )
    model.meta.graph_def.ParseFromString(model.export.bytes())
    state.write(os.path.join(folder, "variables", "variables"))
    # One that an earlier model has left would no longer match.
    with contextlib.suppress(FileNotFoundError):
        os.remove(os.path.join(folder, "fingerprint.pb"))
    builder.write_model(folder, [model.meta])
