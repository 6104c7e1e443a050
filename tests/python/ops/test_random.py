"""The expected numbers are what TensorFlow draws from the same seeds."""

import eddyflow as tf
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _forget_the_seed():
    yield
    tf.random.set_seed(None)


def test_a_stream_continues_in_a_session_and_restarts_in_the_next(v1):
    v1.set_random_seed(1)
    draw = v1.random_uniform([5], seed=2)
    session = v1.Session()
    first = session.run(draw)
    np.testing.assert_array_equal(first, np.float32([0.40639675, 0.8575996, 0.05539584, 0.08587229, 0.4121536]))
    assert session.run(draw)[0] == np.float32(0.15982985)
    np.testing.assert_array_equal(v1.Session().run(draw), first)


@pytest.mark.parametrize(
    ("draw", "wanted"),
    [
        (lambda: tf.random.normal([4], seed=2), [-1.0467793, 0.8397046, 1.2358364, 2.0637853]),
        (lambda: tf.random.normal([5], dtype=tf.float64, seed=2), [-0.07539950171215416, -0.27352397455564637]),
        (lambda: tf.random.uniform([5], -1, 3, tf.float64, seed=2), [0.030826777873914857, 2.810872473137283]),
        (lambda: tf.random.uniform([7], -5, 900, tf.int32, seed=2), [381, 288]),
        (lambda: tf.random.uniform([3], 0, 2**40, tf.int64, seed=2), [950245201718, 355269394803]),
        (lambda: tf.random.truncated_normal([99], seed=2), [1.8693365, -0.054639835]),
        (lambda: tf.random.truncated_normal([99], dtype=tf.float64, seed=2), [-1.3305707414212065, -0.571766289928163]),
        (lambda: tf.random.uniform([2]), [0.16513085, 0.9014813]),
        (lambda: tf.function(lambda: tf.random.uniform([2]) - tf.random.uniform([2]))(), [0.7571523, 0.059876204]),
    ],
)
def test_distributions(draw, wanted):
    tf.random.set_seed(1)
    np.testing.assert_allclose(draw()[-len(wanted) :], wanted, rtol=3e-7)


def test_each_op_and_each_iteration_draws_anew(tier):
    tf.random.set_seed(3)

    @tf.function
    def draws():
        start = tf.TensorArray(tf.float32, 3).write(0, tf.random.uniform([]))
        return tf.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, a.write(i, tf.random.uniform([]))), (1, start))[
            1
        ].stack()

    assert len({*draws().numpy(), *draws().numpy()}) == 6


def test_unseeded_draws_differ():
    assert not np.array_equal(tf.random.normal([8]), tf.random.normal([8]))
