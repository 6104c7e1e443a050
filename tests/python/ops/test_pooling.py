import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


def pool(reduce, x, size, strides, padding):
    if padding == "SAME":
        extra = [max((-(-x.shape[i + 1] // strides[i]) - 1) * strides[i] + size[i] - x.shape[i + 1], 0) for i in (0, 1)]
        x = np.pad(x, [(0, 0), *((e // 2, e - e // 2) for e in extra), (0, 0)], constant_values=np.nan)
    return reduce(np.lib.stride_tricks.sliding_window_view(x, size, (1, 2))[:, :: strides[0], :: strides[1]], (4, 5))


def gradient(function, x):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x).numpy()


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("size", "strides"), [((2, 2), (2, 2)), ((3, 4), (2, 1)), ((1, 2), (3, 4))])
def test_pooling(padding, size, strides):
    check_op(
        lambda x: [tf.nn.max_pool2d(x, size, strides, padding), tf.nn.avg_pool2d(x, size, strides, padding)],
        lambda x: [pool(np.nanmax, x, size, strides, padding), pool(np.nanmean, x, size, strides, padding)],
        [sample(2, 7, 6, 43)],
    )


def test_large_images_are_shared_among_threads():
    x = sample(5, 32, 32, 85, dtype=np.float32)
    for size in (2, 3):
        wanted = pool(np.nanmax, x, (size, size), (2, 2), "SAME")
        np.testing.assert_array_equal(tf.nn.max_pool(x, size, 2, "SAME"), wanted)
        shares = gradient(lambda x, size=size: tf.nn.max_pool(x, size, 2, "SAME"), x)
        assert shares.sum() == wanted.size
        np.testing.assert_allclose((shares * x).sum(dtype=float), wanted.sum(dtype=float), rtol=1e-6)


def test_the_first_of_equals_wins_and_a_nan_never_does():
    x = np.float32([[1, np.nan, 3, 3], [2, 2, 2, 2], [np.nan, 1, 2, 3], [-np.inf] * 4]).reshape(4, 2, 2, 1)
    assert tf.nn.max_pool2d(x, 2, 2, "VALID").numpy().ravel().tolist() == [3, 2, 3, np.finfo(np.float32).min]
    shares = gradient(lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"), x)
    np.testing.assert_array_equal(shares.reshape(4, 4), np.eye(4)[[2, 0, 3, 0]])


def test_other_layouts_and_signatures():
    x = sample(2, 5, 6, 3)
    wanted = pool(np.nanmean, x, (2, 3), (1, 2), "SAME")
    got = tf.compat.v1.nn.avg_pool(x.transpose(0, 3, 1, 2), [1, 1, 2, 3], [1, 1, 1, 2], "SAME", "NCHW")
    np.testing.assert_allclose(got, wanted.transpose(0, 3, 1, 2))
    rows = pool(np.nanmax, x[:, :1], (1, 3), (1, 2), "SAME")[:, 0]
    np.testing.assert_array_equal(tf.nn.max_pool(x[:, 0], 3, [1, 2, 1], "SAME"), rows)
    np.testing.assert_array_equal(tf.nn.max_pool1d(x[:, 0].swapaxes(1, 2), 3, 2, "SAME", "NCW"), rows.swapaxes(1, 2))
    padded = tf.nn.max_pool2d(-tf.ones([1, 2, 2, 1], tf.int32), 2, 1, [[0, 0], [1, 1], [1, 0], [0, 0]])
    np.testing.assert_array_equal(padded, np.full([1, 3, 2, 1], -1))


def test_windows_that_do_not_fit():
    x = sample(1, 2, 2, 4)
    assert tf.nn.max_pool2d(x, 3, 1, "VALID").shape == [1, 0, 0, 4]
    assert not gradient(lambda x: tf.nn.avg_pool2d(x, 3, 1, "VALID"), x).any()
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit"):
        tf.nn.max_pool2d(x, 4, 1, "VALID")
    with pytest.raises(tf.errors.UnimplementedError, match="channels"):
        tf.nn.max_pool2d(x, [1, 1, 1, 2], 1, "VALID")
