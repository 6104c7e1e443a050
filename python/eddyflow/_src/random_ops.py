"""Random tensors, from TensorFlow's seeded streams.

A distribution is written once, for any source of random numbers: an op's own stream, a stateless seed, or a generator.
"""

import enum
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from eddyflow import _core
from eddyflow._src import array_ops, dtypes, seeds
from eddyflow._src.dtypes import as_dtype
from eddyflow._src.raw import ops
from eddyflow._src.scopes import op_scope
from eddyflow._src.tensor import Tensor, convert_to_tensor


class Algorithm(enum.Enum):
    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def check_algorithm(alg: Any) -> None:
    chosen = Algorithm.__members__.get(alg.upper()) if isinstance(alg, str) else Algorithm(1 if alg is None else alg)
    if chosen is None:
        raise ValueError(f"`alg` must be 'philox', 'threefry' or 'auto_select', not {alg!r}")
    if chosen is Algorithm.THREEFRY:
        raise NotImplementedError("The random algorithm 'threefry' is not implemented. Use 'philox'.")


class Source(Protocol):
    """Runs the stateful or the stateless form of a sampler on these inputs."""

    def __call__(self, stateful: _core.Op, stateless: _core.Op, /, *inputs: Any, **attrs: Any) -> Tensor: ...


def own_stream(op_seed: int | None) -> Source:
    return lambda op, _, /, *inputs, **attrs: seeds.draw(op, inputs, op_seed, attrs)


def from_seed(seed: Any, alg: Any = None) -> Source:
    check_algorithm(alg)
    return lambda _, op, /, *inputs, **attrs: op(*inputs, seed, **attrs)


def _is_number(value: Any, number: int) -> bool:
    return isinstance(value, (int, float)) and value == number


def draw_uniform(
    source: Source, shape: Any, minval: Any, maxval: Any, dtype: Any, name: str | None, default_name: str
) -> Tensor:
    dtype = as_dtype(dtype).base_dtype
    if dtype.is_integer and (minval is None) != (maxval is None):
        raise ValueError(f"Must specify maxval and minval for integer dtype {dtype!r}, but got {minval} and {maxval}")
    with op_scope(name, default_name, shape, minval, maxval) as name:
        if dtype.is_integer and minval is None:
            return source(ops.RandomUniformFullInt, ops.StatelessRandomUniformFullInt, shape, dtype=dtype, name=name)
        maxval = 1 if maxval is None else maxval
        if not dtype.is_integer and _is_number(minval, 0) and _is_number(maxval, 1):
            return source(ops.RandomUniform, ops.StatelessRandomUniform, shape, dtype=dtype, name=name)
        low, high = convert_to_tensor(minval, dtype, name="min"), convert_to_tensor(maxval, dtype, name="max")
        if dtype.is_integer:
            return source(ops.RandomUniformInt, ops.StatelessRandomUniformInt, shape, low, high, name=name)
        unit = source(ops.RandomUniform, ops.StatelessRandomUniform, shape, dtype=dtype)
        return ops.AddV2(unit * (high - low), low, name=name)


def _scaled(stateful: _core.Op, stateless: _core.Op) -> Callable[..., Tensor]:
    def draw(
        source: Source, shape: Any, mean: Any, stddev: Any, dtype: Any, name: str | None, default_name: str
    ) -> Tensor:
        with op_scope(name, default_name, shape, mean, stddev) as name:
            unit = source(stateful, stateless, shape, dtype=as_dtype(dtype).base_dtype)
            return ops.AddV2(unit if _is_number(stddev, 1) else unit * stddev, mean, name=name)

    return draw


draw_normal = _scaled(ops.RandomStandardNormal, ops.StatelessRandomNormal)
draw_truncated_normal = _scaled(ops.TruncatedNormal, ops.StatelessTruncatedNormal)


def draw_shuffle(source: Source, value: Any, name: str | None) -> Tensor:
    value = convert_to_tensor(value, name="value")
    if value.dtype.base_dtype is not dtypes.string:
        return source(ops.RandomShuffle, ops.StatelessShuffle, value, name=name)
    order = source(ops.RandomShuffle, ops.StatelessShuffle, array_ops.range(array_ops.shape(value)[0]))
    return array_ops.gather(value, order, name=name)


def draw_categorical(
    source: Source, logits: Any, num_samples: Any, dtype: Any, name: str | None, default: str
) -> Tensor:
    dtype = as_dtype(dtype or dtypes.int64)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"`dtype` must be int32 or int64, not {dtype.name}")
    with op_scope(name, default, logits):
        return source(ops.Multinomial, ops.StatelessMultinomial, logits, num_samples, output_dtype=dtype)


def draw_gamma(source: Source, shape: Any, alpha: Any, beta: Any, dtype: Any, name: str | None, default: str) -> Tensor:
    with op_scope(name, default, shape, alpha, beta):
        alpha = convert_to_tensor(alpha, dtype, name="alpha")
        beta = convert_to_tensor(1 if beta is None else beta, dtype, name="beta")
        samples = source(ops.RandomGamma, ops.StatelessRandomGammaV2, shape, alpha + ops.ZerosLike(beta))
        return ops.Maximum(np.finfo(samples.dtype.as_numpy_dtype).tiny, samples / beta)


def draw_poisson(source: Source, shape: Any, lam: Any, dtype: Any, name: str | None, default: str) -> Tensor:
    with op_scope(name, default, shape, lam):
        return source(ops.RandomPoissonV2, ops.StatelessRandomPoisson, shape, lam, dtype=as_dtype(dtype).base_dtype)


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return draw_uniform(own_stream(seed), shape, minval, maxval, dtype, name, "random_uniform")


def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return draw_normal(own_stream(seed), shape, mean, stddev, dtype, name, "random_normal")


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return draw_truncated_normal(own_stream(seed), shape, mean, stddev, dtype, name, "truncated_normal")


def shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    return draw_shuffle(own_stream(seed), value, name)


def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    return draw_categorical(own_stream(seed), logits, num_samples, dtype, name, "categorical")


def multinomial(
    logits: Any, num_samples: Any, seed: int | None = None, name: str | None = None, output_dtype: Any = None
) -> Tensor:
    return draw_categorical(own_stream(seed), logits, num_samples, output_dtype, name, "multinomial")


def gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return draw_gamma(own_stream(seed), shape, alpha, beta, dtype, name, "random_gamma")


def poisson(
    shape: Any, lam: Any, dtype: Any = dtypes.float32, seed: int | None = None, name: str | None = None
) -> Tensor:
    return draw_poisson(own_stream(seed), shape, lam, dtype, name, "random_poisson")


def poisson_v1(
    lam: Any, shape: Any, dtype: Any = dtypes.float32, seed: int | None = None, name: str | None = None
) -> Tensor:
    return poisson(shape, lam, dtype, seed, name)
