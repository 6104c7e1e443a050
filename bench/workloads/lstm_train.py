"""LSTM training step: batch 16, hidden 128, 100 steps, backprop through time, SGD."""

import numpy as np

STEPS, BATCH, FEATURES, HIDDEN, OUT = 100, 16, 64, 128, 10
RATE = 0.1


def inputs(rng):
    xs = rng.standard_normal((STEPS, BATCH, FEATURES), np.float32)
    return xs, np.tanh(xs[:, :, :OUT] + 0.5)


def initial_weights():
    rng = np.random.default_rng(1)
    return [
        0.08 * rng.standard_normal((FEATURES + HIDDEN, 4 * HIDDEN), np.float32),
        np.zeros(4 * HIDDEN, np.float32),
        0.1 * rng.standard_normal((HIDDEN, OUT), np.float32),
    ]


def tf_program(tf):
    weights = [tf.Variable(value) for value in initial_weights()]
    w, b, w_out = weights

    def run(xs, ys):
        steps = tf.shape(xs)[0]

        def body(t, h, c, states):
            z = tf.matmul(tf.concat([xs[t], h], axis=1), w) + b
            i, f, g, o = tf.split(z, 4, axis=1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
            return t + 1, h, c, states.write(t, h)

        zero = tf.zeros([BATCH, HIDDEN])
        with tf.GradientTape() as tape:
            start = (0, zero, zero, tf.TensorArray(tf.float32, size=steps))
            *_, states = tf.while_loop(lambda t, *_: t < steps, body, start, maximum_iterations=steps)
            loss = tf.reduce_mean(tf.square(tf.matmul(states.stack(), w_out) - ys))
        grads = tape.gradient(loss, weights)
        for weight, grad in zip(weights, grads):
            weight.assign_sub(RATE * grad)
        return loss, tf.stack([tf.norm(grad) for grad in grads]), b.read_value()

    return run


def jax_program(jax):
    jnp, sigmoid = jax.numpy, jax.nn.sigmoid
    weights = [jax.new_ref(jnp.asarray(value)) for value in initial_weights()]

    def loss_fn(params, xs, ys):
        w, b, w_out = params
        # The input projection does not depend on the state, so it leaves the loop.
        projected, w_state = xs @ w[:FEATURES] + b, w[FEATURES:]

        def step(carry, x):
            h, c = carry
            z = x + h @ w_state
            i, f, g, o = jnp.split(z, 4, axis=1)
            c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
            h = sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zero = jnp.zeros((BATCH, HIDDEN))
        _, states = jax.lax.scan(step, (zero, zero), projected)
        return jnp.mean(jnp.square(states @ w_out - ys))

    def run(xs, ys):
        loss, grads = jax.value_and_grad(loss_fn)([w[...] for w in weights], xs, ys)
        for weight, grad in zip(weights, grads):
            weight[...] -= RATE * grad
        return loss, jnp.stack([jnp.linalg.norm(g) for g in grads]), weights[1][...]

    return run
