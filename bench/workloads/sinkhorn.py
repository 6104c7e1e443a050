"""Optimal transport between 150 and 110 points: 300 Sinkhorn steps in the log domain."""

import numpy as np

STEPS = 300


def inputs(rng):
    a, b = rng.random((150, 1, 2), np.float32), rng.random((110, 2), np.float32)
    return np.square(a - b).sum(-1) / np.float32(0.02), np.int32(STEPS)


def tf_program(tf):
    def run(cost, steps):
        f, g = tf.zeros_like(cost[:, 0]), tf.zeros_like(cost[0])
        for _ in tf.range(steps):
            f = -5.0106 - tf.reduce_logsumexp(g - cost, axis=1)
            g = -4.7005 - tf.reduce_logsumexp(f[:, None] - cost, axis=0)
        return tf.exp(f[:, None] + g - cost)

    return run


def jax_program(jax):
    def run(cost, steps):
        def step(_, state):
            f = -5.0106 - jax.nn.logsumexp(state[1] - cost, axis=1)
            return f, -4.7005 - jax.nn.logsumexp(f[:, None] - cost, axis=0)

        f, g = jax.lax.fori_loop(0, steps, step, (0 * cost[:, 0], 0 * cost[0]))
        return jax.numpy.exp(f[:, None] + g - cost)

    return run
