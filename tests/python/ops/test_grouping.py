import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, in_every_way, sample

IDS = np.int32([[6, 0, 3], [3, 4, 2]])


@pytest.mark.parametrize(
    ("x", "distinct", "places"),
    [
        (np.int64([7, 3, 7, 7, 1]), [7, 3, 1], [0, 1, 0, 0, 2]),
        (np.float32([0.0, np.nan, -0.0, np.nan]), [0, np.nan, np.nan], [0, 1, 0, 2]),
        (np.int32([]), [], []),
    ],
)
def test_unique(x, distinct, places):
    y, idx = in_every_way(tf.unique, [x])
    np.testing.assert_array_equal(y, distinct)
    assert (idx.dtype, idx.tolist()) == (np.int32, places)


@pytest.mark.parametrize(
    ("strategy", "cut"), [("mod", lambda t, n: t[n::3]), ("div", lambda t, n: np.array_split(t, 3)[n])]
)
def test_a_lookup_in_parts_is_one_in_the_whole(strategy, cut):
    table = sample(7, 2)
    check_op(
        lambda ids, *parts: tf.compat.v1.nn.embedding_lookup(parts, ids, strategy),
        lambda ids, *_: table[ids],
        [IDS, *(cut(table, number) for number in range(3))],
    )


def test_each_part_gets_a_gradient_for_its_own_rows_only():
    parts = [tf.Variable(tf.ones([3, 2])) for _ in range(3)]
    with tf.GradientTape() as tape:
        rows = tf.nn.embedding_lookup(parts, [8, 1, 7])
    assert [gradient.indices.numpy().tolist() for gradient in tape.gradient(rows, parts)] == [[1], [], [2, 1]]


@pytest.mark.parametrize("strategy", ["mod", "div"])
@pytest.mark.parametrize("bad", [-1, 4])
def test_an_id_outside_the_parts(strategy, bad):
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        tf.compat.v1.nn.embedding_lookup([tf.ones([2, 1])] * 2, [bad], strategy)


def test_max_norm_shortens_long_rows_only():
    def reference(table, ids):
        return table[ids] / np.maximum(1, np.linalg.norm(table[ids], axis=-1, keepdims=True) / 1.5)

    check_op(lambda table, ids: tf.nn.embedding_lookup(table, ids, max_norm=1.5), reference, [sample(7, 2), IDS])
