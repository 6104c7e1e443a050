"""Finds a variable by its full name, or makes it. This is the getter that custom getters wrap."""

import enum
import functools
import inspect
from collections.abc import Callable
from typing import Any

from eddyflow._src import array_ops, dtypes, initializers, partitioned, regularizers
from eddyflow._src.host_values import to_array
from eddyflow._src.partitioned import PartitionedVariable
from eddyflow._src.scopes import init_scope
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import convert_to_tensor, is_tensor
from eddyflow._src.variable_store import current_store
from eddyflow._src.variables import Variable, VariableV1


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE


def dtype_of_value(value: Any, requested: Any) -> dtypes.DType:
    """The dtype of a variable that starts from this value."""
    dtype = None if requested is None else dtypes.as_dtype(requested).base_dtype
    if not is_tensor(value):
        return dtype or to_array(value, None)[1]
    own: dtypes.DType = value.dtype.base_dtype
    if dtype not in (None, own):
        raise ValueError(f"The initializer's dtype {own.name} and the variable's {requested!r} don't match. Cast it.")
    return own


def _check_shared(found: Any, name: str, shape: TensorShape, dtype: dtypes.DType, partitioner: Any) -> None:
    if not shape.is_compatible_with(found.shape):
        raise ValueError(f"Trying to share variable {name}, but specified shape {shape} and found shape {found.shape}.")
    if dtype is not found.dtype.base_dtype:
        raise ValueError(
            f"Trying to share variable {name}, but specified dtype {dtype.name} and found dtype {found.dtype.name}."
        )
    if partitioner is not None and isinstance(found, PartitionedVariable):
        counts = partitioned.count_parts(partitioner, found.shape, dtype)
        if counts != found._partitions:
            raise ValueError(
                f"Trying to reuse partitioned variable {name}, "
                f"but specified partitions {counts} and found partitions {found._partitions}."
            )


def _initial_value(name: str, initializer: Any, shape: TensorShape, dtype: dtypes.DType, part: Any) -> Any:
    """A value, or a function of no arguments. `part` says where a part of a larger variable lies."""
    if initializer is None:
        initializer = initializers.GlorotUniform() if dtype.is_floating else initializers.Zeros()
    if not callable(initializer):
        return initializer if part is None else lambda: array_ops.slice(initializer, part.var_offset, part.var_shape)
    if isinstance(initializer, type):
        initializer = initializer()
    signature = inspect.signature(initializer)
    if shape.is_fully_defined():
        info = None if part is None else partitioned.PartitionInfo(part.full_shape, part.var_offset)
        where = {"partition_info": info} if "partition_info" in signature.parameters else {}
        return functools.partial(initializer, shape.as_list(), dtype=dtype, **where)
    try:
        signature.bind()
    except TypeError:
        raise ValueError(
            f"Shape of a new variable ({name}) must be fully defined, but instead was {shape}. "
            "Pass a shape, or an initializer that needs no arguments."
        ) from None
    return initializer


def _make_parts(
    name: str, shape: TensorShape, dtype: dtypes.DType, partitioner: Any, make: Callable[..., Any]
) -> PartitionedVariable:
    if not shape.is_fully_defined():
        raise ValueError(f"Shape of a new partitioned variable ({name}) must be fully defined, but was {shape}.")
    counts = partitioned.count_parts(partitioner, shape, dtype)
    parts = []
    for number, part in enumerate(partitioned.cut(name, shape, counts)):
        parts.append(make(f"{name}/part_{number}", TensorShape(part.var_shape), part))
        parts[-1]._set_save_slice_info(part)
    return PartitionedVariable(name, shape, dtype, parts, counts)


def get(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    **options: Any,
) -> Any:
    """With `reuse` true the variable must exist, with False it must not, and with None or AUTO_REUSE it may."""
    store = current_store()
    shape, dtype = TensorShape(shape), dtypes.as_dtype(dtype).base_dtype
    dtype = initializer.dtype.base_dtype if is_tensor(initializer) else dtype
    from_value = initializer is not None and not callable(initializer)
    if store is not None and name in store.by_name:
        if reuse is False:
            raise ValueError(
                f"Variable {name} already exists, disallowed. "
                "Did you mean to set reuse=True or reuse=tf.AUTO_REUSE in VarScope?"
            )
        _check_shared(store.by_name[name], name, shape, dtype, partitioner)
        return store.by_name[name]
    if reuse and reuse is not AUTO_REUSE:
        raise ValueError(
            f"Variable {name} does not exist, or was not created with tf.get_variable(). "
            "Did you mean to set reuse=tf.AUTO_REUSE in VarScope?"
        )

    def make(name: str, shape: TensorShape, part: Variable.SaveSliceInfo | None = None) -> Any:
        variable = VariableV1(
            _initial_value(name, initializer, shape, dtype, part),
            trainable,
            collections,
            caching_device=caching_device,
            name=name,
            dtype=dtype,
            **options,
        )
        if store is not None:
            store.add(name, variable, collections)
        if regularizer is not None:
            regularizers.add_loss(regularizer, variable, name)
        return variable

    if partitioner is not None and from_value:
        with init_scope():
            initializer = convert_to_tensor(initializer, dtype)
        shape = shape.merge_with(initializer.shape)
    elif from_value and shape:
        raise ValueError("If initializer is a constant, do not specify shape.")
    if partitioner is None or shape.rank == 0:
        return make(name, shape)
    whole = _make_parts(name, shape, dtype, partitioner, make)
    if store is not None:
        store.add(name, whole)
    return whole
