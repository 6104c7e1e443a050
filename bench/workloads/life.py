"""Conway's Life on a 200x200 torus of integers, 300 generations."""

import numpy as np

SIDE, GENERATIONS = 200, 300


def inputs(rng):
    return rng.integers(0, 2, (SIDE, SIDE), np.int32), np.int32(GENERATIONS)


def tf_program(tf):
    def run(board, generations):
        for _ in tf.range(generations):
            rows = board + tf.concat([board[1:], board[:1]], 0) + tf.concat([board[-1:], board[:-1]], 0)
            block = rows + tf.concat([rows[:, 1:], rows[:, :1]], 1) + tf.concat([rows[:, -1:], rows[:, :-1]], 1)
            board = tf.cast((block == 3) | ((block == 4) & (board == 1)), tf.int32)
        return board

    return run


def jax_program(jax):
    jnp = jax.numpy

    def step(_, board):
        rows = board + jnp.roll(board, -1, 0) + jnp.roll(board, 1, 0)
        block = rows + jnp.roll(rows, -1, 1) + jnp.roll(rows, 1, 1)
        return ((block == 3) | ((block == 4) & (board == 1))).astype(jnp.int32)

    return lambda board, generations: jax.lax.fori_loop(0, generations, step, board)
