import itertools

import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


@pytest.mark.parametrize(
    "index",
    [
        np.s_[1],
        np.s_[-1, 2, 0],
        np.s_[:, 1:-1],
        np.s_[..., ::-2],
        np.s_[None, 1:, ..., None, -3],
        np.s_[5:2],
        np.s_[()],
    ],
)
def test_indices(index):
    check_op(lambda x: x[index], lambda x: x[index], [sample(3, 4, 19)])


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_bounds_are_clamped_as_in_python(tier, step):
    x = np.arange(5)
    take = tf.function(lambda x, begin, end: [x[begin:end:step], x[begin::step], x[:end:step]])
    for begin, end in itertools.product([-9, -5, -1, 0, 2, 5, 9], repeat=2):
        got = [part.numpy().tolist() for part in take(x, np.int32(begin), np.int32(end))]
        assert got == [x[begin:end:step].tolist(), x[begin::step].tolist(), x[:end:step].tolist()]


def test_tensors_as_indices():
    check_op(
        lambda x, i, j: [x[i, j:], x[::j]],
        lambda x, i, j: [x[i, j:], x[::j]],
        [sample(4, 5), np.int32(-2), np.int64(2)],
    )


def test_slice():
    check_op(lambda x: tf.slice(x, [1, 2], [-1, 2]), lambda x: x[1:, 2:4], [sample(3, 5)])


@pytest.mark.parametrize("index", [[0.5], "a", np.array([0, 1]), True])
def test_what_is_no_index(index):
    with pytest.raises(TypeError, match="valid indices"):
        tf.zeros([3])[index]
