import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


def test_questions():
    check_op(
        lambda x: [tf.shape(x), tf.size(x), tf.rank(x)],
        lambda x: [np.array(x.shape), x.size, x.ndim],
        [sample(2, 0, 3)],
        differentiable=False,
    )


def test_reshapes():
    check_op(
        lambda x: [
            tf.reshape(x, [-1, 2]),
            tf.reshape(x, [tf.shape(x)[0], -1]),
            tf.expand_dims(x, -1),
            tf.squeeze(x),
            tf.squeeze(x, 1),
        ],
        lambda x: [x.reshape(-1, 2), x.reshape(3, -1), x[..., None], x[:, 0], x[:, 0]],
        [sample(3, 1, 4)],
    )


def test_a_shape_that_is_fed():
    check_op(tf.reshape, np.reshape, [sample(2, 6), np.int32([3, -1, 2])])


def test_broadcast_to():
    check_op(lambda x: tf.broadcast_to(x, [2, 3, 4]), lambda x: np.broadcast_to(x, (2, 3, 4)), [sample(3, 1)])


def test_static_shapes_follow_known_sizes(v1):
    x = v1.placeholder(tf.float32, [None, 4, 6])
    batch = v1.shape(x)[0]
    assert v1.reshape(x, [batch, 24]).shape.as_list() == [None, 24]
    assert v1.zeros([batch, v1.shape(x)[2] * 2]).shape.as_list() == [None, 12]
    assert (x + v1.ones([5, 1, 1])).shape.as_list() == [5, 4, 6]
    assert v1.concat([x, x], 1)[:, 1:, ::4].shape.as_list() == [None, 7, 2]
    assert v1.reshape(v1.placeholder(tf.float32), [-1, 3]).shape.as_list() == [None, 3]
    assert v1.get_static_value(v1.shape(x)[1:]).tolist() == [4, 6]


@pytest.mark.parametrize("shape", [[5], [-1, -1], [-1, 4], [-2, -3], [2**40, 2**40, 0]])
def test_impossible_reshapes(shape):
    with pytest.raises(tf.errors.OpError):
        tf.reshape(tf.zeros([6]), shape)
