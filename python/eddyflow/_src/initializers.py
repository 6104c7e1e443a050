"""Callables that make a variable's first value from its shape."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from eddyflow._src import array_ops, dtypes, random_ops
from eddyflow._src.shapes import TensorShape
from eddyflow._src.tensor import Tensor, constant, constant_v2, is_tensor

# The standard deviation of a unit normal cut off at 2.
_TRUNCATED_STDDEV = math.sqrt(1 - 4 * math.exp(-2) / (math.sqrt(2 * math.pi) * math.erf(math.sqrt(2))))


class Initializer:
    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtype

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return self._make(shape, dtype or self.dtype)

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        """The arguments that make an equal initializer."""
        config = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters if hasattr(self, name)}
        return config | ({"dtype": dtypes.as_dtype(self.dtype).name} if "dtype" in config else {})

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Initializer":
        return cls(**config)


class Zeros(Initializer):
    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return array_ops.zeros(shape, dtype)


class Ones(Initializer):
    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return array_ops.ones(shape, dtype)


class Constant(Initializer):
    def __init__(self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False) -> None:
        if is_tensor(value):
            raise TypeError(f"`value` must be a number, a list or an array, and not a {type(value).__name__}.")
        super().__init__(dtype)
        self.value = value
        self._verify_shape = verify_shape

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return constant(self.value, dtype, shape, verify_shape=self._verify_shape)


class ConstantV2(Constant):
    """TensorFlow 2 does not repeat the last of too few values."""

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return constant_v2(self.value, dtype, shape)


def _floating(dtype: Any) -> Any:
    if not dtypes.as_dtype(dtype).is_floating:
        raise ValueError(f"This initializer needs a floating point dtype, and not {dtypes.as_dtype(dtype).name}.")
    return dtype


def _source(seed: int | None) -> random_ops.Source:
    """Under TensorFlow 2's names, an initializer with a seed makes the same values in every call."""
    return random_ops.own_stream(None) if seed is None else random_ops.from_seed([seed, 0])


class RandomUniform(Initializer):
    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: int | None = None) -> None:
        super().__init__()
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return random_ops.draw_uniform(
            _source(self.seed), shape, self.minval, self.maxval, dtype, None, "random_uniform"
        )


class RandomUniformV1(Initializer):
    def __init__(
        self, minval: Any = 0, maxval: Any = None, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(dtype)
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return random_ops.uniform(shape, self.minval, self.maxval, dtype, self.seed)


class RandomNormal(Initializer):
    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: int | None = None) -> None:
        super().__init__()
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        source = _source(self.seed)
        return random_ops.draw_normal(source, shape, self.mean, self.stddev, _floating(dtype), None, "random_normal")


class RandomNormalV1(Initializer):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(_floating(dtype))
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return random_ops.normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(RandomNormalV1):
    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return random_ops.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


def _whole_sizes(shape: Any, partition_info: Any) -> list[int]:
    """Each part of a partitioned variable is scaled as the whole would be."""
    return [size or 0 for size in TensorShape(partition_info.full_shape if partition_info else shape).as_list()]


class Identity(Initializer):
    def __init__(self, gain: float = 1.0, dtype: Any = dtypes.float32) -> None:
        super().__init__(_floating(dtype))
        self.gain = gain

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        sizes = _whole_sizes(shape, partition_info)
        if len(sizes) != 2:
            raise ValueError(f"An identity matrix has two axes, but the shape is {sizes}")
        whole = array_ops.eye(sizes[0], sizes[1], dtype=dtype or self.dtype) * self.gain
        return array_ops.slice(whole, partition_info.var_offset, shape) if partition_info else whole


class UniformUnitScaling(Initializer):
    def __init__(self, factor: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(_floating(dtype))
        self.factor, self.seed = factor, seed

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        limit = math.sqrt(3 / max(1, math.prod(_whole_sizes(shape, partition_info)[:-1]))) * self.factor
        return random_ops.uniform(shape, -limit, limit, dtype or self.dtype, self.seed)


class VarianceScaling(Initializer):
    """Values whose variance is `scale` over the number of a layer's inputs, its outputs, or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(_floating(dtype))
        self.scale, self.mode, self.distribution, self.seed = scale, mode, distribution.lower(), seed
        if scale <= 0 or mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(
                f"`scale` must be positive and `mode` fan_in, fan_out or fan_avg, not {scale} and {mode!r}"
            )
        if self.distribution not in ("uniform", "normal", "truncated_normal", "untruncated_normal"):
            raise ValueError(f"{distribution!r} is not a distribution")

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        dtype = dtype or self.dtype
        sizes = _whole_sizes(shape, partition_info) or [1]
        field = math.prod(sizes[:-2])
        fan_in, fan_out = field * sizes[-min(2, len(sizes))], field * sizes[-1]
        fans = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}
        variance = self.scale / max(1.0, fans[self.mode])
        if self.distribution == "uniform":
            limit = math.sqrt(3 * variance)
            return random_ops.uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random_ops.normal(shape, 0.0, math.sqrt(variance), dtype, self.seed)
        return random_ops.truncated_normal(shape, 0.0, math.sqrt(variance) / _TRUNCATED_STDDEV, dtype, self.seed)


class GlorotUniform(VarianceScaling):
    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class GlorotNormal(VarianceScaling):
    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


def _preset(scale: float, distribution: str) -> Callable[..., Initializer]:
    return lambda seed=None: VarianceScaling(scale, "fan_in", distribution, seed)


he_normal, he_uniform = _preset(2.0, "truncated_normal"), _preset(2.0, "uniform")
lecun_normal, lecun_uniform = _preset(1.0, "truncated_normal"), _preset(1.0, "uniform")


def contrib_variance_scaling(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: Any = dtypes.float32,
) -> Initializer:
    if uniform:
        return VarianceScaling(factor, mode.lower(), "uniform", seed, dtype)
    # contrib makes up for the truncation with a rounder factor.
    return VarianceScaling(factor * 1.3 * _TRUNCATED_STDDEV**2, mode.lower(), "truncated_normal", seed, dtype)


def xavier_initializer(uniform: bool = True, seed: int | None = None, dtype: Any = dtypes.float32) -> Initializer:
    return contrib_variance_scaling(1.0, "FAN_AVG", uniform, seed, dtype)
