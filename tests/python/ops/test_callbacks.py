import gc
import threading
import weakref

import eddyflow as tf
import numpy as np
import pytest
from modes import check_gradient, gradient_of, sample, traced


def test_py_func_takes_and_gives_numpy_values(v1, session):
    seen = []

    def both(*values):
        seen.extend(type(value) for value in values)
        return values[1] * 2, ["é", "b\0"], values[2] + b"!"

    results = v1.py_func(both, [1.5, [1, 2], "a"], [tf.int32, tf.string, tf.string])
    doubled, texts, text = session.run(results)
    assert seen == [np.float32, np.ndarray, bytes]
    assert (doubled.tolist(), texts.tolist(), text) == ([2, 4], ["é".encode(), b"b\0"], b"a!")
    assert (results[0].op.type, results[0].shape.ndims, len(results[0].op.inputs)) == ("PyFunc", None, 3)


def test_a_callback_cannot_change_a_tensor(v1, session):
    kept = np.ones(100, np.float32)

    def spoil(x):
        x[:] = 0
        return kept

    x = v1.ones([100]) * 2
    y = v1.py_func(spoil, [x], tf.float32)
    found = session.run([x, y])
    kept[:] = 5
    assert [part.sum() for part in found] == [200, 100]


def test_callbacks_run_by_iteration_and_only_if_needed(v1, session):
    calls = []

    def body(i, total):
        noted = v1.cond(i % 2 > 0, lambda: v1.py_func(lambda k: calls.append(k) or k, [i], tf.int32), lambda: 0)
        return i + 1, total + v1.reshape(noted, [])

    count, total = v1.while_loop(lambda i, _: i < 6, body, [0, 0])
    assert (session.run(count), calls) == (6, [])
    assert (session.run(total), calls) == (9, [1, 3, 5])
    session.run(v1.py_func(calls.clear, [], []))
    assert calls == []


@pytest.mark.parametrize("wrap", [tf.numpy_function, tf.py_function])
@pytest.mark.parametrize(
    ("raised", "seen"),
    [
        (ValueError, tf.errors.InvalidArgumentError),
        (TypeError, tf.errors.InvalidArgumentError),
        (StopIteration, tf.errors.OutOfRangeError),
        (MemoryError, tf.errors.ResourceExhaustedError),
        (NotImplementedError, tf.errors.UnimplementedError),
        (KeyError, tf.errors.UnknownError),
    ],
)
def test_exceptions_become_op_errors(tier, wrap, raised, seen):
    def fail():
        raise raised("why")

    with pytest.raises(seen, match=f"{raised.__name__}: '?why") as caught:
        tf.function(lambda: tf.map_fn(lambda x: x + wrap(fail, [], tf.float32), tf.ones([3])))()
    assert isinstance(caught.value.__cause__, raised)


@pytest.mark.parametrize(
    ("result", "message"), [(1.5, "float64.*float32"), (None, "returns 0 values"), ([np.float32(1)] * 2, "2 values")]
)
def test_results_must_be_what_was_declared(result, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.function(lambda: tf.numpy_function(lambda: result, [], tf.float32))()


def test_eager_calls_and_decorators():
    assert tf.numpy_function(lambda x: x + 1, [tf.constant([1, 2])], tf.int32).numpy().tolist() == [2, 3]
    assert tf.py_function(lambda: 1, [], tf.float64).dtype == tf.float64

    @tf.py_function(Tout=[tf.float32, tf.string])
    def described(x):
        return x * 2, f"{x.numpy():.1f}"

    for call in (described, tf.function(described)):
        assert [part.numpy() for part in call(tf.constant(1.5))] == [3, b"1.5"]


def test_py_function_takes_and_gives_sparse_tensors():
    sparse = tf.SparseTensor([[0, 1]], [2.0], [2, 2])
    doubled = tf.function(
        lambda: tf.py_function(lambda x: x.with_values(x.values * 2), [sparse], tf.SparseTensorSpec([2, 2])).values
    )
    assert doubled().numpy().tolist() == [4]


def through_python(x, n, y):
    def eagerly(x, n, y):
        return tf.sin(x) * y if n.numpy() % 2 else x * x, n + 1, y**3

    first, _, second = tf.py_function(eagerly, [x, n, y], [x.dtype, n.dtype, x.dtype])
    return tf.reshape(first + second, tf.shape(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: through_python(x, tf.constant(1), y),
        lambda x, y: tf.foldl(lambda state, n: through_python(state, n, y) / 3, tf.range(3), x),
        tf.function(lambda x, y: tf.foldl(lambda state, n: through_python(state, n, y) / 3, tf.range(3), x)),
    ],
)
def test_py_function_has_gradients_of_any_order(function):
    arrays = [sample(3, low=-1, high=1), sample(3, low=-1, high=1, seed=1)]
    check_gradient(function, arrays)
    check_gradient(gradient_of(function), arrays, run=traced)


def test_the_gradients_of_a_call_do_not_call_python_again(tier):
    draws = []

    def draw():
        draws.append(len(draws) + 2.0)
        return np.float32(draws[-1])

    @tf.function
    def power(x):
        return tf.foldl(lambda y, _: y * x * tf.reshape(tf.numpy_function(draw, [], x.dtype), []), tf.range(2), x)

    x = tf.constant(1.0)
    with tf.GradientTape(persistent=True) as outer:
        outer.watch(x)
        with tf.GradientTape(persistent=True) as inner:
            inner.watch(x)
            first, second = power(x), power(x)
        slope = inner.gradient(first, x)
    found = [slope, inner.gradient(second, x), inner.jacobian(first, x), outer.gradient(slope, x)]
    assert [float(each) for each in found] == [3 * 6, 3 * 20, 3 * 6, 6 * 6]
    assert draws == [2, 3, 4, 5]


def test_a_function_and_its_gradient_see_what_a_callback_assigns(tier):
    factor = tf.Variable(1.0)

    def step(y, _):
        tf.py_function(lambda: factor.assign_add(1.0) is None or None, [], [])
        return y * factor

    x = tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.function(lambda x: tf.foldl(step, tf.range(3), x * factor) * factor)(x)
    assert (float(y), float(tape.gradient(y, x)), float(factor)) == (96, 96, 4)


def test_an_override_gives_py_func_a_gradient(v1, session):
    name = f"Cube{id(session)}"
    tf.RegisterGradient(name)(lambda op, upstream: 3 * op.inputs[0] ** 2 * upstream)
    x = v1.constant(2.0)
    with v1.get_default_graph().gradient_override_map({"PyFunc": name}):
        y = v1.py_func(lambda v: v**3, [x], tf.float32)
    assert session.run([y, v1.gradients(y, x)[0]]) == [8, 12]


def test_a_callback_may_run_the_session_from_several_threads(v1, session):
    inner = v1.constant(3) * 2
    outer = v1.py_func(lambda: session.run(inner), [], tf.int32) + 1
    found = []
    threads = [threading.Thread(target=lambda: found.append(session.run(outer))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [7] * 4


def test_a_callback_lives_exactly_as_long_as_its_graphs():
    class Model:
        def __init__(self):
            inner = tf.function(lambda x: tf.numpy_function(lambda v: v * self.scale, [x], x.dtype))
            self.scale = np.float32(3)
            self.call = tf.function(inner).get_concrete_function(tf.TensorSpec([]))

    model = Model()
    gc.collect()
    assert float(model.call(2.0)) == 6
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None
