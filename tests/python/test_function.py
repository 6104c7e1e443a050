import gc
import weakref

import eddyflow as tf
import numpy as np
import pytest
from modes import check_gradient, eagerly, gradient_of, sample

pytestmark = pytest.mark.usefixtures("tier")


def test_it_is_traced_once_for_each_kind_of_arguments():
    traces = []

    @tf.function
    def scale(x, factor=2):
        traces.append(factor)
        return {"scaled": x * factor, "nothing": None}

    for x, factor in [([1], 2), ([5], 2), ([1, 2], 2), ([1.0], 2), ([1], 3), ([7], 3)]:
        assert scale(tf.constant(x), factor=factor)["scaled"].numpy()[0] == x[0] * factor
    assert (scale(np.int32([9]))["nothing"], traces) == (None, [2, 2, 2, 3])


def test_input_signatures_and_concrete_functions():
    total = tf.function(lambda x: tf.reduce_sum(x), input_signature=[tf.TensorSpec([None], tf.float32)])
    assert [float(total([1] * n)) for n in (1, 2, 3)] == [1, 2, 3]
    assert total.experimental_get_tracing_count() == 1
    with pytest.raises(TypeError, match="must fit"):
        total(tf.zeros([2, 2]))
    concrete = tf.function(lambda x, n: x * n).get_concrete_function(tf.TensorSpec([], tf.int32), 3)
    assert int(concrete(tf.constant(2))) == 6


def test_effects_go_in_program_order():
    v = tf.Variable(1)

    @tf.function
    def steps():
        before = v * 1
        v.assign(5)
        tf.while_loop(lambda i: i < 3, lambda i: [v.assign_add(i) * 0 + i + 1], [0])
        tf.cond(v > 7, lambda: v.assign(v * 2), lambda: v.assign(0))
        return before, v

    assert [int(x) for x in steps()] == [1, 16]


def test_variables_are_made_in_the_first_trace_only():
    state = {}

    @tf.function
    def accumulate(x):
        if x.dtype not in state:
            state[x.dtype] = tf.Variable(x * 10)
        return state[x.dtype].assign_add(x)

    assert [int(accumulate(tf.constant(n))) for n in (1, 2)] == [11, 13]
    for call in (lambda: accumulate(tf.constant(1.0)), tf.function(lambda: tf.Variable(1.0))):
        with pytest.raises(ValueError, match="singleton"):
            call()


def test_each_instance_has_its_own_method():
    class Counter(tf.Module):
        def __init__(self):
            self.count = None

        @tf.function
        def bump(self, by=1):
            if self.count is None:
                self.count = tf.Variable(0)
            return self.count.assign_add(by)

    first, second = Counter(), Counter()
    assert [int(x) for x in (first.bump(), first.bump(), second.bump(by=5), Counter().bump())] == [1, 2, 5, 1]
    gone = weakref.ref(first)
    del first
    gc.collect()
    assert gone() is None


def power(x):
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.sin(y) * x), (0, x))[1]


def test_functions_call_functions_with_their_loops_and_gradients():
    slope = tf.function(gradient_of(power))

    def outer(x):
        closure = tf.function(lambda y: y * x)
        return closure(slope(x)[0]) + slope(x * 2)[0]

    check_gradient(outer, [sample(3)])


def test_an_outer_tape_differentiates_a_call_twice():
    check_gradient(gradient_of(tf.function(power)), [sample(3)], run=eagerly)


def test_an_outer_tape_repeats_no_effect(capfd):
    weight, calls = tf.Variable(3.0), tf.Variable(0)

    @tf.function
    def noisy():
        calls.assign_add(1)
        tf.print("once")
        noise = tf.random.normal([])
        return weight * weight * noise, noise

    with tf.GradientTape(persistent=True) as tape:
        y, noise = noisy()
    weight.assign(100.0)
    assert [float(tape.gradient(y, weight)) for _ in range(2)] == pytest.approx([6 * float(noise)] * 2)
    assert (int(calls), capfd.readouterr().err) == (1, "once\n")


def test_a_function_keeps_its_effects_in_a_session(v1, session):
    v = v1.Variable(1, use_resource=True)

    @tf.function
    def bump(by):
        v.assign_add(by)
        return v * 10

    session.run(v.initializer)
    assert (session.run(bump(v1.constant(2))), session.run(v)) == (30, 3)
    session.run(tf.function(lambda: v.assign(7, read_value=False))())
    assert session.run(v) == 7


def test_a_tensor_may_not_leave_its_function():
    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.constant(1))
    with pytest.raises(TypeError, match="Return it"):
        leaked[0] + 1


def test_a_wrapped_function_runs_only_what_its_results_need(tier):
    def model(x):
        count = tf.compat.v1.Variable(0.0)
        count.assign_add(100.0)
        with tf.control_dependencies([count.assign_add(x)]):
            return count.read_value()

    wrapped = tf.compat.v1.wrap_function(model, [tf.TensorSpec([])])
    assert [wrapped(tf.constant(1.0)), tf.function(lambda: wrapped(1.0) + wrapped(1.0))()] == [1, 5]
