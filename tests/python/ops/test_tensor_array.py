import eddyflow as tf
import numpy as np
import pytest
from modes import assert_close, check_op, sample, traced


def running_products(x):
    rows = tf.TensorArray(x.dtype, tf.shape(x)[0], clear_after_read=False).unstack(x)

    def body(i, out):
        return i + 1, out.write(i, out.read(i - 1) * rows.read(i) + rows.read(0))

    out = tf.TensorArray(x.dtype, 0, dynamic_size=True, clear_after_read=False).write(0, rows.read(0))
    return tf.while_loop(lambda i, _: i < rows.size(), body, (1, out))[1].stack()


def test_reads_and_writes_in_a_loop():
    def reference(x):
        out = [x[0]]
        for row in x[1:]:
            out.append(out[-1] * row + x[0])
        return np.stack(out)

    check_op(running_products, reference, [sample(4, 3)])


def test_an_overwritten_element_gets_no_gradient():
    check_op(
        lambda x, y: tf.TensorArray(x.dtype, 2).unstack(x).write(1, y).stack(),
        lambda x, y: np.stack([x[0], y]),
        [sample(2, 3), sample(3)],
    )


def test_a_write_in_a_function_leaves_the_old_array_as_it_was(tier):
    @tf.function
    def both():
        old = tf.TensorArray(tf.int32, 2).write(0, 1)
        stacked = old.stack()
        return stacked, old.write(0, 2).write(1, 3).stack(), old.stack()

    assert [x.numpy().tolist() for x in both()] == [[1, 0], [2, 3], [1, 0]]


def test_elements_of_different_shapes(v1, session):
    array = v1.TensorArray(tf.int32, 3, infer_shape=False)
    array = v1.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, a.write(i, v1.range(i))), [0, array])[1]
    assert [x.tolist() for x in session.run([array.read(i) for i in range(3)])] == [[], [0], [0, 1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot stack"):
        session.run(array.stack())


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda a: a.write(0, 1.0).write(0, 2.0).stack(), "already been written"),
        (lambda a: a.read(1), "never written"),
        (lambda a: a.write(2, 1.0).stack(), "dynamic_size"),
        (lambda a: a.write(0, 1.0).read(-1), "index -1"),
        (lambda a: tf.add_n([b.read(0) for b in [a.write(0, 1.0)] * 2]), "clear_after_read"),
    ],
)
def test_tensorflow_1_rules(v1, session, use, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(use(v1.TensorArray(tf.float32, 2)))


def test_static_shapes(v1):
    array = v1.TensorArray(tf.float32, 4).write(0, v1.zeros([2, 3]))
    assert (array.read(0).shape, array.stack().shape) == ([2, 3], [4, 2, 3])
    with pytest.raises(ValueError, match="infer_shape"):
        array.write(1, v1.zeros([3]))


def test_an_eager_array_changes_in_place():
    array = tf.TensorArray(tf.float32, 2)
    array.write(1, 5.0)
    assert array.stack().numpy().tolist() == [0, 5]
    with pytest.raises(tf.errors.OutOfRangeError):
        array.read(2)


def test_an_eager_array_is_read_once_by_default():
    array = tf.TensorArray(tf.int32, 2).unstack([1, 2])
    assert (int(array.read(0)), array.stack().numpy().tolist()) == (1, [0, 2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="clear_after_read"):
        array.read(0)
    assert int(array.write(0, 7).read(0)) == 7


def new(x, size=0, **options):
    return tf.TensorArray(x.dtype, size, dynamic_size=True, clear_after_read=False, **options)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lambda x: new(x).unstack(x).gather([2, 0, 2]), lambda x: x[[2, 0, 2]]),
        (lambda x: new(x).unstack(x).concat(), np.ravel),
        (lambda x: new(x).scatter([3, 0, 3], x).stack(), lambda x: np.stack([x[1], 0 * x[0], 0 * x[0], x[2]])),
        (lambda x: new(x).unstack(x).scatter([1], x[:1] ** 2).stack(), lambda x: np.stack([x[0], x[0] ** 2, x[2]])),
        (lambda x: new(x).write(5, x[0]).unstack(x).identity().stack(), lambda x: x),
        (lambda x: new(x, infer_shape=False).split(x, [1, 0, 2]).read(2), lambda x: x[1:]),
        (
            lambda x: new(x, infer_shape=False).split(x, [2, 1]).write(0, x * x).concat(),
            lambda x: np.concatenate([x * x, x[2:]]),
        ),
    ],
)
def test_each_way_in_and_out(function, reference):
    check_op(function, reference, [sample(3, 2)])


@pytest.mark.parametrize("width", [2, 100])
def test_long_loops_that_read_and_write_out_of_order(width):
    def shuffled(x):
        rows = new(x).unstack(x)

        def body(i, out):
            return i + 1, out.write(i * 7 % 200, rows.read(199 - i) * rows.read(i // 2))

        return tf.while_loop(lambda i, _: i < 200, body, (0, new(x)))[1].stack()

    def reference(x):
        i, out = np.arange(200), np.empty_like(x)
        out[i * 7 % 200] = x[199 - i] * x[i // 2]
        return out

    check_op(shuffled, reference, [sample(200, width)])


def test_a_stack_is_not_changed_by_later_writes(tier):
    @tf.function
    def history():
        def body(i, array, stacks):
            array = array.write(0, i)
            return i + 1, array, stacks.write(i, array.stack())

        start = 0, tf.TensorArray(tf.int32, 100, element_shape=[]).unstack(tf.range(100)), tf.TensorArray(tf.int32, 3)
        return tf.while_loop(lambda i, *_: i < 3, body, start)[2].stack()

    assert history().numpy()[:, :2].tolist() == [[0, 1], [1, 1], [2, 1]]


def test_a_function_keeps_an_eager_array_as_it_was_traced():
    array = tf.TensorArray(tf.float32, 1).write(0, 2.0)
    scale = tf.function(lambda x: x * array.read(0))
    x = tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = scale(x)
    array.write(0, 5.0)
    assert (float(y), float(tape.gradient(y, x)), float(array.read(0))) == (2, 2, 5)


def test_a_function_may_return_an_array():
    array = tf.function(lambda x: new(x).write(1, x))(tf.constant([1, 2]))
    assert array.write(0, [3, 4]).stack().numpy().tolist() == [[3, 4], [1, 2]]
    assert (array.stack().numpy().tolist(), int(array.size())) == ([[0, 0], [1, 2]], 2)


def test_second_derivatives_under_tensorflow_1(v1, session):
    x = v1.constant([1.0, 2.0, 3.0])
    rows = v1.TensorArray(tf.float32, 3).unstack(x)
    body = lambda i, out: (i + 1, out.write(2 - i, rows.read(i) ** 3))  # noqa: E731
    cubes = v1.while_loop(lambda i, _: i < 3, body, (0, v1.TensorArray(tf.float32, 3)))[1].stack()
    (first,) = v1.gradients(cubes, x)
    found = session.run([cubes, first, v1.gradients(first, x)[0]])
    assert [part.tolist() for part in found] == [[27, 8, 1], [3, 12, 27], [6, 12, 18]]


def test_gradient_arrays_add_up_writes(v1, session):
    array = v1.TensorArray(tf.float32, 2)
    written = array.grad("a").write(1, 2.0).write(1, 3.0)
    with v1.control_dependencies([written.flow]):
        found = array.grad("a").read(1)
    assert session.run([found, written.flow, array.close()]) == [5, 0, None]


def test_strings(v1, session):
    array = v1.TensorArray(tf.string, 3, infer_shape=False, clear_after_read=False).split(["a", "b", "c"], [2, 0, 1])
    assert [x.tolist() for x in session.run([array.read(2), array.concat()])] == [[b"c"], [b"a", b"b", b"c"]]
    assert session.run(v1.TensorArray(tf.string, 2).write(1, "x").stack()).tolist() == [b"", b"x"]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: tf.TensorArray(tf.float32, -1).size(), "negative"),
        (lambda: tf.TensorArray(tf.float32, 2).write(0, "a").stack(), "dtype"),
        (lambda: tf.TensorArray(tf.float32, 2).split([1.0], [2, -1]).concat(), "lengths"),
        (lambda: tf.TensorArray(tf.float32, 2).scatter([0], [1.0, 2.0]).stack(), "1 indices for 2 rows"),
        (lambda: tf.TensorArray(tf.float32, 1).write(0, 1.0).concat(), "scalar"),
        (lambda: tf.TensorArray(tf.float32, 1).write(0, 1.0).gather([1]), "1"),
        (lambda: tf.TensorArray(tf.float32, 0, dynamic_size=True).write(2**40, 1.0).size(), "at most"),
    ],
)
def test_bad_input(use, message):
    for run in (use, tf.function(use)):
        with pytest.raises(tf.errors.OpError, match=message):
            run()


def test_a_far_index_takes_no_memory_for_the_gap():
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(2**31 - 2, tf.ones([1000]))
    assert (int(array.size()), float(array.read(2**31 - 2)[0])) == (2**31 - 1, 1)


def test_spec():
    spec = tf.TensorArraySpec([None], tf.int32)
    assert spec == tf.TensorArraySpec.from_value(tf.TensorArray(tf.int32, 1, element_shape=[None]))
    assert spec.is_compatible_with(tf.TensorArray(tf.int32, 1).write(0, [1]))
    assert not spec.is_compatible_with(tf.TensorArray(tf.int32, 1).write(0, 1))


def test_the_old_array_may_be_read_after_a_write():
    def delayed(x):
        def body(i, array, total):
            written = array.write(1, x[i] * total).write(0, x[i])
            return i + 1, written, total * tf.cast(written.size(), x.dtype) + array.read(0)

        return tf.while_loop(lambda i, *_: i < 3, body, (0, new(x).unstack(x[1:]), x[0]))[2]

    arrays = [sample(3, 2)]
    x = arrays[0]
    assert_close(traced(delayed, arrays), [8 * x[0] + 4 * x[1] + 2 * x[0] + x[1]])


def test_branches_may_give_different_arrays(tier):
    @tf.function
    def chosen(first):
        array = tf.cond(
            first,
            lambda: tf.TensorArray(tf.int32, 1).write(0, [1, 2]),
            lambda: tf.TensorArray(tf.int32, 2).unstack([[3], [4]]),
        )
        return array.size(), array.stack()

    found = [[part.numpy().tolist() for part in chosen(tf.constant(first))] for first in (True, False)]
    assert found == [[1, [[1, 2]]], [2, [[3], [4]]]]


def test_a_fixed_size_is_static_and_never_stale():
    @tf.function
    def size_after(index):
        size = tf.TensorArray(tf.int32, 2).scatter([index], [1]).size()
        assert tf.get_static_value(size) == 2
        return size

    assert int(size_after(tf.constant(1))) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="dynamic_size"):
        size_after(tf.constant(5))
    with pytest.raises(ValueError, match="fn_output_signature"):
        tf.function(lambda: tf.map_fn(tf.size, tf.ones([2, 3])))()


def test_an_eager_write_settles_the_element_shape():
    array = tf.TensorArray(tf.float32, 2, element_shape=[None, 2]).write(0, tf.ones([3, 2]))
    assert array.element_shape == [3, 2]
    with pytest.raises(ValueError, match="infer_shape"):
        array.write(1, tf.ones([1, 2]))
