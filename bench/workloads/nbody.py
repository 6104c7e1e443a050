"""Leapfrog steps of 96 bodies under gravity, 400 times, with all pairs in one broadcast."""

import numpy as np

BODIES, STEPS, DT = 96, 400, 1e-3


def inputs(rng):
    x, v = rng.standard_normal((2, BODIES, 3), np.float32)
    return x, 0.1 * v, rng.random(BODIES, np.float32) / BODIES, np.int32(STEPS)


def tf_program(tf):
    def run(x, v, mass, steps):
        for _ in tf.range(steps):
            d = x[None] - x[:, None]
            inverse = tf.math.rsqrt(tf.reduce_sum(d * d, -1) + 0.01)
            v += DT * tf.reduce_sum(d * (mass * inverse * inverse * inverse)[..., None], 1)
            x += DT * v
        return x, v

    return run


def jax_program(jax):
    def run(x, v, mass, steps):
        def step(_, state):
            x, v = state
            d = x[None] - x[:, None]
            inverse = jax.lax.rsqrt((d * d).sum(-1) + 0.01)
            v += DT * (d * (mass * inverse * inverse * inverse)[..., None]).sum(1)
            return x + DT * v, v

        return jax.lax.fori_loop(0, steps, step, (x, v))

    return run
