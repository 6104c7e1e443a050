import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def test_softmax():
    check_op(
        lambda x: [tf.nn.softmax(x), tf.nn.log_softmax(x)], lambda x: [softmax(x), np.log(softmax(x))], [sample(3, 21)]
    )
    np.testing.assert_allclose(tf.nn.softmax(sample(3, 4), axis=0), softmax(sample(3, 4), 0))
    assert tf.nn.softmax([1000.0, 0.0]).numpy().tolist() == [1, 0]


def test_small_parts():
    check_op(
        lambda x, b: [tf.nn.bias_add(x, b), tf.nn.l2_normalize(x, 0), tf.nn.l2_loss(x)],
        lambda x, b: [x + b, x / np.linalg.norm(x, axis=0), (x**2).sum() / 2],
        [sample(3, 4), sample(4)],
    )


def test_moments():
    check_op(
        lambda x: [tf.nn.moments(x, [0, 2]), tf.compat.v1.nn.moments(x, [-1], keep_dims=True)],
        lambda x: [x.mean((0, 2)), x.var((0, 2)), x.mean(-1, keepdims=True), x.var(-1, keepdims=True)],
        [sample(2, 3, 4)],
    )


def test_softmax_cross_entropy():
    check_op(
        lambda y, x: tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(y), x),
        lambda y, x: -(softmax(y) * np.log(softmax(x))).sum(-1),
        [sample(3, 5), sample(2, 3, 5)],
    )
    x, y = sample(2, 3, 4), softmax(sample(2, 3, 4, seed=1), 0)
    wanted = -(y * np.log(softmax(x, 0))).sum(0)
    np.testing.assert_allclose(tf.compat.v1.nn.softmax_cross_entropy_with_logits_v2(y, x, dim=0), wanted)


def test_the_old_cross_entropy_stops_at_the_labels():
    x, y = tf.Variable([[1.0, 1.0]]), tf.Variable([[1.0, 0.0]])
    with tf.GradientTape() as tape:
        loss = tf.compat.v1.nn.softmax_cross_entropy_with_logits(labels=y, logits=x)
    of_x, of_y = tape.gradient(loss, [x, y])
    assert (of_x.numpy().tolist(), of_y) == ([[-0.5, 0.5]], None)


def test_sparse_softmax_cross_entropy():
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits
    check_op(
        loss,
        lambda y, x: -np.take_along_axis(np.log(softmax(x)), y[..., None], -1)[..., 0],
        [np.int32([[4, 0, 1], [2, 2, 3]]), sample(2, 3, 5)],
    )
    assert loss([0, 1], [[1.0, -np.inf], [1000.0, 0.0]]).numpy().tolist() == [0, 1000]
    assert loss(np.zeros(0, np.int64), np.zeros((0, 3))).shape == [0]
    with tf.Graph().as_default():
        assert loss(tf.compat.v1.placeholder(tf.int32), tf.zeros([4, 3])).shape == [4]
    for label in (-1, 2):
        with pytest.raises(tf.errors.InvalidArgumentError, match=rf"label value of {label} .* \[0, 2\)"):
            loss([0, label], tf.zeros([2, 2]))
    with pytest.raises(ValueError, match="without its last axis"):
        loss([[0, 1]], [[1.0, 2.0]])


def test_sigmoid_cross_entropy():
    loss = tf.nn.sigmoid_cross_entropy_with_logits
    check_op(loss, lambda y, x: np.logaddexp(0, x) - x * y, [sample(3, 4, low=0, high=1), sample(3, 4, seed=1)])
    np.testing.assert_allclose(loss([1.0, 1.0], [30.0, -1000.0]), [np.exp(-30), 1000], rtol=1e-6)
    with pytest.raises(ValueError, match="same shape"):
        loss(tf.zeros([3]), tf.zeros([3, 1]))
