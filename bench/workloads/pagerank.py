"""PageRank over 40000 edges among 5000 nodes, by gather and scatter, until it settles."""

import numpy as np

NODES, EDGES = 5000, 40000


def inputs(rng):
    sources, targets = rng.integers(0, NODES, (2, EDGES), np.int32)
    return sources, targets, (0.95 / np.bincount(sources)[sources]).astype(np.float32)


def tf_program(tf):
    def run(sources, targets, shares):
        rank, change = tf.ones([NODES]), tf.constant(np.inf)
        while change > 1e-4:
            base = tf.fill([NODES], 0.05)
            new = tf.tensor_scatter_nd_add(base, targets[:, None], tf.gather(rank, sources) * shares)
            rank, change = new, tf.reduce_max(tf.abs(new - rank))
        return rank

    return run


def jax_program(jax):
    jnp = jax.numpy

    def run(sources, targets, shares):
        def step(state):
            new = jnp.full(NODES, 0.05).at[targets].add(state[0][sources] * shares)
            return new, abs(new - state[0]).max()

        return jax.lax.while_loop(lambda state: state[1] > 1e-4, step, (jnp.ones(NODES), np.float32(np.inf)))[0]

    return run
