"""Python and NumPy values as arrays of one of TensorFlow's dtypes."""

from typing import Any

import numpy as np
import numpy.typing as npt

from eddyflow._src import dtypes
from eddyflow._src.dtypes import DType
from eddyflow._src.shapes import Dimension, TensorShape

Array = npt.NDArray[Any]


def _plain(value: Any) -> Any:
    if isinstance(value, (Dimension, TensorShape)):
        shape = TensorShape(value)
        if not shape.is_fully_defined():
            raise ValueError(
                f"Cannot convert {value!r} to a tensor, as it is not fully known. Use tf.shape, or -1 in a reshape."
            )
        return shape.as_list() if isinstance(value, TensorShape) else value.value
    return [_plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def _has_numpy_leaves(value: Any) -> bool:
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    return isinstance(value, (np.ndarray, np.generic)) or hasattr(value, "__array__")


def _encode(value: Any) -> Array:
    def encode(item: Any) -> bytes:
        if not isinstance(item, (str, bytes)):
            raise (
                ValueError("None values not supported.")
                if item is None
                else TypeError(f"Cannot convert a {type(item).__name__} to a tensor")
            )
        return item.encode() if isinstance(item, str) else item

    return np.asarray(np.frompyfunc(encode, 1, 1)(np.array(value, object)), object)


def _fits(array: Array, dtype: DType) -> bool:
    if dtype.is_integer and array.dtype.kind in "iu":
        return bool(dtype.min <= int(array.min(initial=0)) and int(array.max(initial=0)) <= dtype.max)
    return array.size == 0 or array.dtype.kind in ("b" if dtype.is_bool else "iuf" if dtype.is_floating else "")


def to_array(value: Any, dtype: DType | None = None, preferred: DType | None = None) -> tuple[Array, DType]:
    """`value` as `dtype`, or else as `preferred` if that loses nothing, or else as what it is by nature."""
    array = np.asarray(_plain(value) if isinstance(value, TensorShape) else value)
    if array.dtype.kind == "O":
        value = _plain(value)
        array = np.asarray(value)
    if array.dtype.kind in "OSU" or (dtype is dtypes.string and array.size == 0):
        strings = _encode(value)
        if dtype not in (None, dtypes.string):
            raise TypeError(f"Cannot convert {value!r} to a tensor of dtype {dtype}")
        return strings, dtypes.string

    from_numpy = _has_numpy_leaves(value)
    wanted = dtype or preferred
    if wanted is None or wanted is dtypes.string or not (_fits(array, wanted) or (from_numpy and dtype is not None)):
        # A Python bool passes for a number only when that is asked for.
        if dtype is not None and (dtype is dtypes.string or array.dtype.kind != "b"):
            raise TypeError(f"Cannot convert {value!r} to a tensor of dtype {dtype.name}")
        wanted = dtype or dtypes.as_dtype(array.dtype)
        if dtype is None and not from_numpy and wanted is dtypes.float64:
            wanted = dtypes.float32
        elif dtype is None and not from_numpy and wanted is dtypes.int64 and _fits(array, dtypes.int32):
            wanted = dtypes.int32
    if array.dtype.type is wanted.as_numpy_dtype and array.dtype.isnative:
        return np.asarray(array, order="C"), wanted
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(array, wanted.as_numpy_dtype, order="C"), wanted
