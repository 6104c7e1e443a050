import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 3, 9])
@pytest.mark.parametrize("has_default", [False, True])
def test_switch_case(index, has_default):
    def program(i, x):
        return tf.switch_case(
            i, {2: lambda: x * x, 0: lambda: tf.sin(x), 1: lambda: -x}, (lambda: x) if has_default else None
        )

    def reference(i, x):
        return [np.sin(x), -x, x * x][i] if 0 <= i < 3 else x if has_default else x * x

    check_op(program, reference, [np.int32(index), sample(3)])


def test_a_thousand_branches(tier):
    choose = tf.function(lambda i: tf.switch_case(i, [lambda k=k: tf.constant(k * k) for k in range(1000)]))
    assert [choose(tf.constant(i)) for i in (0, 511, 999)] == [0, 511**2, 999**2]


@pytest.mark.parametrize(("branches", "error"), [([], ValueError), ({1: int}, ValueError), ([(0, 1)], TypeError)])
def test_switch_case_refuses(branches, error):
    with pytest.raises(error):
        tf.switch_case(tf.constant(0), branches)


def test_case_runs_only_the_first_that_holds(v1, session):
    x = v1.placeholder(tf.int32, [])
    count = v1.Variable(0)
    pairs = [(x > 1, lambda: v1.assign_add(count, 1)), (x > 0, lambda: v1.assign_add(count, 10))]
    chosen = v1.case(pairs, default=lambda: v1.assign_add(count, 100))
    session.run(count.initializer)
    assert [session.run(chosen, {x: value}) for value in (2, 1, 0)] == [1, 11, 111]
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most one condition may hold, but 2 do"):
        session.run(v1.case(pairs, exclusive=True), {x: 2})
    with pytest.raises(tf.errors.InvalidArgumentError, match="no default"):
        session.run(v1.case(pairs), {x: 0})
    with pytest.raises(tf.errors.InvalidArgumentError, match="no default"):
        session.run(v1.case(pairs[:1]), {x: 0})
    assert session.run(count) == 111


def test_case_in_eager_mode():
    assert tf.case([(tf.constant(False), lambda: 1), (tf.constant(True), lambda: [2])], lambda: 3) == 2


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: {"h": 1, "c": 2.0}, r"`result\['h'\]` has dtype float32 in one branch and int32 in the next"),
        (lambda: {"h": None, "c": 2.0}, r"`result\['h'\]` is a tensor in one and None in the other"),
        (lambda: {"h": 1.0}, r"\{'h': \., 'c': \.\} and \{'h': \.\}"),
    ],
)
def test_branches_that_disagree_name_the_value(other, message):
    with pytest.raises(TypeError, match=message):
        tf.function(lambda p: tf.cond(p, lambda: {"h": 1.0, "c": 2.0}, other))(tf.constant(True))


def test_a_tensor_may_not_leave_its_branch_in_a_function():
    @tf.function
    def leak(p):
        inside = []
        tf.cond(p, lambda: inside.append(tf.constant(1.0) + 1), lambda: None)
        return inside[0] + 1

    with pytest.raises(tf.errors.InaccessibleTensorError, match="Return it from every branch"):
        leak(tf.constant(True))


def test_tuple_waits_for_everything(v1, session):
    first, second = v1.Variable(0), v1.Variable(0)
    gated = v1.tuple([v1.constant(7), None, v1.assign_add(first, 1)], control_inputs=[v1.assign_add(second, 2)])
    session.run(v1.global_variables_initializer())
    assert (session.run(gated[0]), gated[1], session.run([first, second])) == (7, None, [1, 2])
