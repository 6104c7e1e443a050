"""TensorFlow 1's variables."""

import eddyflow as tf
import numpy as np
import pytest


def run_initialized(v1, fetches):
    with v1.Session() as session:
        v1.global_variables_initializer().run()
        return session.run(fetches)


def test_names_and_ref_dtypes(v1):
    v = v1.Variable([1.0, 2.0])
    assert repr(v) == "<tf.Variable 'Variable:0' shape=(2,) dtype=float32_ref>"
    assert str(v1.assign_add(v, [1, 1])) == 'Tensor("AssignAdd:0", shape=(2,), dtype=float32_ref)'
    assert [(op.name, op.type) for op in v1.get_default_graph().get_operations()[:4]] == [
        ("Variable/initial_value", "Const"),
        ("Variable", "VariableV2"),
        ("Variable/Assign", "Assign"),
        ("Variable/read", "Identity"),
    ]


def test_only_a_variable_can_be_assigned_to(v1):
    zeros = v1.zeros([2])
    assert (zeros.name, zeros.op.type) == ("zeros:0", "Const")
    with pytest.raises(AttributeError, match="assign"):
        v1.assign(zeros, [1, 2])


def test_a_value_that_was_read_is_not_changed_in_place(v1):
    v = v1.Variable(np.ones(1000))
    before = v1.identity(v)
    with v1.control_dependencies([before]):
        after = v1.assign_add(v, before) + before
    assert [value[0] for value in run_initialized(v1, [before, after, v])] == [1, 3, 2]


@pytest.mark.parametrize("use_resource", [False, True])
def test_iterations_see_each_others_writes(v1, use_resource):
    v = v1.Variable(0, use_resource=use_resource)

    def body(i, log):
        with v1.control_dependencies([v1.cond(i > 0, lambda: v1.identity(v.assign_add(i)), lambda: 0)]):
            return i + 1, log * 10 + v.read_value()

    assert run_initialized(v1, v1.while_loop(lambda i, _: i < 4, body, [0, 9])[1]) == 90136


@pytest.mark.parametrize("use_resource", [False, True])
def test_initializers_may_depend_on_each_other(v1, use_resource):
    first = v1.Variable(2.0, use_resource=use_resource)
    second = v1.Variable(first * 3, use_resource=use_resource)
    assert run_initialized(v1, v1.Variable(second + first, use_resource=use_resource)) == 8


def test_a_variable_made_in_a_body_is_made_once(v1):
    result = v1.while_loop(lambda x: x < 100, lambda x: x * v1.Variable(v1.ones([]) * 3), [1.0])
    assert (len(v1.global_variables()), run_initialized(v1, result)) == (1, 243)


def test_sliced_assignment_and_load(v1, session):
    v = v1.Variable(np.zeros([2, 3], np.int32))
    v.load([[1, 2, 3], [4, 5, 6]], session)
    assert session.run(v[:, ::2].assign([[0], [9]])).tolist() == [[0, 2, 0], [9, 5, 9]]


@pytest.mark.parametrize("use_resource", [False, True])
def test_counting_stops_at_the_limit(v1, session, use_resource):
    v = v1.Variable(3, use_resource=use_resource)
    count = v.count_up_to(5)
    session.run(v.initializer)
    assert [session.run(count), session.run(count)] == [3, 4]
    with pytest.raises(tf.errors.OutOfRangeError, match="limit of 5"):
        session.run(count)
    assert session.run(v) == 5


def test_collections_and_uninitialized_variables(v1, session):
    a, b = v1.Variable(1, name="a"), v1.Variable(2, False, [v1.GraphKeys.LOCAL_VARIABLES, "own"], name="b")
    assert (v1.global_variables(), v1.trainable_variables(), v1.get_collection("own")) == ([a], [a], [b])
    session.run(v1.local_variables_initializer())
    assert session.run(v1.report_uninitialized_variables()).tolist() == [b"a"]
    assert session.run(a.initialized_value()) == 1
    with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized value a"):
        session.run(a + b)


def test_a_variable_without_a_static_shape(v1, session):
    v = v1.Variable([1], validate_shape=False)
    session.run(v.initializer)
    session.run(v1.assign(v, v1.stack([v, v]), validate_shape=False))
    assert session.run(v1.assign_add(v, [[1], [2]])).tolist() == [[2], [3]]


@pytest.mark.parametrize("use_resource", [False, True])
def test_gradient_descent_uses_the_weights_from_before_the_step(v1, session, use_resource):
    a, b = v1.Variable(2.0, use_resource=use_resource), v1.Variable(3.0, use_resource=use_resource)
    loss = v1.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, x * a * b), [0, 1.0])[1]
    step = v1.train.get_or_create_global_step()
    train = v1.train.GradientDescentOptimizer(0.125).minimize(loss, step)
    session.run(v1.global_variables_initializer())
    assert session.run([loss, train]) == [36, None]
    assert session.run([a, b, step]) == [2 - 36 / 8, 3 - 24 / 8, 1]


def test_gradients_options(v1, session):
    x, unused = v1.constant(3.0), v1.constant(1.0)
    y = x * x
    z = y * x
    assert v1.gradients(z, [unused]) == [None]
    assert v1.gradients(v1.while_loop(lambda a, b: a < 5, lambda a, b: (a * 2, b * 2), [x, unused])[0], [unused]) == [
        None
    ]
    doubled, stopped = v1.while_loop(lambda a, b: a < 5, lambda a, b: (a * 2, b * 2), [x, unused])
    assert session.run(v1.gradients(doubled + v1.stop_gradient(stopped), [x, unused])) == [2, 0]
    assert session.run(v1.gradients([y, z], [x, y], grad_ys=[2.0, None])) == [39, 5]
    assert session.run(v1.gradients(z, [x, unused], stop_gradients=[y], unconnected_gradients="zero")) == [9, 0]
    with pytest.raises(ValueError, match="No gradients"):
        v1.train.GradientDescentOptimizer(1).minimize(z, var_list=[v1.Variable(1.0)])
    assert isinstance(z, tf.Tensor)
