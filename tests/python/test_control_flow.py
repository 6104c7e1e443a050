import collections

import eddyflow as tf
import numpy as np
import pytest
from modes import assert_close, check_gradient, check_op, gradient_of, in_every_way, next_line, sample, traced

SCALAR, VECTOR = tf.TensorShape([]), tf.TensorShape([None])


def repeat(count, step, *state, invariants=None):
    invariants = invariants and (SCALAR, *invariants)
    return tf.while_loop(lambda i, *_: i < count, lambda i, *s: (i + 1, *step(i, *s)), (0, *state), invariants)[1:]


def grow(seed, count):
    def step(i, s):
        return [tf.concat([s, tf.cond(i % 2 == 0, lambda: s[-1:] * s[-2:-1], lambda: tf.tanh(s[-2:]))], 0)]

    return repeat(count, step, seed, invariants=[VECTOR])


def nested(x, w):
    def outer(i, h):
        def inner(j, g):
            return [tf.cond((i + j) % 3 == 0, lambda: tf.sin(g) * h, lambda: tf.tanh(tf.linalg.matvec(w, g)))]

        return repeat(i, inner, h + x)

    return repeat(4, outer, x)


def shrink(x):
    def step(rows, total):
        merged = tf.tanh(rows[1:] * rows[:-1] + 1)
        return merged, total + merged[tf.argmax(merged[:, 0])]

    return tf.while_loop(lambda rows, _: tf.shape(rows)[0] > 1, step, (x, x[0]), (tf.TensorShape([None, None]), VECTOR))


def loop_in_branch(x, count):
    return tf.cond(count > 1, lambda: repeat(count, lambda i, h: [tf.cos(h) * x[i]], x)[0], lambda: x * x)


def ragged_inner_loop(x):
    def outer(i, total):
        (longer,) = repeat(i, lambda j, s: [tf.concat([tf.sin(s), x * s[0]], 0)], x, invariants=[VECTOR])
        return [total * 0.5 + tf.reduce_sum(longer * longer)]

    return repeat(3, outer, x[0])


def trade_places(a, b):
    return repeat(5, lambda i, p, q, r: (q, p * r, p), a, b, a + b)


def change_rank(x):
    return repeat(3, lambda i, s: [tf.stack([s, tf.sin(s) * 2])], x, invariants=[tf.TensorShape(None)])


def gradient_inside(x, w):
    def step(i, q):
        with tf.GradientTape() as tape:
            tape.watch(q)
            energy = tf.reduce_sum(repeat(2, lambda j, h: [tf.sin(h * w)], q)[0])
        return [q - 0.1 * tape.gradient(energy, q)]

    return repeat(3, step, x)


def gradient_of_what_ran_outside(x, w, around):
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, w])
        (y,) = nested(x, w)
        y = tf.cond(y[0] < 9, lambda: tf.sin(y) * x, lambda: y)
        first = tape.gradient(y, x)

    def slope(seed):
        return tf.sin(tape.gradient([y, first], x, [seed, seed * seed]))

    return around(slope, x), slope(y)


def in_a_loop(function, x):
    return repeat(2, lambda i, h: [tf.cond(i > 0, lambda: function(h), lambda: h * 2)], x)


def in_a_branch(function, x):
    return [tf.cond(x[0] < limit, lambda: function(x), lambda: x) for limit in (-9, 9)]


PROGRAMS = {
    "grow": (grow, [sample(2), np.int32(5)]),
    "no iterations": (grow, [sample(2), np.int32(0)]),
    "nested": (nested, [sample(3), sample(3, 3)]),
    "shrink": (shrink, [sample(5, 3)]),
    "loop in a taken branch": (loop_in_branch, [sample(3), np.int32(3)]),
    "loop in another branch": (loop_in_branch, [sample(3), np.int32(1)]),
    "ragged inner loop": (ragged_inner_loop, [sample(2)]),
    "small values trade places": (trade_places, [sample(2), sample(2, seed=1)]),
    "large values trade places": (trade_places, [sample(99) / 2, sample(99, seed=1) / 2]),
    "changing rank": (change_rank, [sample(2)]),
    "gradient inside a body": (gradient_inside, [sample(3), sample(3, seed=1)]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_loops_and_their_first_two_derivatives(name):
    function, arrays = PROGRAMS[name]
    in_every_way(function, arrays)
    check_gradient(function, arrays)
    check_gradient(gradient_of(function), arrays)


@pytest.mark.parametrize("around", [in_a_loop, in_a_branch])
def test_a_gradient_inside_of_what_ran_outside_has_a_gradient(around):
    check_gradient(lambda x, w: gradient_of_what_ran_outside(x, w, around), [sample(3), sample(3, 3)], run=traced)


def test_a_third_derivative():
    check_gradient(gradient_of(gradient_of(grow)), [sample(2), np.int32(3)], run=traced)


def test_a_growing_loop_has_the_values_of_the_plain_one():
    def reference(s, count):
        for i in range(count):
            s = np.concatenate([s, s[-1:] * s[-2:-1] if i % 2 == 0 else np.tanh(s[-2:])])
        return s

    check_op(grow, reference, [sample(2), np.int32(100)], differentiable=False)


def test_growing_loops_may_be_nested_deeply(tier):
    def nest(depth, s):
        if depth == 0:
            return s
        return repeat(1, lambda i, s: [nest(depth - 1, tf.concat([s, s[:1]], 0))], s, invariants=[VECTOR])[0]

    assert tf.function(nest)(40, tf.ones([1])).shape == [41]


def test_an_update_in_place_spares_what_is_still_used():
    def shared(x):
        longer, doubled, same = repeat(
            3, lambda i, s, d, _: (tf.concat([s, d], 0), d * 2, d), x, x, x, invariants=[VECTOR] * 3
        )
        return x, longer, doubled, same

    x = sample(100)
    assert_close(in_every_way(shared, [x]), [x, np.concatenate([x, x, 2 * x, 4 * x]), 8 * x, 4 * x])


def test_a_mistake_in_a_branch_that_is_not_taken_is_harmless(v1, session):
    x, taken = v1.placeholder(tf.float32), v1.placeholder(tf.bool, [])
    y = v1.cond(taken, lambda: x[7], lambda: x[0])
    assert session.run(y, {x: [3, 4], taken: False}) == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 7"):
        session.run(y, {x: [3, 4], taken: True})


def test_structures_and_maximum_iterations(v1, session):
    State = collections.namedtuple("State", "a b")
    state = v1.while_loop(
        lambda s: True, lambda s: State(s.a + 1, {"x": s.b["x"] * 2}), [State(0, {"x": 1.0})], maximum_iterations=4
    )
    assert session.run(state) == State(4, {"x": 16})


def test_the_body_and_both_branches_are_built_once(v1, session):
    built = []

    def note(label, value):
        built.append(label)
        return value

    def body(i):
        return note("body", v1.cond(i < 2, lambda: note("then", i + 1), lambda: note("else", i + 3)))

    result = v1.while_loop(lambda i: i < 9, body, [0])
    assert (session.run(result), result.name, built) == (11, "while/Exit:0", ["then", "else", "body"])


def test_a_tensor_of_a_branch_may_be_used_outside_if_the_branch_is_taken(v1, session):
    taken, inside = v1.placeholder(tf.bool, []), []
    x = v1.constant(3.0)
    v1.cond(taken, lambda: inside.append(x * x) or x, lambda: x)
    outside = inside[0] + 1
    assert session.run([outside, v1.gradients(outside, x)[0]], {taken: True}) == [10, 6]
    with pytest.raises(tf.errors.InvalidArgumentError, match="did not take"):
        session.run(outside, {taken: False})


def test_a_tensor_of_a_loop_may_not_be_used_outside(v1, session):
    inside = []
    v1.while_loop(lambda i: i < 3, lambda i: inside.append(i * 2) or i + 1, [0])
    for use in (lambda: inside[0] + 1, lambda: session.run(inside[0])):
        with pytest.raises(ValueError, match="inside a loop"):
            use()


def test_a_change_of_shape_names_the_variable_and_the_fix(v1):
    with pytest.raises(
        ValueError, match=r"`loop_vars\[0\]\['h'\]` enters with shape \[1, 5\] and leaves with \[2, 5\].*\[None, 5\]"
    ) as caught:
        line = next_line()
        v1.while_loop(lambda s: True, lambda s: {"h": v1.tile(s["h"], [2, 1])}, [{"h": v1.zeros([1, 5])}])
    assert line in str(caught.value)


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda v1: v1.while_loop(lambda i: i < 3, lambda i: v1.to_float(i), [0]), TypeError),
        (lambda v1: v1.while_loop(lambda i, j: i < 3, lambda i, j: i, [0, 0]), ValueError),
        (lambda v1: v1.while_loop(lambda i: i + 3, lambda i: i, [0]), TypeError),
        (lambda v1: v1.cond(v1.constant(True), lambda: (1, 2), lambda: 1), ValueError),
        (lambda v1: v1.cond(v1.constant(True), lambda: 1, lambda: 1.0), ValueError),
        (lambda v1: v1.cond(v1.constant([True]), lambda: 1, lambda: 1), ValueError),
        (lambda v1: 1 if v1.constant(True) else 0, TypeError),
    ],
)
def test_the_graph_still_works_after_a_mistake(v1, session, mistake, error):
    with pytest.raises(error):
        mistake(v1)
    assert session.run(v1.constant(1) + 1) == 2
    assert v1.get_default_graph().as_graph_def().node[-1].op == "AddV2"


@pytest.mark.parametrize(
    ("state", "limit", "wanted"),
    [([0], None, 0), ([0], 3, 0), ([[0, 0]], None, [[0, 0]]), ([0, []], None, 0), ([0, []], 3, [0, []])],
)
def test_what_a_loop_of_one_value_returns(v1, session, state, limit, wanted):
    assert session.run(v1.while_loop(lambda *_: False, lambda *s: list(s), state, maximum_iterations=limit)) == wanted
