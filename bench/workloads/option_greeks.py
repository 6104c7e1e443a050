"""An Asian option under local volatility, 4000 paths of 250 steps, with its gradient."""

import numpy as np

STEPS, PATHS = 250, 4000


def inputs(rng):
    return rng.standard_normal((STEPS, PATHS), np.float32) / np.float32(STEPS**0.5), np.float32(1), np.float32(0.2)


def tf_program(tf):
    def run(noise, spot, volatility):
        with tf.GradientTape() as tape:
            tape.watch([spot, volatility])
            price, total = tf.fill([PATHS], spot), tf.zeros([PATHS])
            for shock in noise:
                local = volatility * tf.math.rsqrt(price)
                price *= tf.exp(local * shock - 0.5 / STEPS * local * local)
                total += price
            value = tf.reduce_mean(tf.nn.relu(total / STEPS - 1))
        return value, *tape.gradient(value, [spot, volatility])

    return run


def jax_program(jax):
    jnp = jax.numpy

    def value(noise, spot, volatility):
        def step(state, shock):
            price, total = state
            local = volatility * jax.lax.rsqrt(price)
            price *= jnp.exp(local * shock - 0.5 / STEPS * local * local)
            return (price, total + price), None

        (_, total), _ = jax.lax.scan(step, (jnp.full(PATHS, spot), jnp.zeros(PATHS)), noise)
        return jax.nn.relu(total / STEPS - 1).mean()

    def run(*arguments):
        result, gradients = jax.value_and_grad(value, (1, 2))(*arguments)
        return result, *gradients

    return run
