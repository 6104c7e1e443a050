import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


def convolve(x, w, strides, padding, dilations):
    reach = [(w.shape[i] - 1) * dilations[i] + 1 for i in (0, 1)]
    if padding == "SAME":
        extra = [
            max((-(-x.shape[i + 1] // strides[i]) - 1) * strides[i] + reach[i] - x.shape[i + 1], 0) for i in (0, 1)
        ]
        x = np.pad(x, [(0, 0), *((e // 2, e - e // 2) for e in extra), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, (1, 2))
    return np.einsum(
        "nhwcij,ijco->nhwo", windows[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]], w
    )


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("strides", "dilations"), [((1, 1), (1, 1)), ((2, 3), (1, 1)), ((1, 1), (2, 3))])
def test_conv2d(padding, strides, dilations):
    check_op(
        lambda x, w: tf.nn.conv2d(x, w, strides, padding, dilations=dilations),
        lambda x, w: convolve(x, w, strides, padding, dilations),
        [sample(2, 6, 7, 3), sample(3, 2, 3, 4) / 4],
    )


def test_channels_first_and_explicit_padding():
    x, w = sample(1, 5, 5, 2), sample(2, 2, 2, 3)
    got = tf.nn.conv2d(x.transpose(0, 3, 1, 2), w, [1, 1, 2, 1], [[0, 0], [0, 0], [1, 0], [0, 2]], "NCHW")
    wanted = convolve(np.pad(x, [(0, 0), (1, 0), (0, 2), (0, 0)]), w, (2, 1), "VALID", (1, 1))
    np.testing.assert_allclose(got, wanted.transpose(0, 3, 1, 2))


def test_channels_must_agree():
    with pytest.raises(tf.errors.InvalidArgumentError, match="channels"):
        tf.nn.conv2d(tf.zeros([1, 4, 4, 3]), tf.zeros([2, 2, 2, 1]), 1, "SAME")


@pytest.mark.parametrize(
    ("images", "taps", "strides", "dilations", "padding"),
    [
        ((37, 20, 19, 5), (3, 3, 5, 21), (1, 1), (1, 1), "SAME"),  # The batch is cut into uneven parts.
        ((5, 61, 50, 3), (2, 3, 3, 1), (1, 1), (1, 1), "VALID"),
        ((2, 9, 11, 70), (3, 2, 70, 210), (2, 1), (1, 2), "SAME"),  # Both operands are packed.
        ((2, 11, 12, 1), (1, 4, 1, 3), (3, 2), (2, 2), "VALID"),  # No tap reaches some pixels.
        ((1, 2, 1, 2), (5, 4, 2, 3), (3, 2), (1, 3), "SAME"),
        ((2, 2, 1, 2), (5, 4, 2, 5), (3, 2), (1, 3), "SAME"),  # Few channels, and more of the output's.
        ((3, 45, 31, 3), (5, 4, 3, 16), (2, 2), (1, 1), "SAME"),
        ((2, 11, 12, 6), (1, 4, 6, 3), (3, 2), (2, 2), "VALID"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_way_to_cut_the_work(images, taps, strides, dilations, padding, dtype):
    """Small integers add up exactly, and each gradient is the transpose of a linear map."""
    rng = np.random.default_rng(0)
    x, dx, w, dw = (rng.integers(-3, 4, shape).astype(dtype) for shape in (images, images, taps, taps))
    sources = [tf.constant(x), tf.constant(w)]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        y = tf.nn.conv2d(*sources, strides, padding, dilations=dilations)
    np.testing.assert_array_equal(y, convolve(x, w, strides, padding, dilations))
    upstream = rng.integers(-3, 4, y.shape).astype(dtype)
    for gradient, step, moved in zip(tape.gradient(y, sources, upstream), (dx, dw), ((dx, w), (x, dw)), strict=True):
        wanted = np.sum(convolve(*moved, strides, padding, dilations) * upstream, dtype=float)
        assert np.sum(gradient.numpy() * step, dtype=float) == wanted


@pytest.mark.parametrize(
    ("images", "taps"), [((0, 3, 3, 2), (2, 2, 2, 3)), ((1, 3, 3, 2), (2, 2, 2, 0)), ((1, 3, 3, 0), (2, 2, 0, 3))]
)
def test_an_empty_sum_is_zero(images, taps):
    sources = [tf.ones(images), tf.ones(taps)]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        y = tf.nn.conv2d(*sources, 1, "SAME")
    assert not any(np.any(each) for each in [y, *tape.gradient(y, sources)])
