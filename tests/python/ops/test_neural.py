import eddyflow as tf
import numpy as np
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
