import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [np.int32(2), np.int64([[2, 0], [2, 1]]), np.int32([])])
def test_gather(axis, indices):
    check_op(lambda x, i: tf.gather(x, i, axis=axis), lambda x, i: np.take(x, i, axis), [sample(3, 4, 5), indices])
