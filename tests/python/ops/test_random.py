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


@pytest.mark.parametrize(
    ("draw", "wanted"),
    [
        (lambda: tf.random.uniform([1001], seed=2), [0.029743075, 0.5875224, 0.65756905]),
        (lambda: tf.random.normal([1001], 1, 3, seed=2), [-3.1571298, -5.7816763, -1.7168131]),
        (lambda: tf.random.truncated_normal([1001], seed=2), [-0.3360804, 0.92453384, -0.42833388]),
        (lambda: tf.random.shuffle(tf.range(1001), seed=2), [522, 382, 830]),
        (lambda: tf.random.categorical([[0.0, 1.0, -np.inf, 2.0]] * 3, 5, seed=2)[-1], [3, 3, 3]),
        (lambda: tf.random.gamma([9], [0.3, 1.0, 4.5], seed=2)[-1], [0.012834191, 0.9066722, 6.0914087]),
        (lambda: tf.random.poisson([9], [0.5, 9.0, 45.0], seed=2)[-1], [1.0, 5.0, 38.0]),
        (lambda: tf.random.stateless_uniform([1001], [-1, 2]), [0.21031404, 0.6352217, 0.75849426]),
        (
            lambda: tf.random.stateless_normal([1001], [-1, 2], dtype=tf.float64),
            [-0.3252469032349743, -1.3363080144093793, -0.7407885945398305],
        ),
        (lambda: tf.random.stateless_truncated_normal([1001], [1, 2]), [-0.06769125, -0.5632602, -0.04648947]),
        (lambda: tf.random.stateless_uniform([9], [1, 2], 0, 1000, tf.int32), [331, 182, 283]),
        (lambda: tf.random.fold_in(tf.random.split([1, 2])[1], 7), [1752244325, 7]),
        (lambda: tf.random_normal_initializer(seed=4)([5]), [-0.07830938, 0.009891946, 0.033248425]),
        (lambda: tf.random.Generator.from_seed(2**64 - 100).normal([1001]), [0.8445451, 0.47596282, -0.08269015]),
        (lambda: tf.random.Generator.from_seed(5).split(2)[1].uniform([3]), [0.39077175, 0.90847385, 0.17084575]),
        (lambda: tf.nn.dropout(tf.range(1.0, 9.0), 0.3, seed=2)[:5], [0.0, 0.0, 7.1428576]),
    ],
)
def test_the_last_values_have_the_same_bits(tier, draw, wanted):
    tf.random.set_seed(1)
    drawn = draw().numpy()[-len(wanted) :]
    np.testing.assert_array_equal(drawn, np.array(wanted, drawn.dtype))


def _digits():
    def body(i, digits):
        return i + 1, digits * 100 + tf.random.uniform([], 0, 100, tf.int32, seed=2)

    return tf.while_loop(lambda i, _: i < 3, body, (0, 0))[1]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_a_stream_continues_across_iterations_and_calls_until_the_seed_is_set(tier, wrap):
    digits = wrap(_digits)
    tf.random.set_seed(1)
    assert [int(digits()), int(digits())] == [992254, 677954]
    tf.random.set_seed(1)
    assert int(digits()) == 992254


def test_a_loop_in_a_session_draws_the_same_stream(v1, session):
    v1.set_random_seed(1)
    digits = _digits()
    assert [session.run(digits), session.run(digits)] == [992254, 677954]


@pytest.mark.parametrize("draw", [tf.random.stateless_uniform, tf.random.stateless_truncated_normal])
def test_a_draw_starts_with_every_shorter_one(draw):
    whole = draw([300_001], [5, 6]).numpy()
    for size in (0, 1, 4, 7, 515, 70_002):
        np.testing.assert_array_equal(draw([size], [5, 6]), whole[:size])


def test_a_generator_moves_on_in_a_function_as_it_does_eagerly(tier):
    first, second = tf.random.Generator.from_seed(7), tf.random.Generator.from_seed(7)
    draw = tf.function(lambda: first.normal([3]))
    np.testing.assert_array_equal([draw(), draw()], [second.normal([3]), second.normal([3])])
    assert first.state.numpy().tolist() == [7 + 6 * 256, 0, 0]


def test_the_gradient_of_dropout_has_the_same_mask(tier):
    x = tf.ones([40, 5])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.function(lambda x: tf.nn.dropout(x, 0.5, noise_shape=[None, 1]))(x)
    assert {tuple(row) for row in y.numpy()} == {(0,) * 5, (2,) * 5}
    np.testing.assert_array_equal(tape.gradient(y, x), y)


def test_dropout_in_api_1_takes_the_share_that_is_kept(v1, session):
    keep = v1.placeholder(tf.float32)
    dropped = v1.nn.dropout(v1.ones([10_000]), keep, seed=1)
    assert session.run(dropped, {keep: 1}).min() == 1
    assert np.count_nonzero(session.run(dropped, {keep: 0.8})) == pytest.approx(8000, abs=150)


def test_strings_are_shuffled_as_numbers_are():
    tf.random.set_seed(1)
    assert b"".join(tf.random.shuffle(list("abcd"), seed=1).numpy()) == b"cadb"


def test_a_shuffle_takes_its_gradient_back_to_each_row():
    x = tf.range(20.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.random.shuffle(x) ** 2
    np.testing.assert_allclose(tape.gradient(y, x), 2 * x)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: tf.random.uniform([2], dtype=tf.int32), ValueError, "maxval"),
        (lambda: tf.random.uniform([2], 3, 3, tf.int32), tf.errors.InvalidArgumentError, "must be below"),
        (lambda: tf.random.stateless_normal([2], [1, 2, 3]), tf.errors.InvalidArgumentError, r"shape \[2\]"),
        (lambda: tf.random.stateless_normal([2], [1, 2], alg="threefry"), NotImplementedError, "threefry"),
        (lambda: tf.random.categorical(tf.zeros([2, 0]), 1), tf.errors.InvalidArgumentError, "at least one class"),
        (lambda: tf.nn.dropout([1.0], 1), ValueError, "range"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
