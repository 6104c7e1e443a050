"""The interfaces to gradients. The rules of the ops are checked in test_gradient_rules.py."""

import gc
import weakref

import eddyflow as tf
import numpy as np
import pytest
from modes import assert_close, assert_same_bits, check_gradient, gradient_of, in_every_way, sample, traced, values

eager_and_traced = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])


def dense(gradient):
    return tf.convert_to_tensor(gradient).numpy()


@eager_and_traced
def test_a_gather_gives_rows_through_loops_and_branches(wrap, tier):
    table = tf.Variable(sample(1000, 2))

    def forward():
        def body(i, total):
            return i + 1, total + tf.cond(i % 2 == 0, lambda: tf.gather(table, [i, 7]), lambda: total * 0)

        return tf.while_loop(lambda i, _: i < 5, body, (0, tf.zeros([2, 2], tf.float64)))[1]

    def inside():
        with tf.GradientTape() as tape:
            y = forward()
        return tape.gradient(y, table)

    with tf.GradientTape() as tape:
        y = wrap(forward)()
    for gradient in (tape.gradient(y, table), wrap(inside)()):
        assert isinstance(gradient, tf.IndexedSlices)
        assert sorted(gradient.indices.numpy()) == [0, 2, 4, 7, 7, 7]
        assert dense(gradient)[:8, 0].tolist() == [1, 0, 1, 0, 1, 0, 0, 3]


def test_rows_and_a_dense_gradient_add_up():
    x = tf.Variable([1.0, 2.0, 3.0])
    with tf.GradientTape() as tape:
        y = tf.reduce_sum(tf.gather(x, [2, 2])) + tf.reduce_sum(x * x)
    assert dense(tape.gradient(y, x)).tolist() == [2, 4, 8]


def test_a_session_fetches_rows(v1, session):
    table = v1.Variable(np.ones([5, 2], np.float32))
    session.run(table.initializer)
    rows = session.run(v1.gradients(v1.gather(table, [[3], [1]]) * 2, table)[0])
    assert (rows.indices.tolist(), rows.values.tolist(), rows.dense_shape.tolist()) == ([3, 1], [[2, 2]] * 2, [5, 2])


def test_a_loop_in_a_function_gives_zeros_for_what_it_only_carries():
    @tf.function
    def gradients(x, unused, other):
        y = tf.while_loop(lambda a, b: a < 9, lambda a, b: (a * 2, b * 2), (x, unused))[0]
        first = tf.gradients(y, [x, unused, other])
        return *first, *tf.gradients(first[0], x)

    slope, carried, absent, second = gradients(tf.constant(1.0), tf.constant(1.0), tf.constant(1.0))
    assert (slope, carried, absent, second) == (16, 0, None, 0)


@eager_and_traced
@pytest.mark.parametrize("pfor", [True, False])
def test_jacobians(wrap, pfor):
    w, unused = tf.Variable(sample(3, 4)), tf.Variable([1.0, 2.0])

    def jacobians(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = tf.sin(x @ w)
        return (
            tape.jacobian(y, {"w": w, "unused": unused}, experimental_use_pfor=pfor),
            tape.jacobian(y, unused, unconnected_gradients="zero", experimental_use_pfor=pfor),
            tape.batch_jacobian(y, x, experimental_use_pfor=pfor),
        )

    x = sample(2, 3)
    slope = np.cos(x @ w.numpy())
    by_name, zeros, batched = wrap(jacobians)(tf.constant(x))
    assert by_name["unused"] is None
    wanted = np.einsum("bj,bi,jk->bjik", slope, x, np.eye(4)), np.zeros([2, 4, 2]), slope[..., None] * w.numpy().T
    assert_close(values([by_name["w"], zeros, batched]), wanted)


def test_a_jacobian_has_a_gradient():
    def jacobian(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, tf.sin(h) * h[::-1]), (0, x))[1]
        return tape.jacobian(y, x)

    check_gradient(jacobian, [sample(3)])
    check_gradient(gradient_of(jacobian), [sample(3)], run=traced)


def test_hessians_pass_through_a_loop(v1, session):
    x = v1.placeholder(tf.float64, [None])
    y = v1.while_loop(lambda i, _: i < 2, lambda i, h: (i + 1, h * x), (0, x))[1]
    hessian, linear = session.run([*v1.hessians(y, x), *v1.hessians(x * 2, x)], {x: [1.0, 2.0]})
    assert (hessian.tolist(), linear.tolist()) == ([[6, 0], [0, 12]], [[0, 0], [0, 0]])


@tf.custom_gradient
def softplus(x):
    e = tf.exp(x)
    return tf.math.log(1 + e), lambda upstream: upstream * (1 - 1 / (1 + e))


@pytest.mark.parametrize("function", [softplus, tf.function(softplus)], ids=["plain", "called"])
def test_a_custom_gradient_holds_in_loops_and_calls_to_second_order(function):
    def program(x):
        return tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, function(h) * 0.5), (0, x))[1]

    assert in_every_way(gradient_of(function), [np.float32([100.0])])[0] != 0
    check_gradient(gradient_of(program), [sample(3)], run=traced)


@eager_and_traced
def test_a_custom_gradient_with_variables_and_several_results(wrap):
    class Layer:
        weight = tf.Variable(3.0)

        @tf.custom_gradient
        def __call__(self, x, pair):
            def gradient(first, second, variables):
                assert [variable.name for variable in variables] == [self.weight.name]
                return (first * 10, [None, second * 20]), [first * 30]

            return (x * self.weight, pair[0] + pair[1]), gradient

    x, a, b = (tf.Variable(1.0, trainable=False) for _ in range(3))
    with tf.GradientTape() as tape:
        tape.watch([x, a, b])
        y = wrap(lambda: Layer()(x, [a, b]))()
    assert [None if g is None else float(g) for g in tape.gradient(y, [x, a, b, Layer.weight])] == [10, None, 20, 30]


def test_a_wrong_custom_gradient_is_named():
    weight, x = tf.Variable(1.0), tf.Variable(2.0)
    with pytest.raises(TypeError, match="must accept the keyword argument 'variables'"):
        tf.custom_gradient(lambda x: (x * weight, lambda upstream: upstream))(x)
    with tf.GradientTape() as tape:
        y = tf.custom_gradient(lambda x: (x + 1, lambda upstream: (upstream, upstream)))(x)
    with pytest.raises(ValueError, match="must return 1 gradients"):
        tape.gradient(y, x)


def test_a_function_with_a_custom_gradient_is_collected():
    class Model:
        def __init__(self):
            self.step = tf.function(tf.custom_gradient(lambda x: (x * 2, lambda upstream: upstream * x * self.rate)))
            self.rate = 3.0

    model, x = Model(), tf.Variable(2.0)
    with tf.GradientTape() as tape:
        y = model.step(x + 0)
    assert tape.gradient(y, x) == 6
    gone = weakref.ref(model)
    del model, tape, y
    gc.collect()
    assert gone() is None


def test_grad_pass_through():
    x = tf.Variable(1.4)
    with tf.GradientTape() as tape:
        y = tf.grad_pass_through(tf.round)(x) * 5
    assert (y, tape.gradient(y, x)) == (5, 5)


@tf.RegisterGradient("ScaledByInput")
def scaled_by_input(op, upstream):
    return upstream * op.inputs[0]


tf.no_gradient("Blocked")


def test_override_maps_nest_and_end(v1, session):
    x = v1.constant(3.0)
    graph = v1.get_default_graph()
    with graph.gradient_override_map({"Sign": "Identity", "Square": "ScaledByInput"}):
        ys = [v1.sign(x), v1.while_loop(lambda h: h < 5, v1.square, [x])]
        with graph.gradient_override_map({"Square": "Blocked", "Exp": "Missing"}):
            blocked, missing = v1.square(x), v1.exp(x)
    ys.append(v1.square(x))
    assert session.run([v1.gradients(y, x)[0] for y in ys]) == [1, 3, 6]
    assert v1.gradients(blocked, x) == [None]
    with pytest.raises(LookupError, match="Missing"):
        v1.gradients(missing, x)
    with pytest.raises(KeyError, match="ScaledByInput"):
        tf.RegisterGradient("ScaledByInput")(scaled_by_input)


def block(x, w):
    return tf.while_loop(lambda i, _: i < 2, lambda i, h: (i + 1, tf.sin(h)), (0, tf.tanh(tf.exp(x) @ w)))[1] * x


def test_recomputing_changes_no_gradient():
    arrays = [sample(2, 3), sample(3, 3)]
    for order in (gradient_of, lambda f: gradient_of(gradient_of(f))):
        assert_close(in_every_way(order(tf.recompute_grad(block)), arrays), in_every_way(order(block), arrays))


@eager_and_traced
def test_recomputing_repeats_no_effect(wrap):
    calls = tf.Variable(0.0)

    @tf.recompute_grad
    def noisy(x):
        return tf.square(x * tf.random.uniform([4]) * calls.assign_add(1.0))

    def both(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = noisy(x)
        return tape.gradient(y, x), 2 * y

    gradient, wanted = values(wrap(both)(tf.ones([4])))
    assert_same_bits([gradient], [wanted])
    assert calls == 1


def test_a_spent_tape_still_lists_its_variables():
    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = x * 2
    assert tape.gradient(y, x) == 2
    assert [variable is x for variable in tape.watched_variables()] == [True]


def test_a_hessian_through_an_eager_call_that_reads_a_variable():
    x = tf.Variable([1.0, 2.0])
    function = tf.function(lambda: tf.foldl(lambda y, _: y * x[::-1], tf.range(2), x + 0))
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            y = function()
        slope = inner.gradient(y, x)
    assert outer.jacobian(slope, x).numpy().tolist() == [[4, 6], [6, 2]]
