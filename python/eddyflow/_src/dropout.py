"""Sets random elements to zero, and scales the others so that the mean stays."""

import numbers
from typing import Any

from eddyflow._src import array_ops, seeds
from eddyflow._src.errors import either
from eddyflow._src.math_ops import cast
from eddyflow._src.random_ops import Source, from_seed, own_stream
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.shapes import TensorShape, dimension_value
from eddyflow._src.tensor import Tensor, convert_to_tensor


def _checked(x: Any, rate: Any) -> tuple[Tensor, Any]:
    """`x` as a tensor, and the rate as a Python float or a scalar tensor."""
    x = convert_to_tensor(x, name="x")
    if not x.dtype.is_floating:
        raise ValueError(f"dropout scales `x`, so it must be a floating point tensor, but has dtype {x.dtype.name}")
    if isinstance(rate, numbers.Real):
        if not 0 <= float(rate) < 1:
            raise ValueError(f"`rate` must be in the range [0, 1), but is {rate}")
        return x, float(rate)
    rate = convert_to_tensor(rate, x.dtype, name="rate")
    if rate.shape.rank:
        raise ValueError(f"`rate` must be a scalar, but has shape {rate.shape}")
    return x, rate


def _kept(source: Source, x: Tensor, rate: Any, noise_shape: Any) -> Tensor:
    shape = array_ops.shape(x) if noise_shape is None else noise_shape
    if isinstance(noise_shape, (list, tuple, TensorShape)):
        sizes = [dimension_value(size) if not isinstance(size, Tensor) else size for size in noise_shape]
        shape = [array_ops.shape(x)[axis] if size is None else size for axis, size in enumerate(sizes, -len(sizes))]
    noise = source(ops.RandomUniform, ops.StatelessRandomUniform, shape, dtype=x.dtype.base_dtype)
    return ops.GreaterEqual(noise, rate)


def _dropout(source: Source, x: Any, rate: Any, noise_shape: Any, name: str | None, default_name: str) -> Tensor:
    with op_scope(name, default_name, x):
        tensor, rate = _checked(x, rate)
        if isinstance(rate, float) and rate == 0:
            return tensor
        scaled = tensor * (1 / (1 - rate)) if isinstance(rate, float) else tensor / (1 - rate)
        result = ops.SelectV2(_kept(source, tensor, rate, noise_shape), scaled, 0)
        result.set_shape(tensor.shape)
        return result


def dropout(x: Any, rate: Any, noise_shape: Any = None, seed: int | None = None, name: str | None = None) -> Tensor:
    if isinstance(rate, numbers.Real) and rate == 0:
        # Later ops get the same seeds whatever the rate.
        seeds.get_seed(seed)
    return _dropout(own_stream(seed), x, rate, noise_shape, name, "dropout")


def stateless_dropout(
    x: Any, rate: Any, seed: Any, rng_alg: Any = None, noise_shape: Any = None, name: str | None = None
) -> Tensor:
    return _dropout(from_seed(seed, rng_alg), x, rate, noise_shape, name, "stateless_dropout")


def dropout_v1(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """TensorFlow 1 multiplies by the mask, so a dropped negative value is -0, and it rounds the scale another way."""
    with op_scope(name, "dropout", x):
        rate = either("rate", rate, "keep_prob", None if keep_prob is None else 1.0 - keep_prob)
        if rate is None:
            raise ValueError("dropout needs `rate` or `keep_prob`")
        tensor, rate = _checked(x, rate)
        if isinstance(rate, float) and rate == 0:
            return tensor
        rate = convert_to_tensor(rate, tensor.dtype, name="rate")
        result: Tensor = (
            tensor * (1 / (1 - rate)) * cast(_kept(own_stream(seed), tensor, rate, noise_shape), tensor.dtype)
        )
        result.set_shape(tensor.shape)
        return result
