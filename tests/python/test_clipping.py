import eddyflow as tf
import numpy as np
from modes import check_op, sample


def test_clip_by_norm():
    def reference(x):
        return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True) / 2, 1)

    check_op(lambda x: tf.clip_by_norm(x, 2.0, [1]), reference, [sample(5, 3)])


def test_rows_stay_rows():
    rows = tf.IndexedSlices(tf.constant([[3.0], [0.0]]), tf.constant([2, 0]), tf.constant([9, 1]))
    (clipped, absent, dense), norm = tf.clip_by_global_norm([rows, None, tf.constant(4.0)], 2.5)
    assert (absent, dense, norm) == (None, 2, 5)
    changed = clipped, tf.clip_by_value(rows, 0, 1.5), tf.clip_by_norm(rows, 1.5), tf.scalar_mul(0.5, rows)
    for each in changed:
        assert (each.values.numpy().tolist(), each.indices.numpy().tolist()) == ([[1.5], [0]], [2, 0])
    assert tf.cast(rows, tf.float64).values.dtype == tf.float64


def test_an_infinite_norm_makes_everything_nan():
    assert np.isnan(tf.clip_by_global_norm([tf.constant(np.inf), tf.constant(1.0)], 1.0)[0]).all()
