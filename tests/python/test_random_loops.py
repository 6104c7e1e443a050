"""Random loop programs give the same bits in both tiers, and agree with eager execution, which no pass touches."""

import os
import random

import eddyflow as tf
import numpy as np
import pytest
from modes import TIERS, assert_close, assert_same_bits, eagerly, gradient_of, jit, sample, traced
from test_long_loops import loop_memory

SEEDS = range(*map(int, os.environ.get("LOOP_SEEDS", "0 12").split()))


def shifted(x, axis, by):
    parts = tf.split(x, [by, x.shape[axis] - by], axis)
    return tf.concat(parts[::-1], axis)


#: Each makes a matrix from two of them, the iteration's number, the inputs and a variable.
STEPS = [
    lambda a, b, i, rows, w, v: tf.tanh(a + b),
    lambda a, b, i, rows, w, v: a * 0.5 - b * 0.25,
    lambda a, b, i, rows, w, v: tf.sin(a) * b,
    lambda a, b, i, rows, w, v: tf.where(rows[0] > 0, a, -b),
    lambda a, b, i, rows, w, v: a * rows[i % 3],
    lambda a, b, i, rows, w, v: a * 0.5 + rows[i % 3, 0] * tf.cast(i, a.dtype) * 0.1,
    lambda a, b, i, rows, w, v: tf.tanh(a @ w),
    lambda a, b, i, rows, w, v: tf.tanh(tf.matmul(a, w, transpose_b=True) + b @ w),
    lambda a, b, i, rows, w, v: a * 0.5 + tf.tanh(tf.linalg.matvec(w, b[0])),
    lambda a, b, i, rows, w, v: a * 0.5 + tf.reduce_mean(tf.exp(-b * b)),
    lambda a, b, i, rows, w, v: a - tf.reduce_mean(b, 1, keepdims=True),
    lambda a, b, i, rows, w, v: (shifted(a, 0, 1) + shifted(b, 1, 2) + shifted(a, 1, 1)) * 0.3,
    lambda a, b, i, rows, w, v: ((p := tf.pad(a, [[1, 1], [1, 1]]))[2:, 1:-1] + p[1:-1, :-2] - b) * 0.3,
    lambda a, b, i, rows, w, v: tf.reshape(tf.reshape(a * b, [-1])[::-1], a.shape),
    lambda a, b, i, rows, w, v: tf.tensor_scatter_nd_add(a, [[i % 2]], b[:1]) * 0.5,
    lambda a, b, i, rows, w, v: tf.stop_gradient(v.assign(v * 0.5 + tf.stop_gradient(a) * 0.25)) * b,
    lambda a, b, i, rows, w, v: a * 0.5 + tf.reduce_mean(tf.tanh(rows[i % 3] @ w)),
    lambda a, b, i, rows, w, v: a * 0.5 + tf.tanh(tf.concat([rows[i % 3, :1], b[:1]], 1) @ tf.concat([w, -w], 0)),
    lambda a, b, i, rows, w, v: tf.nn.softmax(a @ w) - tf.reduce_max(b, 1, keepdims=True) * 0.5,
    lambda a, b, i, rows, w, v: a * tf.gather(w[0], tf.argmax(rows[i % 3], 1))[:, None],
    lambda a, b, i, rows, w, v: tf.map_fn(lambda row: tf.tanh(tf.linalg.matvec(w, row)), a) + b * 0.5,
    lambda a, b, i, rows, w, v: a * tf.cos(v.scatter_nd_add([[i % 2, 1]], tf.ones([1], a.dtype))),
]


def make_block(rng, depth, steps):
    """A function from a list of matrices to another of the same length."""
    kinds = rng.choices(
        ["step", "branch", "loop", "swap", "scan"], [8, depth, depth, 1, depth / 2], k=rng.randint(1, 4)
    )
    plan = [
        (kind, rng.choice(steps), [rng.randrange(3) for _ in range(3)], depth and make_block(rng, depth - 1, steps))
        for kind in kinds
    ]

    def block(state, i, *fixed):
        state = list(state)
        for kind, step, (to, a, b), inner in plan:
            if kind == "step":
                state[to] = step(state[a], state[b], i, *fixed)
            elif kind == "swap":
                state[to], state[a] = state[a], state[to]
            elif kind == "branch":
                state = tf.cond(i % 3 == a, lambda f=inner, s=state: f(s, i, *fixed), lambda s=state: list(s))
            elif kind == "loop":
                state = repeat(inner, state, i % 3, fixed)
            else:
                state[to] = tf.scan(lambda h, row: tf.sin(h) + row, state[a])
        return state

    return block


def repeat(block, state, count, fixed):
    return list(tf.while_loop(lambda i, _: i < count, lambda i, s: (i + 1, block(s, i, *fixed)), (0, list(state)))[1])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_loop(seed):
    rng = random.Random(seed)
    height, width = rng.choice([(2, 3), (3, 24), (7, 40), (8, 64), (70, 70)])
    block = make_block(rng, rng.randint(0, 2), rng.sample(STEPS, rng.randint(2, 6)))
    arrays = [
        sample(height, width),
        sample(3, height, width),
        sample(width, width) / width,
        np.int32(rng.randint(0, 20)),
    ]

    def outcome(run, wrap):
        v = tf.Variable(np.ones([height, width]))
        program = wrap(lambda x, rows, w, count: repeat(block, [x, rows[1], x * 0.5], count, (rows, w, v)))
        return [*run(program, arrays), v.numpy()]

    for wrap in (lambda program: program, gradient_of):
        with jit(TIERS[0]):
            wanted = outcome(traced, wrap)
        assert_close(outcome(eagerly, wrap), wanted, rtol=1e-8)
        with jit(TIERS[1]), loop_memory(rng.choice([3000, 1 << 30])):
            assert_same_bits(outcome(traced, wrap), wanted)
