import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


def test_fills():
    check_op(
        lambda x, value: [tf.fill(tf.shape(x), value), tf.zeros_like(x), tf.ones_like(x, tf.int32)],
        lambda x, value: [np.full(x.shape, value), np.zeros(x.shape), np.ones(x.shape)],
        [sample(2, 3), sample()],
    )


@pytest.mark.parametrize(
    "bounds", [np.int32([2, 11, 3]), np.int64([5, -4, -2]), np.int32([3, 3, 1]), np.float32([0, 1, 0.3])]
)
def test_range(bounds):
    check_op(tf.range, np.arange, list(bounds))


def test_range_takes_the_widest_dtype():
    assert [tf.range(3).dtype, tf.range(0, 3, 0.5).dtype, tf.range(np.int64(3)).dtype] == [
        tf.int32,
        tf.float32,
        tf.int64,
    ]


def test_one_hot_and_eye():
    check_op(
        lambda i: tf.one_hot(i, 3, 5.0, -1.0, axis=0),
        lambda i: np.where(np.arange(3)[:, None] == i, 5.0, -1.0),
        [np.int32([2, -1, 0, 7])],
    )
    np.testing.assert_array_equal(tf.eye(2, 3, batch_shape=[2]), [np.eye(2, 3)] * 2)


def test_sizes_that_cannot_be():
    with pytest.raises(tf.errors.InvalidArgumentError, match="negative"):
        tf.zeros([2, -1])
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.zeros([2**31 - 1] * 3)
