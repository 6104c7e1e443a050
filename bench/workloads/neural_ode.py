"""The gradient of a neural ODE: 300 midpoint steps of a 3-50-3 network on a batch of 20."""

import numpy as np

STEPS, BATCH, DIM, HIDDEN, DT = 300, 20, 3, 50, 0.01


def inputs(rng):
    shapes = (BATCH, DIM), (DIM, HIDDEN), (HIDDEN,), (HIDDEN, DIM)
    return tuple(0.3 * rng.standard_normal(shape, np.float32) for shape in shapes)


def midpoint(tanh, y, w1, b, w2):
    return y + DT * tanh((y + 0.5 * DT * tanh(y @ w1 + b) @ w2) @ w1 + b) @ w2


def tf_program(tf):
    def run(y, *weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            for _ in tf.range(STEPS):
                y = midpoint(tf.tanh, y, *weights)
            loss = tf.reduce_sum(y * y)
        return loss, *tape.gradient(loss, weights)

    return run


def jax_program(jax):
    def loss(weights, y):
        y = jax.lax.fori_loop(0, STEPS, lambda _, y: midpoint(jax.numpy.tanh, y, *weights), y)
        return (y * y).sum()

    def run(y, *weights):
        value, gradients = jax.value_and_grad(loss)(weights, y)
        return value, *gradients

    return run
