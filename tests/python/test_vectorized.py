import eddyflow as tf
import numpy as np
import pytest
from modes import check_gradient, gradient_of, in_every_way, sample


def test_structures_and_a_single_row_for_all():
    def program(a, b):
        return tf.vectorized_map(lambda row: {"dot": tf.reduce_sum(row[0] * row[1]), "n": tf.size(row[0])}, (a, b))

    a, b = sample(4, 3), sample(1, 3)
    dot, size = in_every_way(program, [a, b])
    np.testing.assert_allclose(dot, a @ b[0])
    assert size.tolist() == [3] * 4


def test_gradients_for_each_example_have_gradients():
    def per_example(xs, w):
        return tf.vectorized_map(lambda x: gradient_of(lambda w: tf.tanh(x[None] @ w))(w), xs)

    check_gradient(per_example, [sample(4, 3), sample(3, 2)])


def test_a_session_with_variables_and_any_batch(v1, session):
    weight = v1.Variable(2.0)
    x = v1.placeholder(tf.float32, [None, 2])
    y = v1.vectorized_map(lambda row: row * weight, x)
    session.run(weight.initializer)
    assert session.run(y, {x: [[1, 2]]}).tolist() == [[2, 4]]
    assert session.run(y, {x: np.zeros([0, 2])}).shape == (0, 2)


def test_rows_that_do_not_match_are_refused():
    with pytest.raises(ValueError, match=r"2.*3"):
        tf.vectorized_map(sum, (tf.ones([2]), tf.ones([3])))
