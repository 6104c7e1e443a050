"""Conv net training step: 32x32x3, batch 64, two conv + pool layers, SGD."""

import numpy as np

BATCH, RATE = 64, 0.001
SHAPES = [(3, 3, 3, 32), (3, 3, 32, 64), (8 * 8 * 64, 10)]


def inputs(rng):
    images = rng.standard_normal((BATCH, 32, 32, 3), np.float32)
    return images, rng.integers(0, 10, BATCH, np.int32)


def initial_weights():
    rng = np.random.default_rng(1)
    for shape in SHAPES:
        fan_in = int(np.prod(shape[:-1]))
        yield rng.standard_normal(shape, np.float32) * fan_in**-0.5
        yield np.zeros(shape[-1], np.float32)


def tf_program(tf):
    weights = [tf.Variable(value) for value in initial_weights()]

    def block(x, kernel, bias):
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias))
        return tf.nn.max_pool2d(x, 2, 2, "VALID")

    def run(images, labels):
        k1, b1, k2, b2, w, b = weights
        with tf.GradientTape() as tape:
            features = block(block(images, k1, b1), k2, b2)
            logits = tf.reshape(features, [BATCH, -1]) @ w + b
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            loss = tf.reduce_mean(losses)
        grads = tape.gradient(loss, weights)
        for weight, grad in zip(weights, grads):
            weight.assign_sub(RATE * grad)
        return loss, tf.stack([tf.norm(grad) for grad in grads]), b1.read_value()

    return run


def jax_program(jax):
    jnp = jax.numpy
    weights = [jax.new_ref(jnp.asarray(value)) for value in initial_weights()]

    def block(x, kernel, bias):
        x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        # Pooling by reshape differentiates faster on a CPU than lax.reduce_window.
        n, h, w, c = x.shape
        return jax.nn.relu(x + bias).reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4))

    def loss_fn(params, images, labels):
        k1, b1, k2, b2, w, b = params
        logits = block(block(images, k1, b1), k2, b2).reshape(BATCH, -1) @ w + b
        return -jax.nn.log_softmax(logits)[jnp.arange(BATCH), labels].mean()

    def run(images, labels):
        params = [w[...] for w in weights]
        loss, grads = jax.value_and_grad(loss_fn)(params, images, labels)
        for weight, grad in zip(weights, grads):
            weight[...] -= RATE * grad
        norms = jnp.stack([jnp.linalg.norm(grad) for grad in grads])
        return loss, norms, weights[1][...]

    return run
