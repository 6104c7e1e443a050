import copy
import gc
import pickle
import weakref

import eddyflow as tf
import numpy as np
import pytest


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, tf.int32),
        (2**40, tf.int64),
        ([1, 2.5], tf.float32),
        (True, tf.bool),
        ("a", tf.string),
        ([], tf.float32),
        (np.zeros(2), tf.float64),
        (np.int64(1), tf.int64),
        ([np.zeros(2), np.ones(2)], tf.float64),
        (np.ones(2, ">f4"), tf.float32),
        (tf.TensorShape([2, 3]), tf.int32),
        ([1, tf.constant(2.0, tf.float64)], tf.float64),
    ],
)
def test_natural_dtypes(value, dtype):
    assert tf.convert_to_tensor(value).dtype == dtype


def test_numbers_and_arrays_take_the_dtype_of_a_tensor():
    x = tf.constant([1.0], tf.float64)
    assert (x + 0.1).numpy()[0] == 1.1
    assert (np.ones(1) * tf.constant([2.0])).dtype == tf.float32
    assert (tf.constant(1) / 2).dtype == tf.float64


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: tf.constant(1) + 1.5, tf.errors.InvalidArgumentError),
        (lambda: tf.constant(1) + tf.constant(1.0), tf.errors.InvalidArgumentError),
        (lambda: tf.constant(1.5, tf.int32), TypeError),
        (lambda: tf.constant([[1], [2, 3]]), ValueError),
        (lambda: tf.constant(None), ValueError),
        (lambda: tf.constant([1, 2], shape=[3]), TypeError),
        (lambda: tf.exp(tf.constant(1, tf.float16)), tf.errors.UnimplementedError),
        (lambda: tf.constant("a") * tf.constant("b"), tf.errors.UnimplementedError),
        (lambda: hash(tf.constant(1)), TypeError),
        (lambda: tf.constant([1]).assign([2]), AttributeError),
    ],
)
def test_refusals(make, error):
    with pytest.raises(error):
        make()


def test_printed_forms():
    assert str(tf.constant([1, 2])) == "tf.Tensor([1 2], shape=(2,), dtype=int32)"
    assert repr(tf.constant(1.5)) == "<tf.Tensor: shape=(), dtype=float32, numpy=1.5>"
    assert repr(tf.Variable([[1], [2]])).endswith(
        "shape=(2, 1) dtype=int32, numpy=\narray([[1],\n       [2]], dtype=int32)>"
    )
    assert f"{tf.constant(0.25):.1%} {tf.zeros([2, 3]).shape!r}" == "25.0% TensorShape([2, 3])"


def test_numpy_never_writes_through():
    v = tf.Variable(np.zeros(100))
    x = v.read_value()
    seen = np.asarray(x)
    v.numpy()[0] = x.numpy()[0] = 5
    v.assign_add(np.ones(100))
    assert (seen[0], x.numpy()[0], v.numpy()[0], seen.flags.writeable) == (0, 0, 1, False)


def test_sliced_assignment():
    v = tf.Variable(np.zeros([3, 4], np.float32))
    v[1].assign([1, 2, 3, 4])
    v[:, -1].assign(9)
    v[2, ::-2].assign([7, 8])
    assert v.numpy().tolist() == [[0, 0, 0, 9], [1, 2, 3, 9], [0, 8, 0, 7]]
    with pytest.raises(TypeError):
        v[0] = 1


def test_a_refused_update_changes_nothing():
    v = tf.Variable([1.0, 2.0])
    for update, error in [
        (lambda: v.assign([1.0]), ValueError),
        (lambda: v.assign(tf.constant([1, 2])), ValueError),
        (lambda: v.assign_add([1.0]), tf.errors.InvalidArgumentError),
        (lambda: v[:1].assign([1.0, 2.0]), tf.errors.InvalidArgumentError),
    ]:
        with pytest.raises(error):
            update()
    assert v.assign_sub([1, 1]).numpy().tolist() == [0, 1]


def test_an_update_gives_the_variable_and_augmented_assignment_is_refused():
    v = tf.Variable(1.0)
    updated = v.assign_add(1)
    updated.assign_add(1)
    assert (repr(updated), float(v)) == ("<tf.Variable 'UnreadVariable' shape=() dtype=float32, numpy=3.0>", 3)
    with pytest.raises(RuntimeError, match="assign_add"):
        v += 1


def test_equality_compares_elements():
    x = tf.constant([1, 2])
    assert (x == 2).numpy().tolist() == [False, True]
    assert [bool(x == tf.constant([1, 2, 3])), bool(x != [1, 2, 3]), x in [None]] == [False, True, False]
    assert f"{x}" == "[1 2]"


def test_live_variables_are_listed_and_named_apart():
    kept = [tf.Variable(0.0, name="twin") for _ in range(2)] + [tf.Variable(0, name="twin", trainable=False)]
    assert [v.name for v in tf.trainable_variables("twin")] == ["twin:0", "twin_1:0"]
    gone = weakref.ref(kept[0])
    del kept
    gc.collect()
    assert (gone(), tf.trainable_variables("twin"), tf.Variable(0, name="twin").name) == (None, [], "twin:0")


def test_copies_are_independent():
    v = tf.Variable([1.0])
    for twin in (copy.deepcopy(v), pickle.loads(pickle.dumps(v))):
        assert (twin.assign_add([1.0]).numpy()[0], v.numpy()[0]) == (2, 1)


def test_the_tape_follows_trainable_and_watched():
    trained, frozen, watched, plain = (
        tf.Variable(2.0),
        tf.Variable(3.0, trainable=False),
        tf.constant(5.0),
        tf.constant(7.0),
    )
    with tf.GradientTape() as tape:
        tape.watch(watched)
        y = trained * frozen * watched * plain
        with tape.stop_recording():
            ignored = trained * 100
        y += ignored
    assert [v is trained for v in tape.watched_variables()] == [True]
    found = tape.gradient(y, {"a": [trained, frozen], "b": (watched, plain)})
    assert tf.nest.map_structure(lambda g: g and float(g), found) == {"a": [105, None], "b": (42, None)}
    with pytest.raises(RuntimeError, match="persistent"):
        tape.gradient(y, trained)


def test_the_tape_keeps_the_value_that_was_read():
    v = tf.Variable(np.full(100, 3.0))
    with tf.GradientTape(persistent=True) as tape:
        y = v * v
        v.assign_add(np.ones(100))
    assert tape.gradient(y, v).numpy()[0] == 6
    assert tape.gradient(y, v, output_gradients=np.full(100, 2.0)).numpy()[0] == 12


def test_modules_find_their_variables():
    class Layer(tf.Module):
        def __init__(self, inner=None):
            super().__init__()
            self.inner = {"layer": inner}
            with self.name_scope:
                self.w = [tf.Variable(1.0, name="w"), tf.Variable(0, trainable=False, name="n")]

    model = Layer(Layer())
    assert [v.name for v in model.variables] == ["layer/w:0", "layer/n:0"] * 2
    assert model.variables[0] is model.w[0]
    assert (len(model.trainable_variables), model.submodules) == (2, (model.inner["layer"],))
