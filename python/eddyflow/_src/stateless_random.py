"""Random tensors that are a function of a seed of two integers."""

from typing import Any

from eddyflow._src import dtypes, random_ops
from eddyflow._src.random_ops import from_seed
from eddyflow._src.raw import ops
from eddyflow._src.tensor import Tensor, convert_to_tensor


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    return random_ops.draw_uniform(from_seed(seed, alg), shape, minval, maxval, dtype, name, "stateless_random_uniform")


def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    return random_ops.draw_normal(from_seed(seed, alg), shape, mean, stddev, dtype, name, "stateless_random_normal")


def stateless_truncated_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    source = from_seed(seed, alg)
    return random_ops.draw_truncated_normal(source, shape, mean, stddev, dtype, name, "stateless_truncated_normal")


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return random_ops.draw_categorical(from_seed(seed), logits, num_samples, dtype, name, "stateless_categorical")


def stateless_multinomial(
    logits: Any, num_samples: Any, seed: Any, output_dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return stateless_categorical(logits, num_samples, seed, output_dtype, name or "stateless_multinomial")


def stateless_gamma(
    shape: Any, seed: Any, alpha: Any, beta: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    return random_ops.draw_gamma(from_seed(seed), shape, alpha, beta, dtype, name, "stateless_random_gamma")


def stateless_poisson(shape: Any, seed: Any, lam: Any, dtype: Any = dtypes.int32, name: str | None = None) -> Tensor:
    return random_ops.draw_poisson(from_seed(seed), shape, lam, dtype, name, "stateless_random_poisson")


def stateless_shuffle(tensor: Any, seed: Any, alg: Any = "auto_select", name: str | None = None) -> Tensor:
    return random_ops.draw_shuffle(from_seed(seed, alg), tensor, name)


def split(seed: Any, num: Any = 2, alg: Any = "auto_select") -> Tensor:
    """`num` new seeds, one in each row."""
    seed = convert_to_tensor(seed)
    return stateless_uniform([num, 2], seed, None, None, seed.dtype, alg=alg)


def fold_in(seed: Any, data: Any, alg: Any = "auto_select") -> Tensor:
    """A new seed that depends on `seed` and on the integer `data`."""
    data = convert_to_tensor(data)
    return ops.Pack(stateless_uniform([], seed, None, None, data.dtype, alg=alg), data)
