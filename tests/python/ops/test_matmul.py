import eddyflow as tf
import numpy as np
import pytest
from modes import assert_same_bits, check_op, eagerly, in_every_way, sample


def flipped(x, flip):
    return np.ascontiguousarray(np.swapaxes(x, -1, -2)) if flip else x


@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
@pytest.mark.parametrize("shapes", [((3, 4), (4, 5)), ((2, 1, 3, 4), (3, 4, 2)), ((2, 3, 4), (4, 2))])
def test_matmul(shapes, flip_a, flip_b):
    check_op(
        lambda a, b: tf.matmul(a, b, flip_a, flip_b),
        lambda a, b: flipped(a, flip_a) @ flipped(b, flip_b),
        [flipped(sample(*shapes[0]), flip_a), flipped(sample(*shapes[1]), flip_b)],
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "sizes",
    [
        (1, 1, 1),
        (1, 70, 131),
        (2, 9, 45),
        (13, 17, 19),
        (40, 300, 1),
        (151, 530, 77),
        (20, 40, 300),
        (3, 0, 4),
        (0, 3, 4),
    ],
)
def test_every_tiling_gives_the_same_bits(sizes, dtype):
    def products(a, b, a_t, b_t):
        return [a @ b, tf.matmul(a_t, b, transpose_a=True), tf.matmul(a, b_t, transpose_b=True)]

    a, b = sample(*sizes[:2], dtype=dtype), sample(*sizes[1:], dtype=dtype)
    arrays = [a, b, flipped(a, True), flipped(b, True)]
    got = in_every_way(products, arrays)
    assert_same_bits(got, eagerly(products, arrays)[:1] * 3)
    np.testing.assert_allclose(got[0], a.astype(float) @ b, atol=2e-4)


def test_integers_and_vectors():
    check_op(tf.matmul, np.matmul, [np.int32([[1, 2], [3, 4]]), np.int32([[5], [6]])])
    check_op(tf.linalg.matvec, np.matmul, [sample(3, 4), sample(4)])
