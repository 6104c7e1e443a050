"""Nests of specs and Python values, and the parameters of functions, as a SavedModel holds them."""

import collections
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from eddyflow._src import dtypes, protos
from eddyflow._src.graph import using
from eddyflow._src.saving.graph_defs import make_ndarray, make_tensor_proto
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import EagerTensor, Tensor, TensorSpec, constant

_PLAIN = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}
_Parameter = inspect.Parameter


def encode(value: Any) -> dict[str, Any]:
    """The fields of a StructuredValue. A symbolic tensor stands for its spec."""
    if value is None:
        return {"none_value": {}}
    if type(value) in _PLAIN:
        return {_PLAIN[type(value)]: value}
    if isinstance(value, (EagerTensor, np.ndarray)):
        return {"tensor_value" if isinstance(value, Tensor) else "numpy_value": make_tensor_proto(value)}
    if isinstance(value, (TensorSpec, Tensor)):
        name = value.name if isinstance(value, TensorSpec) else None
        return {
            "tensor_spec_value": {
                "name": name,
                "shape": protos.shape_message(value.shape),
                # A table's handle is a resource in a file.
                "dtype": (dtypes.resource if value.dtype is dtypes.variant else value.dtype).base_code,
            }
        }
    if isinstance(value, TensorShape):
        return {"tensor_shape_value": protos.shape_message(value)}
    if isinstance(value, dtypes.DType):
        return {"tensor_dtype_value": value.base_code}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict_value": {"fields": {key: protos.StructuredValue(**encode(item)) for key, item in value.items()}}}
    if hasattr(value, "_asdict"):
        pairs = [{"key": key, "value": encode(item)} for key, item in value._asdict().items()]
        return {"named_tuple_value": {"name": type(value).__name__, "values": pairs}}
    if isinstance(value, (list, tuple)):
        return {"list_value" if isinstance(value, list) else "tuple_value": {"values": list(map(encode, value))}}
    raise NotImplementedError(f"a {type(value).__name__} as an argument or result in a SavedModel is not implemented")


def decode(message: Any) -> Any:
    kind = message.WhichOneof("kind")
    value = getattr(message, kind or "none_value")
    match kind:
        case "none_value" | None:
            return None
        case "tensor_spec_value":
            return TensorSpec(protos.shape_of(value.shape), value.dtype, value.name or None)
        case "tensor_shape_value":
            return protos.shape_of(value)
        case "tensor_dtype_value":
            return dtypes.as_dtype(value)
        case "tensor_value" | "numpy_value":
            with using(None):
                return constant(make_ndarray(value)) if kind == "tensor_value" else make_ndarray(value)
        case "list_value" | "tuple_value":
            return (list if kind == "list_value" else tuple)(map(decode, value.values))
        case "dict_value":
            return {key: decode(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            fields = [pair.key for pair in value.values]
            return collections.namedtuple(value.name, fields)(*(decode(pair.value) for pair in value.values))
        case "type_spec_value":
            raise NotImplementedError(
                f"a {value.type_spec_class_name or 'composite'} in a SavedModel is not implemented"
            )
    return value


def encode_parameters(signature: inspect.Signature) -> dict[str, Any]:
    def named(*kinds: Any) -> list[_Parameter]:
        return [each for each in signature.parameters.values() if each.kind in kinds]

    positional, keywords = (
        named(_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD),
        named(_Parameter.KEYWORD_ONLY),
    )
    spec = inspect.FullArgSpec(
        [each.name for each in positional],
        next((each.name for each in named(_Parameter.VAR_POSITIONAL)), None),
        next((each.name for each in named(_Parameter.VAR_KEYWORD)), None),
        tuple(each.default for each in positional if each.default is not each.empty) or None,
        [each.name for each in keywords],
        {each.name: each.default for each in keywords if each.default is not each.empty} or None,
        {},
    )
    return encode(spec)


def decode_parameters(function_spec: Any) -> inspect.Signature:
    spec = decode(function_spec.fullargspec)
    defaults = dict(zip(reversed(spec.args), reversed(spec.defaults or ()), strict=False)) | (spec.kwonlydefaults or {})
    names = [
        *((name, _Parameter.POSITIONAL_OR_KEYWORD) for name in spec.args[function_spec.is_method :]),
        (spec.varargs, _Parameter.VAR_POSITIONAL),
        *((name, _Parameter.KEYWORD_ONLY) for name in spec.kwonlyargs or ()),
        (spec.varkw, _Parameter.VAR_KEYWORD),
    ]
    return inspect.Signature(
        [_Parameter(name, kind, default=defaults.get(name, _Parameter.empty)) for name, kind in names if name]
    )
