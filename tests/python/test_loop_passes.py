"""What the engine does to loops for speed changes no result."""

import threading

import eddyflow as tf
import numpy as np
import pytest
from modes import (
    TIERS,
    assert_same_bits,
    check_bits,
    check_gradient,
    eagerly,
    in_every_way,
    jit,
    repeat,
    sample,
    traced,
)


def masked(x, rows, count):
    def step(i, a, b, hits, done):
        inside = ~done & (a * a < 4)
        return b, tf.where(inside, a * b + x, a), hits + tf.cast(inside, tf.int32) * i, ~inside

    return repeat(count, step, x, x, tf.zeros_like(x, tf.int32), x > 1.9)


def reads_rows(x, rows, count):
    return repeat(count, lambda i, h, other: (tf.tanh(h) * rows[i % 3] + rows[i % 3, 0], x), x, x * 2)


def carries_a_scalar(x, rows, count):
    return repeat(count, lambda i, h, rate: (h * rate + tf.cast(i, h.dtype), rate * 0.5), x, x[0])


def depends_on_its_elements(x, rows, count):
    return repeat(count, lambda i, h: [h * 0.5 + h[1]], x)


@pytest.mark.parametrize("program", [masked, reads_rows, carries_a_scalar, depends_on_its_elements])
@pytest.mark.parametrize(
    ("size", "count", "dtype"), [(101, 9, np.float32), (4096, 30, np.float64), (96, 0, np.float32)]
)
def test_a_loop_over_independent_elements(program, size, count, dtype):
    arrays = [sample(size, dtype=dtype), sample(3, size, dtype=dtype), np.int32(count)]
    check_bits(program, arrays)


def test_such_a_loop_goes_on_after_a_poll_and_fails_where_it_should(tier):
    count_up = tf.function(lambda x, rows, count: repeat(count, lambda i, h: [h + rows[i]], x)[0])
    x = tf.zeros([300_000])
    assert set(count_up(x, tf.ones([2000]), tf.constant(2000)).numpy()) == {2000}
    assert not x.numpy().any()
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 2000 is out of bounds"):
        count_up(x, tf.ones([2000]), tf.constant(2001))


@pytest.mark.parametrize(("rows", "size"), [(1, 23), (1, 300), (2, 70), (7, 41), (160, 270)])
def test_packed_weights_give_the_bits_of_plain_products(rows, size):
    def program(h, w):
        def step(i, h, column):
            return tf.matmul(h @ w, w, transpose_b=True), w @ tf.matmul(w, column, transpose_a=True)

        return repeat(3, step, h, tf.transpose(h[:1]))

    for dtype in (np.float32, np.float64):
        arrays = [sample(rows, size, dtype=dtype), sample(size, size + 2, dtype=dtype) / size]
        check_bits(program, arrays)


@pytest.mark.parametrize("rows", [1, 5])
def test_some_columns_of_a_product(rows):
    def program(h, w):
        return repeat(3, lambda i, h: [tf.matmul(h, w, transpose_b=True)[:, 7:37]], h), (h @ w[:30])[:, 2:9:2]

    arrays = [sample(rows, 30), sample(41, 30) / 9]
    check_bits(program, arrays)


def test_the_gradient_of_a_loops_weights():
    def program(xs, w, u):
        return tf.scan(lambda h, x: tf.cond(x[0, 0] > 0, lambda: tf.tanh(h @ w), lambda: h) + u @ x * 0.1, xs)

    check_gradient(program, [sample(5, 24, 24), sample(24, 24) / 9, sample(24, 24)])


@pytest.mark.parametrize("count", [0, 1, 4])
def test_a_value_that_only_the_last_iteration_needs(count):
    def program(x, count):
        def step(i, h, loss, last, table):
            table = tf.tensor_scatter_nd_add(table, [[i]], [h[0]])
            return h * 0.5, tf.reduce_sum(tf.exp(h)), table * 2 + h, table

        return repeat(count, step, x, x[0], x, x)

    arrays = [sample(200), np.int32(count)]
    check_bits(program, arrays)


def updating(table, total, other, indices):
    def step(i, seen):
        before = table.read_value()
        table.scatter_nd_add([[indices[i]]], [total + 1])
        tf.cond(i % 3 == 0, lambda: total.assign_add(before[0]).value(), lambda: other.assign(total * 0.5).value())
        tf.cond(i % 50 == 0, lambda: table.assign(table * 0.25).value(), lambda: before)
        return [seen + before[indices[i]] + other]

    return tf.while_loop(lambda i, _: (i < 300) & (total < 1e30), lambda i, s: (i + 1, *step(i, s)), (0, 0.0))[1]


@pytest.mark.parametrize("size", [4, 100])
@pytest.mark.parametrize("fails_at", [None, 0, 123])
def test_variables_hold_every_write_of_a_loop_even_if_it_fails(size, fails_at):
    indices = np.arange(300, dtype=np.int32) % size
    if fails_at is not None:
        indices[fails_at] = size

    def outcome(run):
        variables = tf.Variable(tf.ones([size])), tf.Variable(0.0), tf.Variable(2.0)
        held = variables[0].read_value()
        try:
            results = run(lambda given: updating(*variables, given), [indices])
        except tf.errors.InvalidArgumentError:
            results = []
        assert held.numpy().tolist() == [1] * size
        return results + [np.asarray(variable.numpy()) for variable in variables]

    wanted = outcome(eagerly)
    for tier in TIERS:
        with jit(tier):
            assert_same_bits(outcome(traced), wanted)


def test_loops_on_many_threads_lose_no_update(tier):
    first, second = tf.Variable(0), tf.Variable(tf.zeros([100], tf.int32))

    @tf.function
    def count(a, b):
        for _ in tf.range(20_000):
            a.assign_add(tf.ones_like(a))
            b.assign_add(tf.ones_like(b))

    threads = [threading.Thread(target=count, args=pair) for pair in [(first, second), (second, first)] * 2]
    for thread in threads:
        thread.start()
    for _ in range(100):
        first.assign_add(1)
    for thread in threads:
        thread.join()
    assert (first.numpy(), set(second.numpy())) == (80_100, {80_000})


def test_rows_written_in_any_order_leave_an_earlier_array_alone():
    def program(order):
        def step(i, array, early, stacked):
            array = array.write(order[i], [i, -i])
            return array, *tf.cond(i == 5, lambda: (array, array.stack()), lambda: (early, stacked))

        empty = tf.TensorArray(tf.int32, 6, element_shape=[2])
        array, early, stacked = repeat(tf.size(order), step, empty, empty, empty.stack())
        return array.stack()[:, 0], early.stack()[:, 0], stacked[:, 0]

    for tier in TIERS:
        with jit(tier):
            final, early, stacked = traced(program, [np.int32([3, 1, 1, 0, 3, 1, 2, 5, 3])])
        assert final.tolist() == [3, 5, 6, 8, 0, 7]
        assert early.tolist() == stacked.tolist() == [3, 5, 0, 4, 0, 0]


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint8])
def test_flooring_by_a_power_of_two(dtype):
    x = np.arange(-9, 10).astype(dtype)
    assert_same_bits(in_every_way(lambda x: [x // 4, x % 4, x // 1, x % 1], [x]), [x // 4, x % 4, x, x * 0])


@pytest.mark.parametrize("size", [0, 1000])
def test_a_timeout_stops_interchanged_and_leasing_loops(v1, session, size):
    count = v1.Variable(0.0)
    endless = [
        v1.while_loop(lambda i, _: i >= 0, lambda i, h: (i * 1, h * 0.5 + 1), (0, v1.zeros([size]))),
        v1.while_loop(lambda h: h >= 0, lambda h: [v1.assign_add(count, 1.0)], [0.0]),
    ]
    session.run(count.initializer)
    for loop in endless:
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(loop, options=v1.RunOptions(timeout_in_ms=30))
    assert session.run(count) > 0


def test_such_a_loop_leaves_off_once_its_elements_have_settled():
    def program(x, count):
        def step(i, z, hits):
            inside = z < 100
            return tf.where(inside, z * x + 1, z), hits + tf.cast(inside, tf.int32)

        return repeat(count, step, x, tf.zeros_like(x, tf.int32))

    check_bits(program, [np.linspace(0.9, 3, 1000, dtype=np.float32), np.int32(300)])


@pytest.mark.parametrize("count", [1, 21, 22, 70])
def test_a_weights_gradient_is_summed_several_iterations_at_a_time(count):
    def program(xs, w):
        return tf.scan(lambda h, x: tf.tanh(tf.tanh(h @ w) @ w + x), xs, xs[0])

    check_gradient(program, [sample(count, 3, 64), sample(64, 64) / 16])


@pytest.mark.parametrize("count", [0, 1, 45])
@pytest.mark.parametrize("start", [0, 3])
def test_keys_and_values_grow_in_place(count, start):
    def program(past, x, count):
        def step(i, x, keys, values):
            keys = tf.concat([keys, x], 1)
            values = tf.concat([values, tf.sin(x)[..., None]], 2)
            mix = tf.nn.softmax(tf.matmul(x, keys, transpose_b=True)) @ keys
            return i + 1, tf.tanh(mix + tf.reduce_sum(values, 2)[..., 0][:, None]), keys, values

        shapes = [tf.TensorShape(dims) for dims in ([], [None, 1, None], [None] * 3, [None, 1, None, 1])]
        values = tf.zeros([tf.shape(x)[0], 1, 0, 1], x.dtype)
        return tf.while_loop(lambda i, *_: i < count, step, (0, x, past, values), shape_invariants=tuple(shapes))

    arrays = [sample(4, start, 10), sample(4, 1, 10), np.int32(count)]
    for tier in TIERS:
        with jit(tier):
            assert_same_bits(traced(program, arrays), eagerly(program, arrays))
    check_gradient(program, arrays, run=traced)


def filled(api, rows, count, size):
    array = api.TensorArray(rows.dtype, size, element_shape=rows.shape[1:])
    return api.while_loop(lambda i, _: i < count, lambda i, a: (i + 1, a.write(i, rows[i] * 2)), (0, array))[1].stack()


@pytest.mark.parametrize("shape", [(), (3,), (20, 30)])
@pytest.mark.parametrize(("count", "size"), [(0, 0), (0, 2), (4, 6), (6, 6)])
def test_what_a_loop_leaves_unwritten_is_zero(tier, shape, count, size):
    rows = sample(7, *shape)
    wanted = np.concatenate([rows[:count] * 2, np.zeros([size - count, *shape])])
    assert_same_bits(traced(lambda *xs: filled(tf, *xs), [rows, np.int32(count), np.int32(size)]), [wanted])


def test_a_loop_cannot_overfill_an_array(tier):
    program = tf.function(lambda *xs: filled(tf, *xs))
    with pytest.raises(tf.errors.InvalidArgumentError, match="modify element 4 in a list with 4 elements"):
        program(sample(7), np.int32(5), np.int32(4))
    with pytest.raises(tf.errors.InvalidArgumentError, match="-1"):
        program(sample(7), np.int32(0), np.int32(-1))


def test_nor_under_the_first_api(v1, session):
    size = v1.placeholder(tf.int32, [])
    stacked = filled(v1, v1.range(7.0), 5, size)
    assert session.run(stacked, {size: 6}).tolist() == [0, 2, 4, 6, 8, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 4 but array is not resizeable and size is: 4"):
        session.run(stacked, {size: 4})
