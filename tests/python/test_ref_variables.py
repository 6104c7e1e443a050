"""TensorFlow 1's variables, and the one order in which a run reads and writes them."""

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


def test_reads_go_before_writes_and_a_fetched_ref_comes_last(v1):
    v = v1.Variable(1)
    first, second = v1.assign(v, 10), v1.assign(v, 20)
    assert run_initialized(v1, [v + 0, v1.identity(v), first + 0, first, second, v]) == [1, 1, 10, 20, 20, 20]


def test_an_op_reads_a_ref_when_it_runs(v1):
    v = v1.Variable(1)
    copy = v1.identity(v)
    with v1.control_dependencies([v1.assign_add(v, 4)]):
        fetches = [v * 1, copy * 1]
    assert run_initialized(v1, fetches) == [5, 1]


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


def test_a_variable_without_a_static_shape(v1, session):
    v = v1.Variable([1], validate_shape=False)
    session.run(v.initializer)
    session.run(v1.assign(v, v1.stack([v, v]), validate_shape=False))
    assert session.run(v1.assign_add(v, [[1], [2]])).tolist() == [[2], [3]]


def test_get_variable_shares_by_name(v1):
    with v1.variable_scope("outer", initializer=v1.constant_initializer(7)), v1.variable_scope("inner") as scope:
        made = v1.get_variable("w", [2])
        with pytest.raises(ValueError, match="already exists"):
            v1.get_variable("w", [2])
    with v1.variable_scope(scope, reuse=True):
        assert v1.get_variable("w") is made
        with pytest.raises(ValueError, match="does not exist"):
            v1.get_variable("other", [2])
        with pytest.raises(ValueError, match="specified shape"):
            v1.get_variable("w", [3])
    with v1.variable_scope("outer", reuse=v1.AUTO_REUSE):
        assert v1.get_variable("inner/w", [2]) is made
        v1.get_variable("b", initializer=3, trainable=False)
    assert [v.name for v in v1.global_variables()] == ["outer/inner/w:0", "outer/b:0"]
    assert v1.trainable_variables("outer") == [made]
    assert run_initialized(v1, made).tolist() == [7, 7]


def test_scopes_name_ops_and_variables_apart(v1):
    names = []
    for _ in range(2):
        with v1.name_scope("ops"), v1.variable_scope(None, default_name="layer"):
            names += [v1.get_variable("w", [1]).name, v1.Variable(0, name="v").name, v1.add(1, 2).name]
    assert names == [
        "layer/w:0",
        "ops/layer/v:0",
        "ops/layer/Add:0",
        "layer_1/w:0",
        "ops_1/layer/v:0",
        "ops_1/layer/Add:0",
    ]


def test_the_default_initializer_is_glorot_uniform(v1):
    values = run_initialized(v1, v1.get_variable("w", [2, 2, 50, 100]))
    assert 0.099 < abs(values).max() <= 0.1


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
    assert session.run(v1.gradients([y, z], [x, y], grad_ys=[2.0, None])) == [39, 5]
    assert session.run(v1.gradients(z, [x, unused], stop_gradients=[y], unconnected_gradients="zero")) == [9, 0]
    with pytest.raises(ValueError, match="No gradients"):
        v1.train.GradientDescentOptimizer(1).minimize(z, var_list=[v1.Variable(1.0)])
    assert isinstance(z, tf.Tensor)
