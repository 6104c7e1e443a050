import eddyflow as tf
import numpy as np
import pytest
from modes import check_gradient, check_op, in_every_way, sample


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "max", "min"])
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (0, True), (-1, False), ((0, 2), False)])
def test_reductions(name, axis, keepdims):
    check_op(
        lambda x: getattr(tf, f"reduce_{name}")(x, axis, keepdims),
        lambda x: getattr(np, name)(x, axis, keepdims=keepdims),
        [sample(3, 2, 19, high=1.2, low=-1.2)],
    )


@pytest.mark.parametrize("shape", [(0,), (1,), (1025,), (3, 0), (2500, 3), (3, 2500), (2, 1100, 37), (300, 1100)])
def test_every_tier_sums_in_one_order(shape):
    x = sample(*shape, dtype=np.float32)
    axes = [None, *range(len(shape))]
    got = in_every_way(lambda x: [tf.reduce_sum(x * x, axis) for axis in axes], [x])
    for total, axis in zip(got, axes, strict=True):
        np.testing.assert_allclose(total, np.sum(x.astype(float) ** 2, axis), rtol=1e-5)


@pytest.mark.parametrize("shape", [(40_000_000,), (20_000_000, 2)])
def test_long_sums_stay_accurate(shape):
    np.testing.assert_allclose(tf.reduce_sum(tf.fill(shape, 0.1), 0), shape[0] / 10, rtol=2e-5)


def test_booleans_and_integers():
    check_op(lambda x: [tf.reduce_all(x, 0), tf.reduce_any(x, 1)], lambda x: [x.all(0), x.any(1)], [sample(5, 3) > -1])
    assert tf.reduce_mean([1, 2, -8]).numpy() == -1
    assert tf.reduce_mean(np.uint8([200, 250])).numpy() == 225


def test_empty_reductions():
    assert tf.reduce_max(tf.zeros([0])).numpy() == -np.inf
    assert np.isnan(tf.reduce_mean(tf.zeros([0])).numpy())
    with pytest.raises(tf.errors.InvalidArgumentError, match="empty"):
        tf.argmax(tf.zeros([0]))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_arg_reductions_take_the_first_of_equals(axis):
    check_op(
        lambda x: [tf.argmax(x, axis), tf.argmin(x, axis, tf.int32)],
        lambda x: [x.argmax(axis), x.argmin(axis)],
        [sample(4, 5, 21, dtype=np.float32).round()],
    )


def test_arg_reductions_skip_nan():
    assert [int(tf.argmax([np.nan, 1, 3, np.nan])), int(tf.argmin([np.nan, np.nan]))] == [2, 0]


@pytest.mark.parametrize("x", [[2.0, 0.0, 3.0], [0.0, 0.0, 3.0]])
def test_product_gradient_at_zeros(x):
    check_op(tf.reduce_prod, np.prod, [np.array(x)])


def test_ties_share_the_gradient():
    x = tf.Variable([1.0, 5.0, 5.0])
    with tf.GradientTape() as tape:
        y = tf.reduce_max(x)
    assert tape.gradient(y, x).numpy().tolist() == [0, 0.5, 0.5]


@pytest.mark.parametrize("shapes", [((1, 3), (4, 3)), ((4, 3), (4, 3)), ((1, 1), (1, 3))])
def test_an_unknown_size_may_turn_out_to_be_one(shapes):
    check_gradient(tf.multiply, [sample(*shapes[0]), sample(*shapes[1], seed=1)])


def test_an_axis_that_is_known_only_at_run_time():
    check_op(tf.reduce_sum, lambda x, axis: x.sum(int(axis)), [sample(2, 3), np.int32(1)])


def test_composites():
    check_op(
        lambda x: [tf.reduce_logsumexp(x, 1), tf.norm(x), tf.norm(x, 1, 0)],
        lambda x: [np.log(np.exp(x).sum(1)), np.linalg.norm(x), np.abs(x).sum(0)],
        [sample(3, 4)],
    )
