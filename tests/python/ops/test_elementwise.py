import math

import eddyflow as tf
import numpy as np
import pytest
from modes import assert_same_bits, check_op, eagerly, in_every_way, sample

UNARY = {
    "negative": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "square": np.square,
    "exp": np.exp,
    "expm1": np.expm1,
    "sin": np.sin,
    "cos": np.cos,
    "erf": np.vectorize(math.erf),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "reciprocal": np.reciprocal,
}
OF_POSITIVES = {"sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5, "log": np.log, "log1p": np.log1p}
STEPS = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.round,
    "is_nan": np.isnan,
    "is_inf": np.isinf,
    "is_finite": np.isfinite,
}
BINARY = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "multiply_no_nan": np.multiply,
    "divide": np.divide,
    "divide_no_nan": np.divide,
    "floormod": np.mod,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "squared_difference": lambda x, y: (x - y) ** 2,
}
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]


def awkward(dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny / 2,
        info.tiny,
        1e-20,
        0.5,
        1,
        1.5,
        2.5,
        88,
        89,
        709,
        710,
        3e9,
        1e19,
        info.max,
        np.inf,
    ]
    return np.array([*sizes, *(-np.array(sizes)), np.nan], dtype)


@pytest.mark.parametrize("name", [*UNARY, *OF_POSITIVES])
def test_unary(name):
    x = sample(3, 7, low=0.1) if name in OF_POSITIVES else sample(3, 7)
    check_op(getattr(tf.math, name), (UNARY | OF_POSITIVES)[name], [x])


@pytest.mark.parametrize("name", STEPS)
def test_steps(name):
    check_op(getattr(tf.math, name), STEPS[name], [np.float32([-2.5, -0.5, 0.5, 1.5, 1.7, np.inf, np.nan])])


def test_activations():
    check_op(
        lambda x: [tf.nn.relu(x), tf.nn.relu6(x), tf.nn.elu(x)],
        lambda x: [x.clip(0), x.clip(0, 6), np.where(x < 0, np.expm1(x), x)],
        [sample(20) * 5],
    )


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("shapes", [((2, 1, 9), (3, 1)), ((4,), ())])
def test_binary_broadcasts(name, shapes):
    check_op(getattr(tf.math, name), BINARY[name], [sample(*shapes[0]), sample(*shapes[1], low=0.5)])


def test_pow():
    check_op(
        lambda x, y: [x**y, x**2, x**1, 2**x], lambda x, y: [x**y, x**2, x, 2**x], [sample(5, low=0.1), sample(2, 1)]
    )


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint8])
def test_integers_wrap_and_round_down(dtype):
    info = np.iinfo(dtype)
    x = np.array([info.min, info.max, 0, 7, -7, 100]).astype(dtype)[:, None]
    y = np.array([1, 2, 3, -1, -2, info.max]).astype(dtype)

    def arithmetic(x, y):
        return [x + y, x - y, x * y, x // y, x % y, x**3, -x, abs(x), x < y]

    with np.errstate(all="ignore"):
        assert_same_bits(in_every_way(arithmetic, [x, y]), arithmetic(x, y))


def test_comparisons_and_logic():
    def with_library(library):
        def compare(x, y):
            p, q = x > 0, y > 0
            return [*(getattr(library, name)(x, y) for name in COMPARISONS), p & q, p | q, p ^ q, ~p]

        return compare

    check_op(with_library(tf), with_library(np), [np.float32([[-1], [2], [np.nan]]), np.float32([-1, 0, 2, np.nan])])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"])
def test_own_formulas_are_within_a_few_last_places(name, dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-80, 80, 50000), rng.uniform(-1, 1, 50000), np.exp(rng.uniform(-80, 4, 50000))])
    if name in ("sin", "cos"):
        x = np.concatenate([x, np.arange(1, 70000) * np.pi / 2, np.exp(rng.uniform(0, 40, 50000))])
    x = (np.abs(x) if name.startswith("log") else x).astype(dtype)
    exact = getattr(np, name)(x.astype(np.longdouble))
    error = np.abs(getattr(tf.math, name)(x).numpy() - exact) / np.spacing(np.abs(exact).astype(dtype))
    assert error.max() < 3.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_own_formulas_at_the_edges(dtype):
    x = np.array([0, -0.0, np.inf, -np.inf, np.nan, -1, 1000, -1000], dtype)
    for name in ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"]:
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(getattr(tf.math, name)(x), getattr(np, name)(x), rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_tier_agrees_on_awkward_numbers(dtype):
    def everything(x, y):
        unary = [getattr(tf.math, name)(x) for name in [*UNARY, *OF_POSITIVES, *STEPS]]
        binary = [getattr(tf.math, name)(x, y) for name in [*BINARY, *COMPARISONS, "pow", "floordiv"]]
        casts = [tf.cast(x, kind) for kind in (tf.float32, tf.float64, tf.int32, tf.int64, tf.uint8, tf.bool)]
        with_constants = [
            x * 1,
            x + 0,
            x - 0,
            x / 1,
            tf.nn.relu(x),
            tf.maximum(x, 1),
            tf.minimum(0, x),
            tf.where(x < y, x, y),
        ]
        reductions = [
            reduce(x[:, None], axis) for reduce in (tf.reduce_sum, tf.reduce_prod, tf.reduce_max) for axis in (1, -1)
        ]
        return unary + binary + casts + with_constants + reductions

    arrays = [awkward(dtype), awkward(dtype)[:, None]]
    assert_same_bits(in_every_way(everything, arrays), eagerly(everything, arrays))


def test_denormals_are_flushed_only_inside():
    tiny = np.float32(1e-30)
    assert (tf.constant(tiny) * 1e-10).numpy() == 0
    assert tiny * np.float32(1e-10) > 0


def test_casts_out_of_range():
    assert tf.cast([np.nan, 1e20, -1e20, -1.5], tf.int32).numpy().tolist() == [-(2**31)] * 3 + [-1]
    assert tf.cast([300.0, -1.0], tf.uint8).numpy().tolist() == [44, 255]


def test_select():
    condition = sample(3, 1) > 0
    check_op(tf.where, np.where, [condition, sample(3, 4), sample(4)])
    check_op(
        tf.compat.v1.where,
        lambda c, x, y: np.where(c[:, None], x, y),
        [condition[:, 0], sample(3, 4), sample(3, 4, seed=1)],
    )


def test_add_n_and_clip():
    check_op(
        lambda x, y: tf.clip_by_value(tf.add_n([x, y, x]), -1, 1),
        lambda x, y: (2 * x + y).clip(-1, 1),
        [sample(9), sample(9, seed=1)],
    )


def test_the_unselected_side_puts_no_nan_into_a_gradient():
    x = tf.constant([-1.0, 0.0, 4.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.where(x > 0, tf.sqrt(x), 3 * x)
    assert tape.gradient(y, x).numpy().tolist() == [3, 3, 0.25]
