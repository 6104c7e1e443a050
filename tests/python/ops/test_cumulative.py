import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


def cumsum(x, axis, exclusive, reverse):
    if reverse:
        return np.flip(cumsum(np.flip(x, axis), axis, exclusive, False), axis)
    return np.cumsum(x, axis) - (x if exclusive else 0)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumsum(exclusive, reverse):
    check_op(
        lambda x: [tf.cumsum(x, axis, exclusive, reverse) for axis in (0, 1, -1)],
        lambda x: [cumsum(x, axis, exclusive, reverse) for axis in (0, 1, -1)],
        [sample(2, 4, 5)],
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_large_sums_are_added_in_order(axis):
    x = sample(150, 1300, dtype=np.float32)
    np.testing.assert_array_equal(tf.cumsum(x, axis), np.cumsum(x, axis))


def test_integers_wrap_and_nothing_is_subtracted():
    assert tf.cumsum([2**31 - 1, 1]).numpy().tolist() == [2**31 - 1, -(2**31)]
    assert tf.cumsum([1, np.inf], exclusive=True).numpy().tolist() == [0, 1]
    assert tf.cumsum(tf.zeros([0, 3])).shape == [0, 3]
