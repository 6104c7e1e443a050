"""`tf.random.Generator`: a random stream whose position is a variable."""

from __future__ import annotations

import secrets
from typing import Any

from eddyflow import _core
from eddyflow._src import array_ops, dtypes, nest, random_ops
from eddyflow._src.math_ops import cast
from eddyflow._src.module import Module
from eddyflow._src.random_ops import Algorithm, check_algorithm
from eddyflow._src.raw import ops
from eddyflow._src.scopes import init_scope, name_scope
from eddyflow._src.tensor import Tensor, convert_to_tensor, is_tensor
from eddyflow._src.variables import Variable

#: The low and the high half of the counter, and the key.
_STATE_SIZE = 3


def _words(values: Any) -> Tensor:
    """A vector of int64, in which a Python int may be unsigned."""
    signed = [
        cast(value, dtypes.int64) if is_tensor(value) or not isinstance(value, int) else (value + 2**63) % 2**64 - 2**63
        for value in nest.flatten(values)
    ]
    return array_ops.concat([array_ops.reshape(convert_to_tensor(value, dtypes.int64), [-1]) for value in signed], 0)


def _checked(state: Any) -> Any:
    if not state.shape.is_compatible_with([_STATE_SIZE]):
        raise ValueError(f"A generator's state must have shape ({_STATE_SIZE},), but has shape {state.shape}.")
    return state


def create_rng_state(seed: Any, alg: Any) -> Tensor:
    """An int fills the state from its low end. Any other seed that is too short fills the end of the state."""
    check_algorithm(alg)
    if isinstance(seed, int):
        return _words([seed >> 64 * i for i in range(_STATE_SIZE)])
    return _words([[0] * _STATE_SIZE, _words(seed)[:_STATE_SIZE]])[-_STATE_SIZE:]


class Generator(Module):
    def __init__(self, copy_from: Generator | None = None, state: Any = None, alg: Any = None) -> None:
        if (copy_from is None) == (state is None):
            raise ValueError("A Generator needs either `copy_from` or `state`.")
        check_algorithm(alg)
        super().__init__()
        if not isinstance(state, Variable):
            words = _checked(_words(state if copy_from is None else copy_from.state))
            with name_scope("random_generator" if _core.current_graph() else ""):
                state = Variable(words, trainable=False, name="StateVar")
        self._state_var: Variable = _checked(state)  # checkpoints know it by this name
        self.algorithm = Algorithm.PHILOX.value

    @property
    def state(self) -> Variable:
        return self._state_var

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Generator:
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Generator:
        return cls(state=create_rng_state(seed, alg), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Generator:
        return cls.from_seed(secrets.randbits(64 * _STATE_SIZE), alg)

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> Generator:
        return cls(state=[counter, key], alg=alg)

    def reset(self, state: Any) -> None:
        self.state.assign(_checked(_words(state)))

    def reset_from_seed(self, seed: Any) -> None:
        self.reset(create_rng_state(seed, self.algorithm))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        self.reset([counter, key])

    @property
    def key(self) -> Tensor:
        return self.state[-1]

    def skip(self, delta: Any) -> Tensor:
        """Moves past `delta` values, or past those of a tensor whose shape that is. Gives the state from before."""
        return ops.RngReadAndSkip(self.state._handle, delta)

    def _draw(self, _: _core.Op, op: _core.Op, /, *inputs: Any, **attrs: Any) -> Tensor:
        return op(*inputs, self.skip(inputs[0]), seed_is_state=True, **attrs)

    def normal(
        self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32, name: str | None = None
    ) -> Tensor:
        return random_ops.draw_normal(self._draw, shape, mean, stddev, dtype, name, "stateful_normal")

    def truncated_normal(
        self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32, name: str | None = None
    ) -> Tensor:
        return random_ops.draw_truncated_normal(self._draw, shape, mean, stddev, dtype, name, "truncated_normal")

    def uniform(
        self, shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = dtypes.float32, name: str | None = None
    ) -> Tensor:
        return random_ops.draw_uniform(self._draw, shape, minval, maxval, dtype, name, "stateful_uniform")

    def uniform_full_int(self, shape: Any, dtype: Any = dtypes.uint64, name: str | None = None) -> Tensor:
        return random_ops.draw_uniform(self._draw, shape, None, None, dtype, name, "stateful_uniform_full_int")

    def binomial(self, *args: Any, **kwargs: Any) -> Tensor:
        raise NotImplementedError("Generator.binomial is not implemented")

    def make_seeds(self, count: Any = 1) -> Tensor:
        """Seeds for stateless ops, one in each column."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return ops.Pack(keys, ops.ZerosLike(keys))

    def split(self, count: int = 1) -> list[Generator]:
        """New generators, independent of each other and of this one."""
        return [Generator(state=[0, 0, key]) for key in self.uniform_full_int([count], dtypes.int64)]


_global: Generator | None = None


def get_global_generator() -> Generator:
    global _global
    if _global is None:
        with init_scope():
            _global = Generator.from_non_deterministic_state()
    return _global


def set_global_generator(generator: Generator) -> None:
    global _global
    _global = generator
