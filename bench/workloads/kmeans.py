"""Lloyd's algorithm on 3000 points of 12 dimensions with 10 centres, 60 rounds."""

import numpy as np

POINTS, DIM, CENTRES, ROUNDS = 3000, 12, 10, 60


def inputs(rng):
    centres = 3 * rng.standard_normal((CENTRES, DIM), np.float32)
    points = centres[rng.integers(0, CENTRES, POINTS)] + rng.standard_normal((POINTS, DIM), np.float32)
    return points, centres + 1, np.int32(ROUNDS)


def tf_program(tf):
    def run(points, centres, rounds):
        for _ in tf.range(rounds):
            distances = tf.reduce_sum(centres * centres, 1) - 2 * tf.matmul(points, centres, transpose_b=True)
            members = tf.one_hot(tf.argmin(distances, 1), CENTRES)
            centres = tf.matmul(members, points, transpose_a=True) / (tf.reduce_sum(members, 0)[:, None] + 1e-6)
        return centres

    return run


def jax_program(jax):
    def run(points, centres, rounds):
        def step(_, centres):
            distances = (centres * centres).sum(1) - 2 * points @ centres.T
            members = jax.nn.one_hot(distances.argmin(1), CENTRES)
            return members.T @ points / (members.sum(0)[:, None] + 1e-6)

        return jax.lax.fori_loop(0, rounds, step, centres)

    return run
