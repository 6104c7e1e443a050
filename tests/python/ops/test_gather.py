import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [np.int32(2), np.int64([[2, 0], [2, 1]]), np.int32([])])
def test_gather(axis, indices):
    check_op(lambda x, i: tf.gather(x, i, axis=axis), lambda x, i: np.take(x, i, axis), [sample(3, 4, 5), indices])


@pytest.mark.parametrize("rows", [3, 300])
def test_scatters_go_in_order(v1, session, rows):
    table = v1.Variable(np.zeros([rows, 2], np.float32))
    session.run(table.initializer)
    assert session.run(v1.scatter_add(table, [2, 0, 2], [[1, 1], [2, 2], [3, 3]]))[:3, 0].tolist() == [2, 0, 4]
    assert session.run(v1.scatter_update(table, [1, 1], [[5, 5], [6, 6]]))[:3, 0].tolist() == [2, 6, 4]
    assert session.run(v1.scatter_sub(table, 0, [1, 1]))[:3, 0].tolist() == [1, 6, 4]


def test_a_bad_index_leaves_the_variable_as_it_was(v1, session):
    table = v1.Variable(np.zeros(1000, np.float32))
    session.run(table.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"1000 is not in \[0, 1000\)"):
        session.run(v1.scatter_add(table, [0, 1000], [1.0, 1.0]))
    assert not session.run(table).any()
