import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_joins(axis):
    x, y = sample(2, 3, 11), sample(2, 3, 11, seed=1)
    check_op(
        lambda x, y: [tf.concat([x, y * 2, x], axis), tf.stack([x, y], axis)],
        lambda x, y: [np.concatenate([x, y * 2, x], axis), np.stack([x, y], axis)],
        [x, y],
    )


def test_concat_with_nothing():
    check_op(lambda x, y: tf.concat([x, y], 1), lambda x, y: y, [sample(2, 0), sample(2, 3)])


def test_splits():
    check_op(
        lambda x: [tf.split(x, 3, 1)[1:], tf.split(x, [1, -1, 2], 1), tf.unstack(x, 2)],
        lambda x: [np.split(x, 3, 1)[1:], np.split(x, [1, 4], 1), list(x)],
        [sample(2, 6)],
    )


def test_reorderings():
    check_op(
        lambda x: [tf.transpose(x), tf.transpose(x, [1, 2, 0]) + 1, tf.reverse(x, [0, -1])],
        lambda x: [x.T, x.transpose(1, 2, 0) + 1, x[::-1, :, ::-1]],
        [sample(2, 3, 10)],
    )


def test_tile_and_pad():
    check_op(
        lambda x, value: [
            tf.tile(x, [2, 3]),
            tf.pad(x, [[1, 0], [2, 3]]),
            tf.pad(x, [[0, 1], [1, 1]], constant_values=value),
        ],
        lambda x, value: [
            np.tile(x, [2, 3]),
            np.pad(x, [[1, 0], [2, 3]]),
            np.pad(x, [[0, 1], [1, 1]], constant_values=value),
        ],
        [sample(2, 3), sample()],
    )


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: tf.concat([x, tf.transpose(x)], 0),
        lambda x: tf.stack([x, x[0]]),
        lambda x: tf.split(x, 2, 1),
        lambda x: tf.split(x, [1, 1], 1),
        lambda x: tf.transpose(x, [0, 0]),
        lambda x: tf.tile(x, [2]),
        lambda x: tf.pad(x, [[-1, 0], [0, 0]]),
    ],
)
def test_shapes_that_do_not_fit(mistake):
    with pytest.raises(tf.errors.InvalidArgumentError):
        mistake(tf.zeros([2, 3]))
    with pytest.raises(ValueError, match="built at"):
        tf.function(mistake)(tf.zeros([2, 3]))
