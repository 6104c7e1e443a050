"""Loops that threads share give the bits of one thread, and fail as it would."""

import os
import subprocess
import sys

import eddyflow as tf
import numpy as np
import pytest
from modes import TIERS, assert_same_bits, check_bits, check_gradient, eagerly, jit, repeat, sample, traced


def heavy(x, w):
    return tf.tanh(tf.tanh(x @ w) @ w)


def independent_iterations(xs, w, count):
    return tf.map_fn(lambda x: tf.reduce_sum(heavy(x, w), 0), xs[: count + 1])


def a_sum_of_independent_terms(xs, w, count):
    def step(i, total, best):
        term = tf.reduce_sum(heavy(xs[i % 5] * tf.cast(i, xs.dtype), w))
        return total * 0.5 + term, tf.where(term > total, i, best)

    return repeat(count * 300, step, xs[0, 0, 0], 0)


def inner_loops_of_uneven_length(xs, w, count):
    def step(i, steps):
        halve = lambda n, steps: (n // 2, steps + 1)  # noqa: E731
        return [tf.while_loop(lambda n, _: n > 0, halve, (i * i, steps))[1]]

    return repeat(count * 700, step, count)


def products_of_inputs(xs, w, count):
    both = tf.concat([w, w[::-1]], 0)
    return repeat(count, lambda i, h: [tf.tanh(tf.concat([xs[i, :1], h], 1) @ both)], xs[0, :1])


def two_loops(xs, w, count):
    forward, backward = (tf.scan(lambda h, x: heavy(h, w) + x, xs[:count], xs[0], reverse=r) for r in (False, True))
    return forward * backward, repeat(count, lambda i, h: [heavy(h, w)], tf.reduce_sum(forward, 0))


def rows_of_a_batch(xs, w, count):
    def step(i, h, states, rate):
        gates = tf.concat([h, xs[i]], 1) @ tf.concat([w, w * 0.5], 0)
        h = tf.cond(i % 3 == 0, lambda: tf.nn.softmax(gates), lambda: tf.concat([gates[:, 5:], h[:, :5]], 1) * rate)
        return h - tf.reduce_mean(h, 1, keepdims=True), states.write(i, h), rate * 0.9

    h, states, rate = repeat(count, step, xs[0], tf.TensorArray(xs.dtype, 20, element_shape=xs.shape[1:]), w[0, 0])
    return h, states.stack(), rate


def rows_alone(xs, w, count):
    def step(i, h, picks):
        h = heavy(h, w) + tf.exp(-h * h)
        return h, picks + tf.argmax(h, 1)

    return repeat(count, step, xs[0], tf.zeros_like(xs[0, :, 0], tf.int64))


def rows_that_meet(xs, w, count):
    mean = repeat(count, lambda i, h: [heavy(h, w) - tf.reduce_mean(h, 0)], xs[0])
    flipped = repeat(count, lambda i, h: [heavy(h, w) + h[::-1]], xs[1])
    shifted = repeat(count, lambda i, h: [tf.concat([h[:1], heavy(h, w)[:-1]], 0)], xs[2])
    return mean, flipped, shifted, repeat(count, lambda i, h: [tf.tanh(tf.matmul(h, h, transpose_b=True) @ h)], xs[3])


PROGRAMS = [
    independent_iterations,
    a_sum_of_independent_terms,
    inner_loops_of_uneven_length,
    products_of_inputs,
    two_loops,
    rows_of_a_batch,
    rows_alone,
    rows_that_meet,
]


def inputs(count, dtype=np.float32):
    return [sample(20, 12, 48, dtype=dtype), sample(48, 48, dtype=dtype) / 8, np.int32(count)]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("count", [0, 1, 19])
def test_a_shared_loop_gives_the_bits_of_eager_execution(program, count):
    wanted = eagerly(program, inputs(count))
    for tier in TIERS:
        with jit(tier):
            assert_same_bits(traced(program, inputs(count)), wanted)


@pytest.mark.parametrize("program", [independent_iterations, products_of_inputs, two_loops, rows_alone])
def test_it_takes_new_sizes_and_has_a_gradient(program):
    check_bits(program, inputs(5))
    check_gradient(program, inputs(5, np.float64), run=traced)


def test_any_number_of_threads_gives_the_same_bits():
    def digest(threads):
        script = (
            "import hashlib, test_threads as t\n"
            "results = [x for p in t.PROGRAMS for x in t.traced(t.gradient_and_value(p), t.inputs(19))]\n"
            "print(hashlib.sha256(b''.join(x.tobytes() for x in results)).hexdigest())"
        )
        settings = {"EDDYFLOW_THREADS": str(threads), "EDDYFLOW_JIT": "always", "PYTHONPATH": os.path.dirname(__file__)}
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings)

    assert len({digest(threads) for threads in (1, 2, 3, 8)}) == 1


def gradient_and_value(program):
    def run(xs, w, count):
        with tf.GradientTape() as tape:
            tape.watch(w)
            floats = [y for y in tf.nest.flatten(program(xs, w, count)) if y.dtype.is_floating]
        return program(xs * 0.5, w, count), tape.gradient(floats or w, w)

    return run


@pytest.mark.parametrize("program", [products_of_inputs, rows_of_a_batch])
def test_the_first_iteration_that_fails_gives_the_error(tier, program):
    function = tf.function(program)
    xs, w, count = map(tf.constant, inputs(20))
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 20 is out of bounds"):
        function(xs, w, count * 100)
    assert_same_bits(eagerly(function, inputs(20)), eagerly(program, inputs(20)))


def test_of_many_failing_iterations_the_first_is_reported(tier):
    total = tf.function(lambda xs, w, n: repeat(n, lambda i, s: [s + tf.reduce_sum(heavy(xs[i], w))], 0.0))
    for _ in range(5):
        with pytest.raises(tf.errors.InvalidArgumentError, match="index 20 is out of bounds"):
            total(*inputs(3000))


def test_work_ahead_does_not_pass_a_loops_end(tier):
    def program(xs, w, count):
        step = lambda i, s: (i + 1, s + tf.reduce_sum(heavy(xs[i], w) ** 2))  # noqa: E731
        return tf.while_loop(lambda i, s: (i < count) & (s < 900), step, (0, 0.0))

    got = traced(program, inputs(3000))
    assert got[0] < 20
    assert_same_bits(got, eagerly(program, inputs(3000)))


def test_loops_that_share_a_variable_keep_their_order(tier):
    v = tf.Variable(np.float32(1))

    @tf.function
    def program(w, count):
        doubled = repeat(count, lambda i, h: [heavy(h, w) * v.assign(v * 2)], w)
        return doubled, repeat(count, lambda i, h: [heavy(h, w) * v.assign_add(1)], w)

    program(inputs(0)[1], tf.constant(10))
    assert v.numpy() == 1034


def test_a_timeout_stops_every_thread(v1, session):
    xs, w, _ = map(v1.constant, inputs(0))

    def endless(step, start):
        return v1.while_loop(lambda i, _: i >= 0, lambda i, h: (i * 1, step(i, h)), (0, start))[1]

    rows = endless(lambda i, h: heavy(h, w), xs[0])
    terms = endless(lambda i, s: s + v1.reduce_sum(heavy(xs[i], w)), 0.0)
    forked = [endless(lambda i, s: s + v1.reduce_sum(s * w), start) for start in (0.0, 1.0)]
    for fetch in (rows, terms, forked):
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(fetch, options=v1.RunOptions(timeout_in_ms=30))
