"""Variables that are shared by name: scopes, getters, partitions and templates."""

import eddyflow as tf
import numpy as np
import pytest


def run_initialized(v1, fetches):
    with v1.Session() as session:
        v1.global_variables_initializer().run()
        return session.run(fetches)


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


def test_reuse_is_inherited_and_ends_with_its_scope(v1):
    with v1.variable_scope("a") as scope:
        made = v1.get_variable("b/w", [])
        scope.reuse_variables()
        with v1.variable_scope("b", reuse=False):
            assert v1.get_variable("w") is made
    assert not v1.get_variable_scope().reuse


def test_an_inner_custom_getter_calls_the_outer(v1):
    def scaled(getter, *args, **kwargs):
        return getter(*args, **kwargs) * 10

    def renamed(getter, name, *args, **kwargs):
        return getter(name + "_raw", *args, **kwargs) + 1

    with v1.variable_scope("a", custom_getter=scaled), v1.variable_scope("b", custom_getter=renamed):
        value = v1.get_variable("w", initializer=2.0)
    assert (run_initialized(v1, value), v1.global_variables()[0].name) == (21, "a/b/w_raw:0")


def test_a_regularizer_adds_one_loss_for_each_new_variable(v1):
    with v1.variable_scope("a", regularizer=v1.contrib.layers.l2_regularizer(0.5), reuse=v1.AUTO_REUSE):
        for _ in range(2):
            v1.get_variable("w", initializer=[2.0, 4.0])
        v1.get_variable("b", initializer=9.0, regularizer=v1.no_regularizer)
    assert run_initialized(v1, v1.losses.get_regularization_losses("a")) == [5]


def test_a_partitioned_variable_is_its_parts_joined(v1):
    def rows_from_offset(shape, dtype, partition_info):
        return v1.range(shape[0], dtype=dtype)[:, None] + v1.fill(shape, float(partition_info.single_offset(shape)))

    with v1.variable_scope("a", partitioner=v1.fixed_size_partitioner(3), reuse=v1.AUTO_REUSE):
        whole = v1.get_variable("w", [7, 1], initializer=rows_from_offset)
        assert v1.get_variable("w") is whole
    assert [(part.name, part.shape[0]) for part in whole] == [
        ("a/w/part_0:0", 3),
        ("a/w/part_1:0", 2),
        ("a/w/part_2:0", 2),
    ]
    assert run_initialized(v1, v1.reshape(whole, [-1])).tolist() == list(range(7))
    assert run_initialized(v1, v1.nn.embedding_lookup(whole, [6, 3], "div")).tolist() == [[6], [3]]
    assert run_initialized(v1, whole.assign_sub(v1.ones([7, 1])))[2].tolist() == [[4], [5]]


def test_partitioners_count_parts(v1):
    shape = v1.TensorShape([10, 256])
    assert v1.variable_axis_size_partitioner(3 << 10)(shape, tf.float32) == [4, 1]
    assert v1.min_max_variable_partitioner(8, 1, 4 << 10)(shape, tf.float32) == [1, 3]
    with pytest.raises(ValueError, match="one axis only"):
        v1.get_variable("w", shape, partitioner=lambda **_: [2, 2])


def scale(x):
    return x * tf.compat.v1.get_variable("w", initializer=3.0)


def test_a_template_makes_its_variables_once(v1):
    first, second = v1.make_template("scale", scale), v1.make_template("scale", scale)
    with v1.variable_scope("elsewhere"):
        result = first(1.0)
    assert run_initialized(v1, second(first(result))) == 27
    assert [v.name for v in first.variables + second.variables] == ["elsewhere/scale/w:0", "scale/w:0"]
    careless = v1.make_template("careless", lambda: v1.Variable(1.0))
    careless()
    with pytest.raises(ValueError, match="after the first time"):
        careless()


def test_an_eager_template_owns_its_variables():
    template = tf.compat.v1.make_template("scale", scale)
    template(1.0)
    template.trainable_variables[0].assign(5)
    assert float(template(2.0)) == 10


def test_eager_variables_are_shared_only_in_a_store():
    get_variable = tf.compat.v1.get_variable
    assert get_variable("w", []) is not get_variable("w", [])
    with tf.compat.v1.contrib.eager.EagerVariableStore().as_default():
        assert get_variable("w", [], trainable=False, collections=[]) is get_variable("w", [])


def test_each_wrapped_function_has_variables_of_its_own(tier):
    def accumulate(x, factor):
        return tf.compat.v1.get_variable("total", initializer=1.0).assign_add(x * factor)

    first, second = (tf.compat.v1.wrap_function(accumulate, [tf.TensorSpec([]), factor]) for factor in (1, 10))
    assert [float(f(tf.constant(2.0))) for f in (first, second, first)] == [3, 21, 5]
    np.testing.assert_array_equal(first.variables, [5])


def test_a_creator_scope_sees_each_new_variable():
    with tf.variable_creator_scope(lambda create, **arguments: create(**arguments | {"trainable": False})):
        assert not tf.Variable(1.0).trainable
    assert tf.Variable(1.0).trainable
