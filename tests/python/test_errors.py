"""Bad input raises TensorFlow's exception with the user's line, in both tiers, and the process carries on."""

import eddyflow as tf
import numpy as np
import pytest
from modes import next_line

Invalid = tf.errors.InvalidArgumentError

# Each goes wrong when `i` reaches 3.
IN_A_LOOP = {
    "integer division by zero": lambda i, x: x * tf.cast(6 // (3 - i), tf.float32),
    "division by zero": lambda i, x: x + tf.cast(7 % (tf.range(3) + 3 - i), tf.float32),
    r"index 3 is out of bounds for axis 0 of shape \[3\]": lambda i, x: x + x[i],
    r"indices\[2\] = 3 is not in \[0, 3\)": lambda i, x: tf.gather(x, [0, 1, i]),
    r"incompatible shapes \[3\] and \[2\]": lambda i, x: x + x[: 3 - i // 3],
    "cannot reshape a tensor of 3 elements": lambda i, x: x + tf.reshape(x, [1 + i // 3, -1])[0, 0],
    "cannot multiply": lambda i, x: x + tf.matmul(x[None], x[i // 3 :, None])[0],
}


@pytest.mark.parametrize("message", IN_A_LOOP)
def test_a_failure_in_the_middle_of_a_loop(v1, session, message):
    step, count = IN_A_LOOP[message], v1.placeholder(tf.int32, [])
    _, result = v1.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, step(i, x)), [0, v1.ones([3])])
    with pytest.raises(Invalid, match=message) as caught:
        session.run(result, {count: 5})
    assert f"{__file__}:{step.__code__.co_firstlineno}: " in str(caught.value)
    assert np.isfinite(session.run(result, {count: 3})).all()


def test_an_uninitialized_variable(v1, session):
    weight = v1.Variable(2.0, name="weight")
    line = next_line()
    result = v1.while_loop(lambda x: x < 9, lambda x: x * weight, [1.0])
    with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized value weight") as caught:
        session.run(result)
    assert line in str(caught.value)
    for fetch in (weight, weight.assign_add(1)):
        with pytest.raises(tf.errors.FailedPreconditionError, match=__file__):
            session.run(fetch)
    assert not session.run(v1.is_variable_initialized(weight))
    session.run(weight.initializer)
    assert session.run(result) == 16


@pytest.mark.parametrize(
    ("feed", "error", "message"),
    [
        (None, Invalid, "must feed a value for placeholder tensor 'x'"),
        ([1, 2], ValueError, r"shape \(2,\) for Tensor 'x:0', which has shape \(None, 2\)"),
        ([["a", "b"]], ValueError, "x:0"),
        ([[1, 2], [3]], ValueError, "x:0"),
        ({}, TypeError, "x:0"),
    ],
)
def test_a_wrong_feed(v1, session, feed, error, message):
    line = next_line()
    x = v1.placeholder(tf.float32, [None, 2], name="x")
    with pytest.raises(error, match=message) as caught:
        session.run(x + 1, {} if feed is None else {x: feed})
    assert line in str(caught.value)


@pytest.mark.parametrize(("fetch", "error"), [(None, TypeError), (3, TypeError), ("nothing:0", ValueError)])
def test_a_wrong_fetch(session, fetch, error):
    with pytest.raises(error, match="Fetch argument"):
        session.run([fetch])


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda: tf.ones([2, 3]) + tf.ones([4]), ValueError),
        (lambda: tf.ones([2, 3]) @ tf.ones([2, 3]), ValueError),
        (lambda: tf.ones([2])[2], ValueError),
        (lambda: tf.constant(1) + tf.constant(1.0), TypeError),
        (lambda: tf.sqrt(tf.constant(4)), TypeError),
    ],
)
def test_a_mistake_in_building(v1, build, error):
    with pytest.raises(error, match=f"{__file__}:{build.__code__.co_firstlineno}: "):
        build()


def test_dividing_constants_by_zero_fails_only_when_it_runs(v1, session):
    quotient = v1.constant(1) // 0
    with pytest.raises(Invalid, match="division by zero"):
        session.run(quotient)


def test_a_gradient_fails_at_the_line_of_its_op(v1, session):
    x = v1.placeholder(tf.float32, [None])
    line = next_line()
    y = v1.gather(x, [5])
    with pytest.raises(Invalid, match=line):
        session.run(v1.gradients(y, x, [[1.0]]), {x: [1]})


def test_eager_mode_and_functions(tier):
    def divide(x):
        return 1 // x

    for call in (divide, tf.function(divide)):
        with pytest.raises(Invalid, match=f"{__file__}:{divide.__code__.co_firstlineno + 1}: return 1 // x"):
            call(tf.constant(0))
        assert int(call(tf.constant(1))) == 1


def test_what_is_missing_is_named():
    with pytest.raises(AttributeError, match=r"tf\.nn\.no_such_op is not implemented"):
        _ = tf.nn.no_such_op
    with pytest.raises(AttributeError, match="--api 1"):
        _ = tf.placeholder
    with pytest.raises(NotImplementedError, match="batch_dims"):
        tf.gather([[1]], [0], batch_dims=1)
