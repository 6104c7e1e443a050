"""Making, measuring, slicing and rearranging tensors."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

from eddyflow._src import dtypes, nest
from eddyflow._src.dtypes import as_dtype
from eddyflow._src.errors import InvalidArgumentError, either, reject
from eddyflow._src.graph import executing_eagerly
from eddyflow._src.host_values import to_array
from eddyflow._src.math_ops import cast
from eddyflow._src.operators import VariableBase
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.shapes import Dimension, TensorShape
from eddyflow._src.tensor import Tensor, constant, convert_to_tensor, is_tensor

newaxis = None


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    if executing_eagerly():
        raise RuntimeError("tf.placeholder() is not compatible with eager execution.")
    return ops.Placeholder(dtype=as_dtype(dtype), shape=TensorShape(shape), name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    return ops.PlaceholderWithDefault(input, shape=TensorShape(shape), name=name)


def identity(input: Any, name: str | None = None) -> Tensor:
    """A sparse value gives another of its kind."""
    if isinstance(input, nest.Composite):
        return nest.map_structure(ops.Identity, input, expand_composites=True)  # type: ignore[no-any-return]
    return ops.Identity(input, name=name)


def identity_n(input: Any, name: str | None = None) -> list[Tensor]:
    return ops.IdentityN.outputs(*input, N=len(input), name=name)


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    return ops.StopGradient(input, name=name)


def shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    return ops.Shape(input, out_type=as_dtype(out_type or dtypes.int32), name=name)


def shape_v1(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    return shape(input, out_type, name)


def size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    return ops.Size(input, out_type=as_dtype(out_type or dtypes.int32), name=name)


def size_v1(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    return size(input, out_type, name)


def rank(input: Any, name: str | None = None) -> Tensor:
    return ops.Rank(input, name=name)


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    return ops.Fill(dims, value, name=name)


def _filled(value: int, default_name: str) -> Callable[..., Tensor]:
    def filled(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
        with op_scope(name, default_name, shape) as name:
            dtype = as_dtype(dtype).base_dtype
            if dtype is dtypes.string and value == 0:
                return constant("", dtype, shape, name or default_name)
            scalar = dtype.as_numpy_dtype(value)
            # As in TensorFlow, a small one in a graph is a single Const.
            is_plain = isinstance(shape, (list, tuple)) and all(type(size) is int and size >= 0 for size in shape)
            if name is not None and is_plain and math.prod(size or 1 for size in shape) < 1000:
                return constant(scalar, dtype, shape, name)
            return ops.Fill(shape, constant(scalar, dtype), name=name)

    return filled


def _filled_like(op: Callable[..., Tensor], default_name: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def v2(input: Any, dtype: Any = None, name: str | None = None) -> Tensor:
        return op(input if dtype is None else cast(input, dtype), name=name or default_name)

    def v1(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
        return v2(tensor, dtype, name)

    return v2, v1


zeros = _filled(0, "zeros")
ones = _filled(1, "ones")
zeros_like, zeros_like_v1 = _filled_like(ops.ZerosLike, "zeros_like")
ones_like, ones_like_v1 = _filled_like(ops.OnesLike, "ones_like")


def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str = "range") -> Tensor:
    if limit is None:
        start, limit = 0, start
    with op_scope(name, "range", start, limit, delta) as scope:
        if dtype is None:
            widths = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]
            kinds = [x.dtype.base_dtype if is_tensor(x) else to_array(x)[1] for x in (start, limit, delta)]
            dtype = max(kinds, key=lambda kind: widths.index(kind) if kind in widths else len(widths))
        return ops.Range(
            *(cast(convert_to_tensor(x, dtype_hint=dtype), dtype) for x in (start, limit, delta)), name=scope
        )


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    with op_scope(name, "one_hot", indices, depth, on_value, off_value) as name:
        given = off_value if on_value is None else on_value
        dtype = dtype or (dtypes.float32 if given is None else convert_to_tensor(given).dtype)
        on = convert_to_tensor(1 if on_value is None else on_value, dtype)
        off = convert_to_tensor(0 if off_value is None else off_value, dtype)
        return ops.OneHot(indices, depth, on, off, axis=-1 if axis is None else axis, name=name)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    with op_scope(name, "eye", num_rows, num_columns, batch_shape):
        matrix = cast(one_hot(range(num_rows), num_rows if num_columns is None else num_columns), dtype)
        return matrix if batch_shape is None else broadcast_to(matrix, concat([batch_shape, shape(matrix)], 0))


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    return ops.Reshape(tensor, shape, name=name)


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    return ops.ExpandDims(input, either("axis", axis, "dim", dim), name=name)


def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Tensor:
    axis = either("axis", axis, "squeeze_dims", squeeze_dims)
    return ops.Squeeze(
        input,
        squeeze_dims=[] if axis is None else [axis] if isinstance(axis, numbers.Integral) else list(axis),
        name=name,
    )


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    return ops.BroadcastTo(input, shape, name=name)


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str = "transpose") -> Tensor:
    return ops.Transpose(a, *([] if perm is None else [perm]), name=name)


def transpose_v1(a: Any, perm: Any = None, name: str = "transpose", conjugate: bool = False) -> Tensor:
    return transpose(a, perm, conjugate, name)


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    return ops.ReverseV2(tensor, axis, name=name)


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    return ops.Tile(input, multiples, name=name)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0, name: str | None = None
) -> Tensor:
    if mode.upper() != "CONSTANT":
        return ops.MirrorPad(tensor, paddings, mode=mode.upper(), name=name)
    if isinstance(constant_values, int) and constant_values == 0:
        return ops.Pad(tensor, paddings, name=name)
    return ops.PadV2(tensor, paddings, constant_values, name=name)


def pad_v1(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: str | None = None, constant_values: Any = 0
) -> Tensor:
    return pad(tensor, paddings, mode, constant_values, name)


def reverse_sequence(
    input: Any, seq_lengths: Any, seq_axis: int | None = None, batch_axis: int | None = None, name: str | None = None
) -> Tensor:
    return ops.ReverseSequence(input, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis or 0, name=name)


def reverse_sequence_v1(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    axes = either("seq_axis", seq_axis, "seq_dim", seq_dim), either("batch_axis", batch_axis, "batch_dim", batch_dim)
    return reverse_sequence(input, seq_lengths, *axes, name)


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    return ops.DynamicStitch(*indices, *data, name=name)


def concat(values: Any, axis: Any, name: str = "concat") -> Tensor:
    if not isinstance(values, (list, tuple)):
        return identity(values, name)
    return ops.ConcatV2(*values, axis, name=name)


def stack(values: Any, axis: int = 0, name: str = "stack") -> Tensor:
    if axis == 0 and (not isinstance(values, (list, tuple)) or not values):
        return convert_to_tensor(values, name=name)
    return ops.Pack(*values, axis=axis, name=name)


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str = "unstack") -> list[Tensor]:
    value = convert_to_tensor(value)
    if num is None and value.ndim is not None:
        if not -value.ndim <= axis < value.ndim:
            raise ValueError(f"unstack: axis {axis} is out of range for shape {value.shape}")
        num = value.shape.as_list()[axis]
    if num is None:
        raise ValueError(f"Cannot infer argument `num` from shape {value.shape}")
    return ops.Unpack.outputs(value, num=num, axis=axis, name=name)


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str = "split"
) -> list[Tensor]:
    if isinstance(num_or_size_splits, (numbers.Integral, Dimension)):
        return ops.Split.outputs(axis, value, num_split=int(num_or_size_splits), name=name)
    with op_scope(name, "split", value, num_or_size_splits) as scope:
        sizes = convert_to_tensor(num_or_size_splits, name="size_splits")
        num = sizes.shape.num_elements() if num is None else num
        if sizes.ndim == 0 or num is None:
            raise ValueError(
                f"split needs a Python integer, or a vector of sizes whose length is known, but got {sizes!r}"
            )
        return ops.SplitV.outputs(value, sizes, axis, num_split=num, name=scope)


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    return ops.Slice(input_, begin, size, name=name)


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    reject("strided_slice", var=var)
    return ops.StridedSlice(
        input_,
        begin,
        end,
        ones_like(begin) if strides is None else strides,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
        name=name,
    )


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    return ops.BroadcastArgs(shape_x, shape_y)


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    reject("gather", batch_dims=batch_dims or None)
    if isinstance(params, VariableBase) and (axis is None or (isinstance(axis, int) and axis == 0)):
        return params.sparse_read(indices, name)
    return ops.GatherV2(params, indices, 0 if axis is None else axis, name=name)


def gather_v1(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    return gather(params, indices, validate_indices, axis, batch_dims, name)


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """The distinct elements of a vector as they first appear, and where each element is among those."""
    return Unique(*ops.Unique.outputs(x, out_idx=dtypes.as_dtype(out_idx), name=name))


def _where(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
        if x is None and y is None:
            return ops.Where(condition, name=name)
        if x is None or y is None:
            raise ValueError("`x` and `y` must both be given, or neither")
        return op(condition, x, y, name=name)

    return where


where = _where(ops.SelectV2)
where_v1 = _where(ops.Select)


def boolean_mask(tensor: Any, mask: Any, axis: Any = None, name: str | None = "boolean_mask") -> Tensor:
    try:
        return ops.BooleanMask(tensor, mask, 0 if axis is None else axis, name=name)
    except InvalidArgumentError as error:  # TensorFlow raises ValueError in eager mode too.
        raise ValueError(str(error)) from None


def boolean_mask_v1(tensor: Any, mask: Any, name: str | None = "boolean_mask", axis: Any = None) -> Tensor:
    return boolean_mask(tensor, mask, axis, name)
