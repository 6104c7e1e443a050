import collections

import eddyflow as tf
import numpy as np
import pytest
from modes import check_op, in_every_way, sample

Pair = collections.namedtuple("Pair", "total count")


def scanned(fn, rows, state, reverse=False):
    rows = list(rows[::-1] if reverse else rows)
    states = [rows.pop(0)] if state is None else []
    for row in rows:
        states.append(fn(states[-1] if states else state, row))
    return np.stack(states[::-1] if reverse else states)


def step(state, row):
    return state * row + 0.5


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(reverse):
    check_op(
        lambda x, h: (tf.scan(step, x, h, reverse=reverse), tf.scan(step, x, reverse=reverse)),
        lambda x, h: (scanned(step, x, h, reverse), scanned(step, x, None, reverse)),
        [sample(4, 3), sample(3)],
    )


def test_folds():
    check_op(
        lambda x, h: (tf.foldl(step, x, h), tf.foldl(step, x), tf.foldr(step, x, h), tf.foldr(step, x)),
        lambda x, h: (
            [scanned(step, x, state)[-1] for state in (h, None)]
            + [scanned(step, x, state, reverse=True)[0] for state in (h, None)]
        ),
        [sample(4, 3), sample(3)],
    )


def test_nested_maps():
    check_op(
        lambda x, w: tf.map_fn(lambda row: tf.map_fn(lambda v: tf.tanh(v * w), row), x),
        lambda x, w: np.tanh(x[..., None] * w),
        [sample(3, 2), sample(2)],
    )


def test_structures_go_in_and_come_out():
    def run(x, y):
        pairs = tf.scan(lambda s, row: Pair(s.total + row["x"] * row["y"], s.count + 1), {"x": x, "y": y}, Pair(0.0, 0))
        assert isinstance(pairs, Pair)
        signature = {"big": tf.bool, "both": tf.TensorSpec([2], tf.float32)}
        return pairs, tf.map_fn(lambda r: {"big": r[0] > 1, "both": tf.stack(r)}, (x, y), fn_output_signature=signature)

    got = in_every_way(run, [np.float32([1, 2]), np.float32([3, 4])])
    assert [x.tolist() for x in got] == [[3, 11], [1, 2], [False, True], [[1, 3], [2, 4]]]


def test_static_shapes(v1):
    x = v1.placeholder(tf.float32, [5, None, 3])
    assert v1.map_fn(lambda row: row[0], x).shape.as_list() == [5, 3]
    assert v1.scan(step, x).shape.as_list() == [5, None, 3]
    assert v1.foldr(step, x).shape.as_list() == [None, 3]
    assert v1.map_fn(lambda row: row, x, infer_shape=False).shape.ndims is None
    assert v1.map_fn(lambda row: row, v1.placeholder(tf.float32, [None, 2])).shape.as_list() == [None, 2]


def test_without_back_prop_there_is_no_gradient(v1):
    x = v1.ones([2])
    for loop in (v1.scan, v1.foldl, v1.foldr):
        assert v1.gradients(loop(step, x, back_prop=False), x) == [None]
    assert v1.gradients(v1.map_fn(v1.exp, x, back_prop=False), x) == [None]


def test_a_variable_made_inside_is_made_once(v1, session):
    doubled = v1.map_fn(lambda x: x * v1.get_variable("two", initializer=2), v1.range(3))
    session.run(v1.global_variables_initializer())
    assert ([v.name for v in v1.global_variables()], session.run(doubled).tolist()) == (["two:0"], [0, 2, 4])


def test_the_rows_of_a_variable_are_those_before_the_loop(v1, session):
    v = v1.Variable([1, 2, 3])

    def read_after_clearing(x):
        with v1.control_dependencies([v.assign([0, 0, 0])]):
            return v1.identity(x)

    session.run(v.initializer)
    assert session.run(v1.map_fn(read_after_clearing, v)).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tf.map_fn(3, tf.ones(2)), TypeError, "callable"),
        (lambda: tf.map_fn(tf.exp, [1.0, 2.0]), ValueError, "not scalars"),
        (lambda: tf.map_fn(tf.exp, []), ValueError, "empty"),
        (lambda: tf.scan(step, (tf.ones(2), tf.ones(3))), ValueError, "equally many rows"),
        (lambda: tf.map_fn(lambda x: (x, x), tf.ones(2)), ValueError, "fn_output_signature"),
        (lambda: tf.scan(lambda s, x: (s, x), tf.ones(2), 0.0), ValueError, "structure of `initializer`"),
    ],
)
def test_mistakes_are_named(call, error, message):
    for run in (call, tf.function(call)):
        with pytest.raises(error, match=message):
            run()
