"""A loop that outgrows its memory budget recomputes, with the same bits and no effect repeated."""

import subprocess
import sys
from contextlib import contextmanager

import eddyflow as tf
import numpy as np
import pytest
from eddyflow import _core
from modes import TIERS, assert_same_bits, gradient_of, jit, sample, traced

v1 = tf.compat.v1


@contextmanager
def loop_memory(size):
    previous = _core.exchange_loop_memory(size)
    try:
        yield
    finally:
        _core.exchange_loop_memory(previous)


def repeat(count, body, *state, **options):
    return tf.while_loop(lambda i, *_: i < count, lambda i, *xs: (i + 1, *body(i, *xs)), (0, *state), **options)[1:]


def recurrent(x, w):
    return repeat(37, lambda i, h: [tf.tanh(h @ w)], x)


def never_runs(x, w):
    return repeat(tf.size(x) - 99, lambda i, h: [tf.tanh(h @ w)], x)


def until_small(x, w):
    return tf.while_loop(lambda h: tf.norm(h) > 0.01, lambda h: [tf.sin(h @ w) * 0.1 + h * 0.7], [x])


def growing(x, w):
    def body(i, h):
        return [tf.concat([tf.sin(h), h[-1:] @ w], 0)]

    return repeat(20, body, x, shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, 3])))


def changing_rank(x, w):
    def body(i, h):
        return [tf.cond(i % 2 == 0, lambda: tf.sin(h)[None], lambda: tf.reduce_sum(h * h, 0) * w[0, 0])]

    return repeat(20, body, x, shape_invariants=(tf.TensorShape([]), tf.TensorShape(None)))


def branching(x, w):
    return repeat(30, lambda i, h: [tf.cond(i % 3 == 0, lambda: tf.tanh(h @ w), lambda: tf.sin(h) * h)], x)


def nested(x, w):
    return repeat(15, lambda i, h: repeat(i % 4, lambda j, g: [tf.sin(g @ w)], h + x), x)


def one_after_another(x, w):
    return repeat(11, lambda i, h: [tf.cos(h) * h], *recurrent(x, w))


def scanning(x, w):
    return tf.scan(lambda h, row: tf.tanh(h @ w + row), tf.tile(x, [12, 1]), x)


def noisy(x, w):
    def body(i, h):
        return [tf.sin(h * tf.cond(i % 5 < 3, lambda: tf.random.normal([2, 3], seed=3, dtype=h.dtype), lambda: x) @ w)]

    return tf.while_loop(
        lambda i, h: tf.random.uniform([], seed=4) < 0.98, lambda i, h: (i + 1, *body(i, h)), (0, x), swap_memory=True
    )


def with_a_gradient_inside(x, w):
    return repeat(9, lambda i, h: [h - 0.1 * gradient_of(recurrent)(h, w)[0]], x)


def with_two_gradients(x, w):
    (y,) = recurrent(x, w)
    return tf.gradients(y, x) + tf.gradients(y * y, w)


def second_order(x, w):
    return gradient_of(recurrent)(x, w)


@pytest.mark.parametrize(
    "program",
    [
        *map(gradient_of, (recurrent, never_runs, until_small, growing, changing_rank, branching, nested)),
        *map(gradient_of, (one_after_another, scanning, noisy, with_a_gradient_inside, second_order)),
        with_a_gradient_inside,
        with_two_gradients,
    ],
)
def test_any_budget_gives_the_same_bits(program):
    def run():
        tf.random.set_seed(1)
        return traced(program, [sample(2, 3), sample(3, 3, low=-1, high=1)])

    wanted = run()
    for tier, budget in [(TIERS[0], 1), (TIERS[0], 400), (TIERS[1], 400)]:
        with jit(tier), loop_memory(budget):
            assert_same_bits(run(), wanted)


@pytest.mark.parametrize("tier", TIERS)
def test_effects_happen_once_and_their_results_are_remembered(tier, capfd):
    def run():
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float64, [3])
            scale = v1.Variable(np.float64(1), use_resource=False)

            def body(i, h):
                return [v1.Print(tf.sin(h * tf.identity(v1.assign_add(scale, 0.01))), [i], "step")]

            gradient = tf.gradients(repeat(25, body, x), x)
            session.run(scale.initializer)
            return [*session.run(gradient, {x: sample(3)}), np.asarray(session.run(scale))], capfd.readouterr().err

    wanted, printed = run()
    with jit(tier), loop_memory(100):
        got, printed_again = run()
    assert_same_bits(got, wanted)
    assert printed == printed_again
    assert printed.count("step") == 25


PEAK = """
import sys
import eddyflow as tf

@tf.function
def gradient(x):
    body = lambda i, h: (i + 1, tf.sin(h) + 1e-3 * tf.random.uniform([4096]) * h)
    return tf.gradients(tf.while_loop(lambda i, h: i < 20000, body, (0, x), swap_memory=sys.argv[1] == "swap")[1], x)

gradient(tf.ones([4096]))
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024)
"""


@pytest.mark.parametrize(("way", "environment"), [("swap", {}), ("budget", {"EDDYFLOW_LOOP_MEMORY": "10000000"})])
def test_memory_stays_far_below_the_saved_values(way, environment):
    """Those would take 650 MB."""
    run = subprocess.run([sys.executable, "-c", PEAK, way], env=environment, capture_output=True, check=True)
    assert int(run.stdout) < 250
