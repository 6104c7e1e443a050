import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, sample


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
