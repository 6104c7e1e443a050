"""`tf.saved_model.load`: a SavedModel as objects and functions."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes, nest, protos
from eddyflow._src.function import Function
from eddyflow._src.graph import using
from eddyflow._src.saving import builder, structures
from eddyflow._src.saving.graph_defs import make_ndarray
from eddyflow._src.saving.load_v1 import load_graph_model
from eddyflow._src.saving.restoring import Status
from eddyflow._src.tables import Asset, Resource
from eddyflow._src.tensor import Tensor, TensorSpec, constant, convert_to_tensor, is_tensor
from eddyflow._src.tracing import ConcreteFunction
from eddyflow._src.tracking import Trackable
from eddyflow._src.variables import Variable, variable_around


class LoadOptions:
    def __init__(self, **options: Any) -> None:
        """None of them changes what a model computes."""


class _UserObject(Trackable):
    """It has the saved object's children as its attributes."""

    _slots: Iterable[tuple[Any, str, Any]] = ()

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_slots"}

    def _slot_variables(self) -> Iterable[tuple[Any, str, Any]]:
        return self._slots


class _CallableObject(_UserObject):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class _LoadedFunction(Function):
    """Its traces are those that the model has."""

    _saved_calls: Callable[[], Iterable[Any]]

    def _all_traces(self) -> list[ConcreteFunction]:
        return [self.get_concrete_function(*args, **kwargs) for args, kwargs in self._saved_calls()]


def _fitting(specs: Any, given: Any, converts: bool) -> list[Tensor] | None:
    """The tensors of a call, if it is one that `specs` describe."""
    tensors = []
    with contextlib.suppress(TypeError, ValueError):
        for spec, value in zip(nest.flatten(specs), nest.flatten_up_to(specs, given), strict=True):
            if not isinstance(spec, TensorSpec):
                if is_tensor(value) or spec != value:
                    return None
                continue
            if not (converts or is_tensor(value)):
                return None
            tensors.append(convert_to_tensor(value, spec.dtype))
            if not spec.shape.is_compatible_with(tensors[-1].shape):
                return None
        return tensors
    return None


class _Loader:
    def __init__(self, meta: Any, assets: Mapping[str, str]) -> None:
        self._saved = meta.object_graph_def
        self._assets = [assets[asset.tensor_info.name] for asset in meta.asset_file_def]
        self._constants = {node.name: node for node in meta.graph_def.node}
        functions = protos.GraphDef(library=meta.graph_def.library, versions=meta.graph_def.versions)
        self._library = _core.Library(functions.SerializeToString())
        self.objects: list[Any] = [self._make(node) for node in self._saved.nodes]

    def _capture(self, number: int) -> Tensor:
        value = self.objects[number]
        if isinstance(value, Resource) and not hasattr(value, "resource_handle"):
            (create,) = (
                child.node_id for child in self._saved.nodes[number].children if child.local_name == "_create_resource"
            )
            with using(None):
                value.resource_handle = self.objects[create]()
        if isinstance(value, (Variable, Resource)):
            return value._handle if isinstance(value, Variable) else value.resource_handle
        return value.asset_path if isinstance(value, Asset) else convert_to_tensor(value)

    def _call(self, name: str, tensors: list[Tensor]) -> Any:
        saved = self._saved.concrete_functions[name]
        results = iter(self._library.call(name, tensors + list(map(self._capture, saved.bound_inputs))))

        def take(spec: Any) -> Any:
            if not isinstance(spec, TensorSpec):
                return spec
            result = next(results)
            if result.shape.is_compatible_with(spec.shape):
                result.set_shape(spec.shape)
            return result

        return nest.map_structure(take, structures.decode(saved.output_signature))

    def _specs(self, name: str) -> Any:
        return structures.decode(self._saved.concrete_functions[name].canonicalized_input_signature)

    def _function(self, saved: Any) -> Function:
        signature = structures.decode_parameters(saved.function_spec)

        def restored_function_body(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            for converts in (False, True):
                for name in saved.concrete_functions:
                    if (tensors := _fitting(self._specs(name), (bound.args, bound.kwargs), converts)) is not None:
                        return self._call(name, tensors)
            options = "".join(f"\n  {self._specs(name)}" for name in saved.concrete_functions) or " none"
            raise ValueError(
                "Could not find matching concrete function to call loaded from the SavedModel. "
                f"Got {(bound.args, bound.kwargs)}, but it was saved for:{options}"
            )

        vars(restored_function_body)["__signature__"] = signature
        function = _LoadedFunction(restored_function_body, autograph=False)
        with contextlib.suppress(NotImplementedError):
            function.input_signature = structures.decode(saved.function_spec.input_signature)
        function._saved_calls = lambda: map(self._specs, saved.concrete_functions)
        return function

    def _bare_function(self, saved: Any) -> ConcreteFunction:
        name, keywords = saved.concrete_function_name, list(saved.argument_keywords)

        def call(**inputs: Tensor) -> Any:
            return self._call(name, [inputs[keyword] for keyword in keywords])

        specs = (spec for spec in nest.flatten(self._specs(name)) if isinstance(spec, TensorSpec))
        named = {key: TensorSpec(spec.shape, spec.dtype, key) for key, spec in zip(keywords, specs, strict=True)}
        signature = inspect.signature(call)
        if len(keywords) == saved.allowed_positional_arguments > 1 and all(map(str.isidentifier, keywords)):
            signature = inspect.Signature(
                [inspect.Parameter(key, inspect.Parameter.POSITIONAL_OR_KEYWORD) for key in keywords]
            )

        def by_name(*args: Tensor, **inputs: Tensor) -> Any:
            return call(**dict(zip(keywords, args, strict=False)), **inputs)

        trace = ConcreteFunction(by_name, "signature_wrapper", signature.bind(**named), None, may_make_variables=False)
        trace.structured_outputs = structures.decode(self._saved.concrete_functions[name].output_signature)
        return trace

    def _make(self, node: Any) -> Any:
        names = [child.local_name for child in node.children]
        match node.WhichOneof("kind"):
            case "variable":
                saved = node.variable
                handle = _core.declare_variable(
                    saved.name, dtypes.as_dtype(saved.dtype), protos.shape_of(saved.shape), saved.trainable
                )
                return variable_around(handle, f"{saved.name or 'Variable'}:0", saved.trainable)
            case "asset":
                return Asset(self._assets[node.asset.asset_file_def_index])
            case "constant":
                return constant(make_ndarray(self._constants[node.constant.operation].attr["value"].tensor))
            case "resource":
                return Resource()
            case "function":
                return self._function(node.function)
            case "bare_concrete_function":
                return functools.partial(self._bare_function, node.bare_concrete_function)
        match node.user_object.identifier:
            case "trackable_list_wrapper" | "trackable_tuple_wrapper" if all(map(str.isdigit, names)):
                if (length := max(map(int, names), default=-1) + 1) > len(self._saved.nodes) << 10:
                    raise ValueError(f"A list of the model cannot have {length} items.")
                return [None] * length
            case "trackable_dict_wrapper" | "signature_map":
                return {}
        return _CallableObject() if "__call__" in names else _UserObject()

    def _of_kind(self, kind: type) -> Iterator[tuple[int, Any]]:
        return ((number, value) for number, value in enumerate(self.objects) if isinstance(value, kind))

    def finish(self, checkpoint: str) -> Any:
        for number, _ in self._of_kind(Resource):
            self._capture(number)
        for number, make in self._of_kind(functools.partial):
            self.objects[number] = make()
        for value, node in zip(self.objects, self._saved.nodes, strict=True):
            for child in node.children:
                key = int(child.local_name) if isinstance(value, list) else child.local_name
                (value if nest.is_nested(value) else vars(value))[key] = self.objects[child.node_id]
            if node.slot_variables:
                value._slots = [
                    (
                        self.objects[slot.original_variable_node_id],
                        slot.slot_name,
                        self.objects[slot.slot_variable_node_id],
                    )
                    for slot in node.slot_variables
                ]
        if checkpoint:
            Status(self.objects[0], checkpoint)
        for _, table in self._of_kind(Resource):
            if "_initialize" in vars(table):
                table._initialize()
        return self.objects[0]


def load(export_dir: Any, tags: Iterable[str] | None = None, options: Any = None) -> Any:
    """An op that Eddyflow lacks is an error only in a call that needs it."""
    meta, checkpoint, init_op, assets = builder.read_model(export_dir, tags)
    with using(None):
        if meta.HasField("object_graph_def"):
            return _Loader(meta, assets).finish(checkpoint)
        return load_graph_model(_UserObject(), meta, checkpoint, init_op, assets)
