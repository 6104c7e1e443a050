import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample

DTYPES = [np.float32, np.float64, np.int32, np.int64, np.uint8]


def descending_order(x):
    """Stable along the last axis, with NaNs first."""
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


@pytest.mark.parametrize("axis", [0, -1])
def test_sort(axis):
    check_op(
        lambda x: [tf.sort(x, axis), tf.sort(x, axis, "DESCENDING"), tf.argsort(x, axis)],
        lambda x: [np.sort(x, axis), -np.sort(-x, axis), np.argsort(x, axis)],
        [sample(3, 2, 21)],
    )


@pytest.mark.parametrize("shape", [(9,), (2, 3, 70)])
def test_top_k(shape):
    check_op(
        lambda x, k: list(tf.math.top_k(x, k)),
        lambda x, k: [-np.sort(-x)[..., :k], descending_order(x)[..., :k]],
        [sample(*shape), np.int32(3)],
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(40, 11), (9, 45), (5, 150), (7, 3001), (0, 4), (4, 0)])
def test_ties_and_extremes(dtype, shape):
    rng = np.random.default_rng(0)
    floating = np.issubdtype(dtype, np.floating)
    extremes = [np.nan, -np.nan, np.inf, -np.inf, -0.0] if floating else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    x = rng.integers(-40, 40, shape).astype(dtype)
    x = np.where(rng.random(shape) < 0.05, rng.choice(np.array(extremes, dtype), shape), x)
    x[:1].sort()  # In this row every element beats all before it.
    np.testing.assert_array_equal(tf.sort(x), np.sort(x))
    np.testing.assert_array_equal(tf.sort(x, direction="DESCENDING"), np.sort(x)[:, ::-1])
    np.testing.assert_array_equal(tf.argsort(x), np.argsort(x, kind="stable"))
    np.testing.assert_array_equal(tf.argsort(x, direction="DESCENDING"), descending_order(x))
    for k in {0, min(1, shape[1]), shape[1] // 9, shape[1] // 3, shape[1]}:
        values, indices = tf.math.top_k(x, k, index_type=tf.int64)
        np.testing.assert_array_equal(indices, descending_order(x)[:, :k])
        np.testing.assert_array_equal(values, np.sort(x)[:, ::-1][:, :k])


def test_bad_arguments():
    for k, message in [(3, "Had 2, needed 3"), (-1, "k >= 0")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            tf.math.top_k([1, 2], k)
    with pytest.raises(ValueError, match="direction"):
        tf.sort([1, 2], direction="UP")
    with pytest.raises(tf.errors.InvalidArgumentError, match="axis"):
        tf.sort(1.0)
