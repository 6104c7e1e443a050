"""The ways in which one function of tensors can be run."""

import sys
from contextlib import contextmanager, suppress

import eddyflow as tf
import numpy as np
from eddyflow import _core

TIERS = ["off", "always"]


@contextmanager
def jit(mode):
    previous = _core.exchange_jit_mode(mode)
    try:
        yield
    finally:
        _core.exchange_jit_mode(previous)


def next_line():
    """How an error names the line after the caller's."""
    caller = sys._getframe(1)
    return f"{caller.f_code.co_filename}:{caller.f_lineno + 1}"


def values(results):
    return [np.asarray(result) for result in tf.nest.flatten(results)]


def eagerly(function, arrays):
    return values(function(*map(tf.constant, arrays)))


def traced(function, arrays, shape_of=lambda array: array.shape):
    specs = [tf.TensorSpec(shape_of(array), array.dtype) for array in arrays]
    return values(tf.function(function, input_signature=specs)(*arrays))


def with_symbolic_sizes(function, arrays):
    """The first call has other sizes, so that the program for the second assumes none."""
    compiled = tf.function(
        function, input_signature=[tf.TensorSpec([None] * array.ndim, array.dtype) for array in arrays]
    )
    with suppress(tf.errors.InvalidArgumentError):  # The program for those sizes exists all the same.
        compiled(*(np.ones([size + 1 for size in array.shape], array.dtype) for array in arrays))
    return values(compiled(*arrays))


def with_unknown_ranks(function, arrays):
    return traced(function, arrays, lambda _: None)


def with_ranks_hidden_until_run_time(function, arrays):
    def hide(x):
        return tf.cond(tf.random.uniform([]) < 2, lambda: x, lambda: x[None])

    return traced(lambda *xs: function(*map(hide, xs)), arrays)


def assert_same_bits(got, wanted):
    """All NaNs count as one."""
    for a, b in zip(got, wanted, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if a.dtype.kind == "f":
            a, b = (np.where(np.isnan(x), np.nan, x).view(f"i{x.itemsize}") for x in (a, b))
        np.testing.assert_array_equal(a, b)


def assert_close(got, wanted, rtol=None):
    for a, b in zip(got, wanted, strict=True):
        b = np.asarray(b)
        assert a.shape == b.shape
        tolerance = rtol or {"float32": 2e-5, "float64": 1e-11}.get(a.dtype.name, 0)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def in_every_way(function, arrays):
    """The results, once every tier and specialization has been seen to give the same bits."""
    arrays = [np.asarray(array) for array in arrays]
    runs = []
    for mode in TIERS:
        with jit(mode):
            runs += [traced(function, arrays), with_symbolic_sizes(function, arrays)]
    assert_same_bits(runs[2], runs[0])
    assert_same_bits(runs[3], runs[1])
    assert_close(runs[1], runs[0])
    assert_close(eagerly(function, arrays), runs[0])
    return runs[0]


def gradient_of(function):
    """A function of the same arguments: the gradients of a fixed, uneven mix of the results."""

    def gradient(*xs):
        floats = [x for x in xs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            total = scalar_mix(function(*xs))
        return [tf.convert_to_tensor(each) for each in tape.gradient(total, floats, unconnected_gradients="zero")]

    return gradient


def scalar_mix(results):
    flat = [tf.reshape(y, [-1]) for y in tf.nest.flatten(results) if y.dtype.is_floating]
    joined = tf.concat(flat, 0)
    return tf.reduce_sum(tf.sin(joined * 0.3) * tf.cos(tf.cast(tf.range(tf.size(joined)), joined.dtype)))


def check_gradient(function, arrays, run=in_every_way):
    """Compares with a central difference along a random direction, for each argument."""
    gradients = iter(run(gradient_of(function), arrays))
    rng = np.random.default_rng(0)
    for i, array in enumerate(arrays):
        if array.dtype.kind != "f":
            continue
        step = 1e-6 * rng.standard_normal(array.shape)
        ends = [
            float(scalar_mix(function(*map(tf.constant, [*arrays[:i], array + s, *arrays[i + 1 :]]))))
            for s in (step, -step)
        ]
        gradient = next(gradients)
        assert gradient.shape == array.shape
        np.testing.assert_allclose(np.sum(gradient * step), (ends[0] - ends[1]) / 2, rtol=1e-5, atol=1e-12)


def check_op(function, reference, arrays, differentiable=True):
    """The values against NumPy's in every way of running, and for float64 the first two derivatives."""
    arrays = [np.asarray(array) for array in arrays]
    wanted = tf.nest.flatten(reference(*arrays))
    assert_close(in_every_way(function, arrays), wanted)
    assert_close(with_unknown_ranks(function, arrays), wanted)
    assert_close(with_ranks_hidden_until_run_time(function, arrays), wanted)
    if differentiable and any(array.dtype == np.float64 for array in arrays):
        check_gradient(function, arrays)
        check_gradient(gradient_of(function), arrays, run=traced)


def sample(*shape, dtype=np.float64, low=-2.0, high=2.0, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(dtype)


def repeat(count, step, *state):
    return tf.while_loop(lambda i, *_: i < count, lambda i, *s: (i + 1, *step(i, *s)), (0, *state))[1:]


def check_bits(function, arrays):
    """Eager execution, which no pass touches, gives the same bits as every other way."""
    assert_same_bits(in_every_way(function, arrays), eagerly(function, arrays))
