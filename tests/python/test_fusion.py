"""Kernels that do the work of several ops give the results of those ops."""

import eddyflow as tf
import numpy as np
import pytest
from modes import assert_close, assert_same_bits, check_bits, in_every_way, repeat, sample


def shares_a_term(x, y):
    both = tf.exp(x) * y
    return both + 1, tf.sin(both), tf.reduce_sum(both), tf.reduce_max(both - y)


def reduces_both_ways(x, y):
    both = tf.tanh(x * y)
    return tf.reduce_sum(both, 0), tf.reduce_sum(both * x, 0), tf.reduce_min(both, 1), both


def trades_places(x, y):
    return repeat(3, lambda i, a, b: (a * 0.5 + b, a - b * 0.25), x, y)


def reads_its_neighbours(x, y):
    return repeat(3, lambda i, a, b: (a + b, a[::-1] * b), x, y)


def needs_its_own_sum(x, y):
    return repeat(3, lambda i, a, b: (a / tf.reduce_sum(a * a), b * a), x, y)


def mixes_dtypes(x, y):
    larger = x > y
    return larger, tf.cast(larger, tf.int64) * 3, tf.where(larger, x, y), tf.reduce_any(larger)


@pytest.mark.parametrize(
    "program", [shares_a_term, reduces_both_ways, trades_places, reads_its_neighbours, needs_its_own_sum, mixes_dtypes]
)
@pytest.mark.parametrize("shape", [(3, 5), (9, 37), (300, 401)])
def test_a_kernel_with_several_outputs(program, shape):
    check_bits(program, [sample(*shape, dtype=np.float32), sample(*shape, dtype=np.float32, seed=1)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.uint8])
@pytest.mark.parametrize("shape", [(4, 3), (33, 17), (3, 5000), (5000, 3), (1, 70001)])
def test_argmax_finds_the_first_of_equals(dtype, shape):
    def program(lib, x):
        return [find(x * x, axis) for find in (lib.argmax, lib.argmin) for axis in (0, 1)]

    x = sample(*shape, low=0, high=15).round().astype(dtype)
    assert_same_bits(in_every_way(lambda x: program(tf, x), [x]), program(np, x))


@pytest.mark.parametrize("size", [6, 40, 3000])
def test_argmax_passes_over_nans(size):
    x = np.float32([[1] * size, [-np.inf] * size, [np.nan] * size])
    x[0, [0, 2, size - 2]] = np.nan, np.nan, 2
    assert_same_bits(in_every_way(lambda x: tf.argmax(x, 1), [x]), [np.int64([size - 2, 0, 0])])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("count", [3, 100, 50_000])
def test_gathered_elements_fuse_with_their_uses(dtype, count):
    def program(table, at, weights):
        taken = tf.gather(table, at) * weights
        return taken, tf.reduce_sum(tf.gather(table * 2, at[::-1])), tf.gather(at, at % 3)

    table, at, weights = sample(77), sample(count, low=0, high=77).astype(dtype), sample(count)
    wanted = [table[at] * weights, 2 * table[at].sum(), at[at % 3]]
    assert_close(in_every_way(program, [table, at, weights]), wanted)


@pytest.mark.parametrize("bad", [-1, 77, 2**31 - 1])
def test_a_fused_gather_names_a_bad_index(tier, bad):
    at = np.zeros(500, np.int32)
    at[321] = bad
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"{bad} is not in \[0, 77\)"):
        tf.function(lambda table, at: tf.gather(table, at) + 1)(sample(77), at)


@pytest.mark.parametrize(("rows", "depth"), [(1, 127), (1, 128), (1, 100_003), (5, 131), (32, 1030), (33, 1030)])
def test_a_deep_product_with_few_outputs(rows, depth):
    a, b = sample(rows, depth, dtype=np.float32), sample(depth, 1, dtype=np.float32) / depth
    assert_close(in_every_way(tf.matmul, [a, b]), [a.astype(np.float64) @ b])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scalars_and_vectors_take_the_same_sines(dtype):
    def functions(x):
        return tf.stack([f(x) for f in (tf.sin, tf.cos, tf.exp, tf.tanh, tf.sigmoid, tf.math.log)], -1)

    x = np.array([0, -0.0, 1e-30, 0.3, -0.7849, 0.785, 0.7854, 2, -40, 1e9, np.inf, np.nan], dtype)
    one_by_one, together = in_every_way(lambda x: (tf.scan(lambda _, e: functions(e), x, x[:6]), functions(x)), [x])
    assert_same_bits([one_by_one], [together])
