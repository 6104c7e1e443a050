"""The edit distance of two strings of 400 symbols, cell by cell: a scan inside a fold."""

import numpy as np

LENGTH = 400


def inputs(rng):
    return tuple(rng.integers(0, 4, (2, LENGTH), np.int32))


def tf_program(tf):
    def run(a, b):
        def next_row(row, symbol):
            best = tf.minimum(row[1:] + 1, row[:-1] + tf.cast(b != symbol, tf.int32))
            rest = tf.scan(lambda left, cell: tf.minimum(left + 1, cell), best, row[0] + 1)
            return tf.concat([row[:1] + 1, rest], 0)

        return tf.foldl(next_row, a, tf.range(LENGTH + 1))

    return run


def jax_program(jax):
    jnp = jax.numpy

    def run(a, b):
        def next_row(row, symbol):
            best = jnp.minimum(row[1:] + 1, row[:-1] + (b != symbol))
            _, rest = jax.lax.scan(lambda left, cell: (jnp.minimum(left + 1, cell),) * 2, row[0] + 1, best)
            return jnp.concatenate([row[:1] + 1, rest]), None

        return jax.lax.scan(next_row, jnp.arange(LENGTH + 1), a)[0]

    return run
