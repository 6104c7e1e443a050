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
