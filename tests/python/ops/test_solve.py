import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, in_every_way, sample


@pytest.mark.parametrize("adjoint", [False, True])
def test_batches_and_gradients(adjoint):
    check_op(
        lambda a, b: tf.linalg.solve(a, b, adjoint),
        lambda a, b: np.linalg.solve(a.swapaxes(-1, -2) if adjoint else a, b),
        [sample(2, 3, 3) + 5 * np.eye(3)[::-1], sample(2, 3, 2)],
    )


@pytest.mark.parametrize(("order", "sides"), [(0, 2), (1, 1), (2, 0), (7, 5), (32, 32), (32, 33), (37, 1), (150, 70)])
def test_every_size(order, sides):
    a, b = sample(order, order), sample(order, sides)
    np.testing.assert_allclose(a @ in_every_way(tf.linalg.solve, [a, b])[0], b, atol=1e-9)


def test_bad_input():
    with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
        tf.linalg.solve([[1.0, 2.0], [2.0, 4.0]], [[1.0], [1.0]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="square matrices"):
        tf.linalg.solve(tf.ones([2, 3]), tf.ones([2, 1]))
