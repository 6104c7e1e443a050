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


def test_a_call_takes_the_most_specific_trace_that_fits():
    rank_and_size = tf.function(lambda x: repr(x.shape))
    for shape in ([2, None], None, [None, None]):
        rank_and_size.get_concrete_function(tf.TensorSpec(shape))
    seen = [rank_and_size(tf.zeros(shape)).numpy() for shape in ([2, 3], [3, 3], [])]
    assert seen == [b"TensorShape([2, None])", b"TensorShape(None)", b"TensorShape(None)"]


def test_reduce_retracing_generalizes_the_shapes_that_vary():
    shapes = []
    note = tf.function(lambda x: shapes.append(x.shape), reduce_retracing=True)
    for shape in ([1, 2], [2, 2], [3, 2], [3, 3], [3], [1, 1, 1]):
        note(tf.zeros(shape))
    assert list(map(str, shapes)) == ["(1, 2)", "(None, 2)", "(None, None)", "<unknown>"]


def test_python_values_and_objects_as_arguments():
    class Scale:
        by = 2

        def apply(self, x):
            return x * self.by

    traced, scale = tf.function(lambda thing: 0), Scale()
    for thing in (1, 1, 1.0, True, "1", (1,), [1], {"a": 1}, {"a": 1}, scale, scale, scale.apply, scale.apply):
        traced(thing)
    assert traced.experimental_get_tracing_count() == 9
    with pytest.raises(TypeError, match="has no hash"):
        traced({1})


def test_an_input_signature_converts_and_takes_defaults():
    @tf.function(input_signature=[tf.TensorSpec([], tf.float32), {"by": tf.TensorSpec([None], tf.float32)}])
    def scaled(x, options={"by": [1, 2]}, offset=10):  # noqa: B006
        return x * options["by"] + offset

    assert scaled(np.float64(2), options={"by": tf.Variable([3.0])}).numpy().tolist() == [16]
    assert scaled(2).numpy().tolist() == [12, 14]
    with pytest.raises(TypeError, match="`x` must fit"):
        scaled(tf.constant(2))
    with pytest.raises(TypeError, match="input_signature"):
        tf.function(lambda x: x, input_signature=[tf.float32])


def test_a_concrete_function_describes_itself():
    weight = tf.Variable(2.0)

    @tf.function
    def model(x, power=2, *, extra=None):
        return {"y": (x * weight) ** power, "extra": [extra["a"]]}

    concrete = model.get_concrete_function(tf.TensorSpec([None]), extra={"a": tf.constant(1)})
    x, a = tf.TensorSpec([None], name="x"), tf.TensorSpec([], tf.int32, "extra_a")
    assert concrete.structured_input_signature == ((x, 2), {"extra": {"a": a}})
    assert [tensor.name for tensor in concrete.graph.inputs + concrete.outputs] == [
        "x:0",
        "extra:0",
        "Identity:0",
        "Identity_1:0",
    ]
    assert concrete.structured_outputs["y"] is concrete.outputs[1]
    assert (concrete.graph.name, concrete.output_dtypes["y"], concrete.variables[0] is weight) == (
        "model",
        tf.float32,
        True,
    )
    assert "  power (POSITIONAL_OR_KEYWORD): Literal[2]\n" in str(concrete)
    assert concrete(tf.ones([1]), extra={"a": 5})["y"].numpy().tolist() == [4]
    assert int(concrete(tf.ones([1]), tf.constant(5))["extra"][0]) == 5
    with pytest.raises(TypeError, match="`power` was traced as 2"):
        concrete(tf.ones([1]), 3, extra={"a": 5})


def test_composite_arguments():
    @tf.function
    def doubled(sparse, slices, array):
        assert sparse.shape == [3]
        return tf.sparse.expand_dims(sparse).with_values(sparse.values * 2), -slices, array.write(1, 5.0).stack()

    for count in (1, 2):
        sparse = tf.SparseTensor([[0], [2]][:count], [1, 4][:count], [3])
        slices = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1]))
        sparse, slices, stacked = doubled(sparse, slices, tf.TensorArray(tf.float32, 2).write(0, 4.0))
    assert (sparse.indices.numpy().tolist(), sparse.values.numpy().tolist()) == ([[0, 0], [2, 0]], [2, 8])
    assert (slices.values.numpy().tolist(), stacked.numpy().tolist()) == ([[-1, -1]], [4, 5])
    assert doubled.experimental_get_tracing_count() == 1


def test_traces_go_with_their_function_instance_or_argument():
    shared = tf.function(lambda x: x + 1)

    class Model(tf.Module):
        @tf.function
        def __call__(self, x):
            for _ in tf.range(2):
                x = shared(x) * self.weight if x > 0 else x
            return x

    def as_attribute(variable):
        model = Model()
        model.weight = variable
        model(tf.constant(1.0))

    read = tf.function(lambda variable: variable.assign_add(1.0))
    gc.collect()
    gc.disable()
    try:
        for use in (as_attribute, read, lambda variable: tf.function(lambda: variable * 2)()):
            variable = tf.Variable(2.0)
            use(variable)
            gone = weakref.ref(variable)
            del variable
            assert gone() is None
            assert not [
                each for each in gc.get_objects() if type(each).__name__ == "FuncGraph" and each.name == "__call__"
            ]
    finally:
        gc.enable()
    assert read.pretty_printed_concrete_signatures() == ""


def test_running_eagerly_and_leaving_the_trace():
    @tf.function(jit_compile=True)
    def modes():
        with tf.init_scope():
            outside = tf.executing_eagerly()
        return tf.executing_eagerly(), tf.inside_function(), outside

    assert [bool(mode) for mode in modes()] == [False, True, True]
    tf.config.run_functions_eagerly(True)
    try:
        assert modes() == (True, False, True)
    finally:
        tf.config.run_functions_eagerly(False)
