import eddyflow as tf
import numpy as np
import pytest


def test_a_sparse_tensor_grows_in_a_loop(v1, session):
    start = v1.sparse_placeholder(tf.float32, [None])

    def body(i, x):
        indices = v1.concat([x.indices, [[v1.cast(i, tf.int64)]]], 0)
        return i + 1, v1.SparseTensor(indices, v1.concat([x.values * 2, [1.0]], 0), x.dense_shape)

    final = v1.while_loop(lambda i, _: i < 2, body, (0, start))[1]
    feed = {start: ([[3]], [5.0], [4])}
    assert session.run(final, feed).indices.tolist() == [[3], [0], [1]]
    assert session.run(v1.sparse.to_dense(final, -1), feed).tolist() == [2, 1, -1, 20]
    assert session.run(v1.gradients(final.values, start.values)[0], feed).tolist() == [4]


def test_slices_pass_through_a_loop_and_name_a_part_that_changes(v1, session):
    slices = v1.IndexedSlices(v1.ones([2, 1]), v1.constant([2, 2]), v1.constant([3, 1]))

    def run(change):
        def body(i, x):
            return i + 1, v1.IndexedSlices(change(x.values), x.indices, x.dense_shape)

        return v1.while_loop(lambda i, _: i < 3, body, (0, slices))[1]

    assert session.run(v1.convert_to_tensor(run(lambda values: values * 2))).tolist() == [[0], [0], [16]]
    with pytest.raises(
        ValueError, match=r"`loop_vars\[1\].values` enters with shape \[2, 1\] and leaves with \[1, 2\]"
    ):
        run(v1.transpose)


@pytest.mark.parametrize(("other", "wanted"), [(np.int32, tf.int32), (np.int64, tf.int64)])
def test_branches_agree_on_the_wider_indices(v1, session, other, wanted):
    def slices(index):
        return lambda: v1.IndexedSlices(v1.constant([1.0]), v1.constant(np.array([index])))

    chosen = v1.cond(v1.constant(False), slices(np.int32(4)), slices(other(5)))
    assert (chosen.indices.dtype, session.run(chosen).indices.tolist()) == (wanted, [5])
