"""Variables in eager mode and in functions, and their memory."""

import copy
import gc
import mmap
import pickle
import threading
from pathlib import Path

import eddyflow as tf
import numpy as np
import pytest

v1 = tf.compat.v1
ROWS = tf.constant([3, 5, 7, 9, 3, 1])


def address(variable):
    return variable.value()._value(False).ctypes.data


def test_updates_chain_and_leave_earlier_reads_alone():
    v = tf.Variable(tf.zeros([1000]))
    before = v.read_value()
    v.assign_add(tf.ones([1000])).scatter_nd_add([[1]], [2.0])[2].assign(7.0)
    assert (v.numpy()[:4].tolist(), before.numpy().max()) == ([1, 3, 7, 1], 0)


def test_only_api_1_fills_a_shape_with_the_last_constant():
    assert v1.constant_initializer([1, 2])([3]).numpy().tolist() == [1, 2, 2]
    with pytest.raises(TypeError, match="do not fill"):
        tf.constant_initializer([1, 2])([3])


def test_a_shape_may_vary_only_if_that_was_asked_for():
    fixed, free = tf.Variable([1]), tf.Variable([1], shape=tf.TensorShape(None))
    with pytest.raises(ValueError, match="incompatible"):
        fixed.assign([1, 2])
    tf.function(lambda: free.assign([[1], [2]]).scatter_nd_add([[1, 0]], [5]))()
    assert free.sparse_read([1]).numpy().tolist() == [[7]]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
def test_a_copy_is_another_variable(duplicate):
    v = tf.Variable([1, 2], trainable=False)
    other = duplicate(v)
    v.assign([0, 0])
    assert copy.copy(v) is v
    assert (other.numpy().tolist(), other.trainable) == ([1, 2], False)


def test_no_update_is_lost_among_threads(tier):
    v = tf.Variable(np.zeros(100, np.int32))
    bump = tf.function(lambda: v.scatter_add(tf.IndexedSlices(1, ROWS)).assign_add(tf.ones([100], tf.int32)))
    threads = [threading.Thread(target=lambda: [bump() for _ in range(300)]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert v.numpy()[:4].tolist() == [900, 1800, 900, 2700]


def descend(table, persistent=False):
    with tf.GradientTape(persistent) as tape:
        loss = tf.nn.embedding_lookup(table, ROWS) ** 2
    table.scatter_sub(tape.gradient(loss, table))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
@pytest.mark.parametrize(
    "update",
    [
        descend,
        lambda table: descend(table, persistent=True),
        lambda table: table[ROWS[0]].assign(table[ROWS[1]] * 2),
        lambda table: tf.while_loop(
            lambda i: i < 3, lambda i: [table.scatter_nd_add([[i]], [table[i]]), [i + 1]][1], [0]
        ),
    ],
)
def test_a_sparse_update_does_not_copy_the_variable(tier, wrap, update):
    table = tf.Variable(tf.ones([1000, 4]))
    start = address(table)
    wrap(update)(table)
    assert (address(table), table.numpy().sum() != 4000) == (start, True)


def large(kind=tf.Variable):
    return kind(tf.ones([10_000_000]))


def under_a_tape():
    v = large()
    with tf.GradientTape() as tape:
        y = tf.reduce_sum(v * v)
    tape.gradient(y, v)


def in_a_session():
    with tf.Graph().as_default():
        v1.Session().run(large(v1.Variable).initializer)


def in_a_function():
    v = large()
    total = tf.function(lambda: tf.reduce_sum(v))
    with tf.GradientTape() as tape:
        y = total()
    tape.gradient(y, v)


class Model(tf.Module):
    def __init__(self):
        self.weights = large()

    @tf.function
    def first(self):
        return self.weights[0]


@tf.function
def first_of(v):
    return v[0]


def shared():
    return v1.get_variable("w", initializer=lambda: tf.ones([10_000_000]))[0]


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@pytest.mark.parametrize(
    "use",
    [
        lambda: large()[:2].assign([1, 2]),
        under_a_tape,
        in_a_session,
        in_a_function,
        lambda: Model().first(),
        lambda: first_of(large()),
        lambda: v1.wrap_function(shared, [])(),
        lambda: v1.make_template("t", shared)(),
        lambda: v1.train.AdamOptimizer().apply_gradients([(large(), large())]),
    ],
)
def test_memory_goes_with_the_last_owner_and_needs_no_cycle_collector(use):
    gc.collect()
    large()
    gc.disable()
    try:
        before = resident_bytes()
        use()
        assert resident_bytes() - before < 20e6
    finally:
        gc.enable()
