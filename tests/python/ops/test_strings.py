import eddyflow as tf
import numpy as np
import pytest
from modes import eagerly, traced, with_unknown_ranks

WORDS = np.array([[b"a", b"bc", b""], [b"d\0", b"\xff", b"f" * 40]], object)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lambda x: x[1, ::-2], lambda x: x[1, ::-2]),
        (lambda x: tf.slice(x, [0, 1], [-1, 1]), lambda x: x[:, 1:2]),
        (lambda x: tf.gather(x, [2, 2, 0], axis=1), lambda x: x[:, [2, 2, 0]]),
        (lambda x: tf.gather_nd(x, [[1, 0]]), lambda x: x[[1], [0]]),
        (lambda x: tf.tensor_scatter_nd_update(x, [[0]], x[1:]), lambda x: x[[1, 1]]),
        (lambda x: tf.concat([x, x[:0], x[::-1]], 0), lambda x: x[[0, 1, 1, 0]]),
        (lambda x: tf.stack(tf.unstack(x, 2), 1), np.transpose),
        (lambda x: tf.split(x, [1, 2], 1), lambda x: np.split(x, [1], 1)),
        (lambda x: tf.squeeze(tf.reshape(tf.transpose(x), [1, -1]), 0), lambda x: x.T.ravel()),
        (lambda x: tf.tile(tf.reverse(x, [0]), [1, 2]), lambda x: np.tile(x[::-1], [1, 2])),
        (lambda x: tf.broadcast_to(x[0], [2, 3]), lambda x: x[[0, 0]]),
        (lambda x: tf.pad(x[0], [[1, 0]]), lambda x: np.array([b"", *x[0]], object)),
        (lambda x: tf.fill(tf.shape(x), x[0, 1]), lambda x: np.full(x.shape, b"bc", object)),
        (tf.zeros_like, lambda x: np.full(x.shape, b"", object)),
        (lambda x: tf.where(tf.equal(x, "bc"), "?", x), lambda x: np.where(x == b"bc", b"?", x)),
        (lambda x: tf.not_equal(x, x[0]), lambda x: x != x[0]),
        (lambda x: x + x[0] + "!", lambda x: x + x[0] + b"!"),
        (lambda x: tf.map_fn(lambda row: row[::-1], x), lambda x: x[:, ::-1]),
        (lambda x: tf.scan(tf.add, x), lambda x: np.cumsum(x, 0)),
    ],
)
def test_strings_in_ops(tier, function, reference):
    wanted = [part.tolist() for part in tf.nest.flatten(reference(WORDS))]
    for run in (eagerly, traced, with_unknown_ranks):
        assert [part.tolist() for part in run(function, [WORDS])] == wanted


def test_static_shapes_are_those_of_numbers(v1):
    x = v1.placeholder(tf.string, [None, 3])
    assert v1.concat([x, x], 1)[:, None].shape.as_list() == [None, 1, 6]
    assert tf.get_static_value(v1.shape(x)[1]) == 3
    with pytest.raises(ValueError, match="shape"):
        v1.concat([x, [["a"]]], 0)


def test_zeros_are_empty_strings():
    assert tf.zeros([2], tf.string).numpy().tolist() == [b"", b""]


def test_format():
    assert tf.strings.format("{} and {}", (tf.range(9), "s"), summarize=1).numpy() == b'[0 ... 8] and "s"'
    with pytest.raises(ValueError, match="2 placeholders"):
        tf.strings.format("{}{}", tf.range(2))
