"""Element types. All of TensorFlow's common ones have names; the engine says which it computes with."""

import builtins
from typing import Any

import numpy as np

_REF = 100


class DType:
    def __init__(self, code: int, name: str, numpy_type: Any) -> None:
        self.as_datatype_enum = code
        self.base_code = code % _REF
        self.name = name
        self.as_numpy_dtype = numpy_type
        kind = np.dtype(numpy_type).kind
        self.is_bool = kind == "b"
        self.is_floating = kind == "f"
        self.is_complex = kind == "c"
        self.is_integer = kind in "iu"
        self.is_unsigned = kind == "u"

    @property
    def base_dtype(self) -> "DType":
        return BY_CODE[self.base_code]

    @property
    def size(self) -> int:
        return int(np.dtype(self.as_numpy_dtype).itemsize)

    def _limits(self) -> Any:
        if not (self.is_floating or self.is_integer):
            raise TypeError(f"{self.name} has no least or greatest value")
        return (np.finfo if self.is_floating else np.iinfo)(self.as_numpy_dtype)

    @property
    def min(self) -> Any:
        return self._limits().min

    @property
    def max(self) -> Any:
        return self._limits().max

    def is_compatible_with(self, other: Any) -> builtins.bool:
        other = as_dtype(other)
        return self is other or self is other.base_dtype

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.as_datatype_enum,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"


BY_CODE: dict[int, DType] = {}
_ALIASES: dict[Any, DType] = {}


def _define(code: int, name: str, numpy_type: Any, *aliases: Any) -> DType:
    dtype = BY_CODE[code] = DType(code, name, numpy_type)
    _ALIASES[name + "_ref"] = BY_CODE[code + _REF] = DType(code + _REF, name + "_ref", numpy_type)
    for alias in (name, *aliases):
        _ALIASES[alias] = dtype
    _ALIASES.setdefault(numpy_type, dtype)
    return dtype


float32 = _define(1, "float32", np.float32, float, "float")
float64 = _define(2, "float64", np.float64, "double")
int32 = _define(3, "int32", np.int32)
uint8 = _define(4, "uint8", np.uint8)
int16 = _define(5, "int16", np.int16)
int8 = _define(6, "int8", np.int8)
string = _define(7, "string", np.object_, np.str_, np.bytes_)
complex64 = _define(8, "complex64", np.complex64)
int64 = _define(9, "int64", np.int64, np.longlong)
bool = _define(10, "bool", np.bool_)
uint16 = _define(17, "uint16", np.uint16)
complex128 = _define(18, "complex128", np.complex128)
float16 = _define(19, "float16", np.float16, "half")
resource = _define(20, "resource", np.object_)
variant = _define(21, "variant", np.object_)
uint32 = _define(22, "uint32", np.uint32)
uint64 = _define(23, "uint64", np.uint64)


def as_dtype(type_value: Any) -> DType:
    """The DType for a name, a number, a NumPy dtype or a Python type."""
    if isinstance(type_value, DType):
        return type_value
    found = None
    if isinstance(type_value, int):
        found = BY_CODE.get(type_value)
    elif isinstance(type_value, np.dtype):
        found = _ALIASES.get(type_value.type)
    elif isinstance(type_value, str):
        found = _ALIASES.get(type_value)
    elif isinstance(type_value, type):
        found = _ALIASES.get(type_value) or (None if type_value is object else _ALIASES.get(np.dtype(type_value).type))
    if found is None:
        raise TypeError(f"Cannot convert {type_value!r} to a TensorFlow DType")
    return found
