import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, eagerly, next_line, sample, traced, with_unknown_ranks

debugging = tf.debugging


def test_an_assertion_in_a_loop_fails_at_its_iteration(v1, session):
    limit = v1.placeholder(tf.int32, [])

    def body(i):
        with v1.control_dependencies([v1.Assert(i < 3, ["at", i, v1.range(5)], summarize=4)]):
            return i + 1

    end = v1.while_loop(lambda i: i < limit, body, [0])
    assert session.run(end, {limit: 3}) == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"assertion failed: \[at\] \[3\] \[0 1 2 3...\]"):
        session.run(end, {limit: 9})


def test_a_session_runs_an_assertion_only_if_needed(v1, session):
    where = next_line()
    check = v1.Assert(False, [])
    assert session.run(v1.constant(1)) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=where):
        session.run(check)


def test_a_failed_assertion_stops_later_effects(tier):
    count = tf.Variable(0)

    @tf.function
    def step(x):
        count.assign_add(1)
        debugging.assert_positive(x)
        count.assign_add(10)

    with pytest.raises(tf.errors.InvalidArgumentError):
        step(tf.constant(0))
    assert int(count) == 1


@pytest.mark.parametrize("run", [eagerly, traced, with_unknown_ranks])
@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        (lambda x, **k: debugging.assert_equal(x, 1, **k), [1, 1], [1, 2]),
        (lambda x, **k: debugging.assert_equal(x, "a", **k), [b"a"], [b"a", b"b"]),
        (lambda x, **k: debugging.assert_none_equal(x, 1, **k), [0, 2], [0, 1]),
        (lambda x, **k: debugging.assert_less(x, 1, **k), [0], [1]),
        (lambda x, **k: debugging.assert_less_equal(x, 1, **k), [1], [2]),
        (lambda x, **k: debugging.assert_greater(x, 1, **k), [2], [1]),
        (lambda x, **k: debugging.assert_greater_equal(x, 1, **k), [1], [0]),
        (lambda x, **k: debugging.assert_near(x, 1, atol=0.1, **k), [1.05], [1.2]),
        (debugging.assert_positive, [], [0.0]),
        (debugging.assert_negative, [-1], [0]),
        (debugging.assert_non_negative, [0.0], [np.nan]),
        (debugging.assert_non_positive, [0], [1]),
        (debugging.assert_all_finite, [1.0], [1, np.inf]),
    ],
)
def test_checks_on_values(run, check, good, bad):
    def checked(x):
        check(x, message="mine")
        return tf.size(x)

    def as_array(values):
        return np.array(values, object if bytes in map(type, values) else None)

    assert run(checked, [as_array(good)]) == [len(good)]
    with pytest.raises(tf.errors.InvalidArgumentError, match="mine"):
        run(checked, [as_array(bad)])


def test_constants_fail_while_the_graph_is_built(v1):
    with pytest.raises(tf.errors.InvalidArgumentError, match="x == y"):
        v1.assert_equal([1, 2], 1)


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        (lambda x: debugging.assert_rank(x, 2), (1, 2), (2,)),
        (lambda x: debugging.assert_rank_at_least(x, 1), (1, 2), ()),
        (lambda x: debugging.assert_rank_in(x, [0, 2]), (), (2,)),
        (lambda x: debugging.assert_shapes([(x, ("N", "N"))]), (2, 2), (2, 3)),
        (lambda x: debugging.assert_shapes([(x, ("N", None))]), (2, 3), (2,)),
        (lambda x: debugging.assert_shapes([(tf.ones([3]), ["D"]), (x, (..., "D"))]), (4, 1, 3), (3, 4)),
        (lambda x: debugging.assert_shapes([(x, [1])]), (), (2,)),
    ],
)
def test_checks_on_shapes_fail_as_early_as_they_can(check, good, bad):
    def checked(x):
        check(x)
        return tf.size(x)

    for run, error in [(eagerly, ValueError), (traced, ValueError), (with_unknown_ranks, tf.errors.OpError)]:
        assert run(checked, [np.ones(good)]) == [np.prod(good)]
        with pytest.raises(error, match="must have"):
            run(checked, [np.ones(bad)])


def test_checks_on_dtypes():
    assert debugging.assert_type([1], tf.int32) is None
    assert debugging.assert_same_float_dtype([tf.ones([], tf.float64), None]) == tf.float64
    with pytest.raises(TypeError, match="integer"):
        debugging.assert_integer([1.0])
    with pytest.raises(TypeError, match="float32"):
        debugging.assert_type([1], tf.float32)
    with pytest.raises(ValueError, match="float32, float64"):
        debugging.assert_same_float_dtype([tf.ones([], tf.float64)], tf.float32)


def test_monotony():
    assert [bool(tf.math.is_non_decreasing(x)) for x in ([1, 1, 2], [2, 1], 3)] == [True, False, True]
    assert [bool(tf.math.is_strictly_increasing(x)) for x in ([1, 1], [[1], [2]])] == [False, True]


def test_check_numerics_watches_values_and_gradients():
    check_op(lambda x: debugging.check_numerics(x, "m") ** 2, np.square, [sample(2, 3)])
    with pytest.raises(tf.errors.InvalidArgumentError, match="m : Tensor had Inf and NaN values"):
        debugging.check_numerics([np.nan, -np.inf], "m")
    x = tf.constant(0.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.sqrt(debugging.check_numerics(x, "m"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="gradient"):
        tape.gradient(y, x)


def test_ensure_shape(v1, session):
    for declared in (None, [None, None]):
        x = v1.placeholder(tf.float32, declared)
        y = tf.ensure_shape(x, [None, 2])
        assert y.shape.as_list() == [None, 2]
        assert session.run(v1.gradients(y, x), {x: [[5, 6]]})[0].tolist() == [[1, 1]]
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[1, 3\] is not compatible"):
            session.run(y, {x: [[1, 2, 3]]})
    with pytest.raises(ValueError, match="not compatible"):
        tf.ensure_shape(y, [3])


def test_checks_for_a_whole_graph_name_the_first_bad_tensor(v1, session):
    x = v1.placeholder(tf.float32, [])
    v1.exp(v1.log(x, name="first"))
    checks = v1.add_check_numerics_ops()
    session.run(checks, {x: 1})
    with pytest.raises(tf.errors.InvalidArgumentError, match="first:0 : Tensor had NaN"):
        session.run(checks, {x: -1})


def test_a_sparse_tensor_passes_behind_a_check_of_its_shape(v1, session):
    sparse = v1.sparse_placeholder(tf.float32)
    with v1.control_dependencies([debugging.assert_shapes([(sparse, ("N", "N"))])]):
        checked = v1.identity(sparse)
    assert session.run(checked, {sparse: ([[0, 1]], [5], [2, 2])}).values.tolist() == [5]
    with pytest.raises(tf.errors.InvalidArgumentError, match="must have size"):
        session.run(checked, {sparse: ([[0, 1]], [5], [2, 3])})
