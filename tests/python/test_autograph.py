import collections
import functools
import itertools
import traceback
from types import SimpleNamespace

import eddyflow as tf
import numpy as np
import pytest
from modes import check_gradient, sample

pytestmark = pytest.mark.usefixtures("tier")
Pair = collections.namedtuple("Pair", "first second")


def plain(value):
    return tf.nest.map_structure(lambda leaf: None if leaf is None else np.asarray(leaf).tolist(), value)


def agrees(*inputs):
    """Makes a test of a function: for each input, tracing it must give what running it eagerly does."""

    def make_test(function):
        def test():
            traced = tf.function(function, reduce_retracing=True)
            for value in inputs:
                assert plain(traced(tf.constant(value))) == plain(function(tf.constant(value)))

        return test

    return make_test


# Branches


@agrees(-1, 0, 3)
def test_branches_hand_on_structures(x):
    if x > 0:
        result, scale = {"pair": Pair(x, 1), "name": None}, 2
    elif x:
        result, scale = {"name": None, "pair": Pair(-x, x)}, 2
    else:
        result, scale = {"pair": Pair(7, 8), "name": None}, 2
    return result, [x] * scale


@agrees(-1.5, 2.0)
def test_a_python_number_takes_the_dtype_of_the_other_branch(x):
    wide = tf.cast(x, tf.float64)
    return (0 if x > 0 else wide) + (wide if x > 0 else 1), 1 if x > 0 else 2.5


@agrees(0, 2, 5)
def test_boolean_operators_skip_their_right_side(i):
    values = tf.constant([1, 0, 3])
    return i < 3 and values[i] > 1, i >= 3 or values[i] > 1, not i, i or 9, 0 < i < 3, i in (2, 3), i not in values


@agrees(-1, 1)
def test_a_branch_that_leaves_need_not_define_what_follows(x):
    with tf.name_scope("block"):
        if x > 0:
            if x > 5:
                return x * 2
            y = x + 1
        else:
            return -x
    return y


@agrees(0, 1)
def test_finally_runs_and_may_take_over(x):
    box = SimpleNamespace(value=0)

    def inner():
        try:
            return 2
        finally:
            box.value += 10
            if x > 0:
                return 1  # noqa: B012

    return inner(), box.value


# Loops


@agrees(1, 6, 27)
def test_while_with_break_continue_and_else(n):
    steps = odd = 0
    while n != 1:
        steps += 1
        if steps > 50:
            break
        if n % 2 == 0:
            n //= 2
            continue
        n, odd = 3 * n + 1, odd + 1
    else:
        odd = -odd
    return steps, odd


@agrees(8, 13, 24)
def test_return_leaves_nested_loops(start):
    for a in tf.range(2, 5):
        for b in range(a, start):
            if a * b == start:
                return tf.stack([a, b])
    return tf.zeros([1], tf.int32)


@agrees(0, 1, 7)
def test_ranges_of_every_direction(n):
    total = 0
    for i in range(n, 3):
        total = total * 2 + i
    for i in range(n, -2, -3):
        total = total * 2 + i
    for i in tf.range(2**31 - 9 + n, 2**31 - 1, 2**30):
        total += i % 10
    for x in tf.range(0.5, float(n) + 1):
        total += int(x * 2)
    return total


@agrees([3, 1], [5, 2, 9], [4])
def test_enumerate_zip_and_reversed(xs):
    total = 0
    for i, (a, b, c) in enumerate(zip(xs, reversed(xs), range(1, 3), strict=False), start=4):
        total = total * 7 + i * a - b * c
    return total


@agrees([3, 1], [5, 2, 9])
def test_builtins(xs):
    first = xs[0]
    numbers = len(xs), abs(-first), min(xs), max(first, 4), min([4, first]), sum(xs), float(first) / 2, int(first / 2)
    return numbers, bool(first - 3), any(xs > 8), all(first > k for k in (1, 4))


@agrees(0, 3, 100)
def test_a_tensor_may_break_a_python_loop(limit):
    total = tf.constant(0)
    for count, step in enumerate([lambda x: x + 2, lambda x: x * 3, lambda x: x - 1]):  # noqa: B007
        if total >= limit:
            break
        total = step(total)
    return total, count


@agrees(0.3, 40.0)
def test_a_python_while_may_turn_into_a_tensor_loop(x):
    while True:
        half = x / 2
        if half < 1:
            break
        x = half
    return half


@agrees(1, 4)
def test_shapes_widen_by_themselves(n):
    row, anything = tf.zeros([0], tf.int32), tf.constant(1)
    for i in tf.range(n):
        row, anything = tf.concat([row, [i]], 0), tf.stack([anything, anything + 1])
    return row, anything


@agrees([1.5, 2.0], [4.0])
def test_a_python_number_takes_the_dtype_that_the_body_gives_it(xs):
    total, count = 0, 0
    for x in tf.cast(xs, tf.float64):
        total += x
        count += 1
    return total, count


@agrees([1, 4, 9], [2], np.int32([]))
def test_the_first_iteration_may_find_none(xs):
    previous, total = None, 0
    for x in xs:
        if previous is not None:
            total += (x - previous) * x
        previous = x
    return total


@agrees(0, 3)
def test_attributes_items_and_outer_variables_are_loop_state(n):
    box, counts, cells, key, calls = SimpleNamespace(h=1), {"a": 0, "b": 5}, [1, 2], "a", 0

    def count():
        nonlocal calls
        calls += 2

    for i in tf.range(n):
        box.h *= 2
        cells[1] += i
        counts[key] += 10
        for name in counts:
            counts[name] += 1
        count()
    return box.h, counts, cells, calls


class Cell:
    def __init__(self):
        self.state, self.history, self.__rate = tf.constant(1), [], 3

    def step(self, x):
        scratch = {"x": 0}
        scratch["x"] += x
        if x % 2 == 0:
            self.state = self.state * self.__rate + scratch["x"]
        self.history.append(self.state)


class SubCell(Cell):
    def __call__(self, x):
        if x != 1:
            super().step(x)


@agrees(1, 5)
def test_what_a_called_method_changes_is_loop_state(n):
    cell = SubCell()
    for i in tf.range(n):
        cell(i)
    return cell.state, tf.stack(cell.history)


TOTAL = 0


def add_to_total(x, seen):
    global TOTAL
    TOTAL = TOTAL * 2 + x
    seen += [x]


@agrees(1, 5)
def test_a_called_function_may_change_a_global_or_extend_a_list(n):
    global TOTAL
    TOTAL, seen = 1, []
    for i in tf.range(n):
        add_to_total(i, seen)
    return TOTAL, seen


@agrees(0, 2)
def test_what_a_nested_graph_leaves_behind_is_no_loop_state(n):
    log = SimpleNamespace(last=0)

    def remember(record, x):
        record.last = x + 1
        return x

    for _ in tf.range(n):
        n = tf.cond(n > 0, functools.partial(remember, log, n), lambda: 0) + 1
    return n


def test_a_nested_function_follows_a_loop_that_is_traced_again():
    @tf.function
    def grow(row):
        doubled = tf.function(lambda: tf.concat([row, row], 0))
        for _ in tf.range(2):
            row = doubled()
        return row

    assert grow(tf.ones([1])).shape == [4]


def clipped(limit, x):
    return limit if x > limit else x


class Scoped(tf.Module):
    @tf.Module.with_name_scope
    def __call__(self, x):
        return clipped(1, x)


@agrees([1, 7])
def test_whatever_is_called_is_converted(xs):
    twice = lambda x: x * 2 if x > 1 else x  # noqa: E731
    return (
        twice(xs[1]),
        functools.partial(clipped, 3)(xs[1]),
        Scoped()(xs[1]),
        tf.map_fn(functools.partial(clipped, 5), xs),
    )


def test_loop_options():
    @tf.function
    def grow(n):
        row = tf.zeros([1])
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(maximum_iterations=3, shape_invariants=[(row, [None])])
            traces.append(row.shape.as_list())
            row = tf.concat([row, row], 0)
        return tf.size(row)

    traces = []
    assert ([int(grow(tf.constant(n))) for n in (1, 9)], traces) == ([2, 8], [[None]])


def test_a_variable_made_in_a_loop_needs_an_iteration():
    @tf.function
    def last_square(n):
        while n > 0:
            square = n * n
            n -= 2
        return square

    assert int(last_square(tf.constant(6))) == 4
    with pytest.raises(tf.errors.InvalidArgumentError, match="at least once to initialize square"):
        last_square(tf.constant(0))


def test_a_layer_may_make_its_variables_in_a_loop():
    layer = SimpleNamespace(weight=None)

    def apply(x):
        if layer.weight is None:
            layer.weight = tf.Variable(3.0)
        return x * layer.weight

    @tf.function
    def repeat(x):
        while x < 20:
            x = apply(x)
        return x

    assert (float(repeat(tf.constant(1.0))), float(layer.weight)) == (27, 3)


def test_gradients_pass_through_jumps_and_lists():
    @tf.function
    def walk(x):
        seen = []
        for i in tf.range(6):
            if i == 1:
                continue
            x = tf.sin(x) * x + 1
            seen.append(x)
            if i > 3:
                return tf.stack(seen) * seen[0]
        return tf.stack(seen)

    check_gradient(walk, [sample(3)])


def test_a_converted_function_builds_a_sessions_graph(v1, session):
    def halvings(n):
        count = 0
        while n > 1:
            n, count = n // 2, count + 1
        return count

    converted, n = tf.autograph.to_graph(halvings), v1.placeholder(tf.int32, [])
    assert (session.run(converted(n), {n: 40}), converted(40)) == (5, 5)
    assert tf.autograph.to_code(halvings).startswith("def tf__halvings(n):")


# Lists


@agrees(1, 4)
def test_a_list_grows_in_a_loop(n):
    items = alias = [tf.constant([1, 1])]
    for i in tf.range(n):
        if i != 2:
            items.append(items[-1] + i)
        items += [alias[0] * len(items)]
    items[0] = items[1]
    joined = tf.concat(items, 0), tf.stack(alias, axis=1), tf.add_n(items), tf.reduce_max(items), tf.stack(items[1:])
    return joined, items


@agrees(1, 4)
def test_the_items_of_a_list_may_differ_in_length(n):
    rows, pairs = [], []
    for i in tf.range(n):
        rows.append(tf.range(i + 1))
        pairs.append((i, float(i)))
    total = 0.0
    for k, (i, x) in enumerate(pairs + pairs):
        total += float(i * k) * x
    return tf.concat(rows, 0), total


@agrees(1, 6)
def test_a_list_is_a_stack(n):
    pending, leaves = [n], 0
    while pending:
        top = pending.pop()
        if top < 2:
            leaves += 1
        else:
            pending.extend([top - 1, top - 2])
    return leaves


def test_a_list_that_stays_empty_stacks_to_no_rows():
    @tf.function
    def rows(n):
        items = []
        for _ in tf.range(n):
            items.append(tf.ones([2]))
        return tf.stack(items)

    assert rows(tf.constant(0)).shape == (0, 2)


# Errors


def changes_dtype(x):
    for _ in tf.range(2):
        x = tf.cast(x, tf.float32)
    return x


def changes_structure(x):
    state = {"h": x}
    while x > 0:
        state = {"h": (x, x)}
    return state


def breaks_invariant(x):
    row = tf.zeros([1])
    while x > 0:
        tf.autograph.experimental.set_loop_options(shape_invariants=[(row, [1])])
        row = tf.zeros([2])
    return row


def defines_on_one_side(x):
    if x > 0:
        y = 1
    return y


def returns_on_one_side(x):
    if x > 0:
        return x


def reads_too_soon(x):
    if x > 0:
        y = y + 1  # noqa: F821, F841
    return x


def branches_on_a_vector(x):
    return 1 if tf.stack([x, x]) > 0 else 2


def catches_a_guarded_raise(x):
    try:
        if x > 0:
            raise KeyError
    except KeyError:
        return 1
    return 2


def sorts_a_grown_list(x):
    items = []
    for i in tf.range(x):
        items += [i]
    return sorted(items)


def breaks_a_named_iterator(x):
    numbers = itertools.count()
    for number in numbers:
        if number > x:
            break


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (changes_dtype, TypeError, "'x' has dtype int32 before the loop, but dtype float32 after one iteration. Use"),
        (changes_structure, TypeError, r"'state\['h'\]' is a tensor before the loop, but is a tuple of 2 after"),
        (breaks_invariant, ValueError, r"'row' has the shape invariant \(1,\) before the loop, but shape \(2,\)"),
        (defines_on_one_side, ValueError, "'y' is 1 in the `if` branch, but is undefined in the `else` branch"),
        (returns_on_one_side, ValueError, "must also have a return"),
        (reads_too_soon, UnboundLocalError, "'y'"),
        (branches_on_a_vector, ValueError, r"must be a scalar, but this one has shape \(2,\)"),
        (catches_a_guarded_raise, NotImplementedError, "cannot be caught"),
        (sorts_a_grown_list, TypeError, "length is not known"),
        (breaks_a_named_iterator, NotImplementedError, "Python iterator"),
    ],
)
def test_errors_say_what_is_wrong(function, kind, message):
    with pytest.raises(kind, match=message):
        tf.function(function)(tf.constant(1))


def test_assert_waits_for_the_tensor():
    @tf.function
    def checked(x):
        assert x > 0, "not positive"
        return x

    assert int(checked(tf.constant(1))) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="not positive"):
        checked(tf.constant(0))


def test_a_traceback_has_the_users_lines_and_no_more():
    def inner(x):
        for _ in tf.range(3):
            if x > 0:
                x = {}["missing"]
        return x

    with pytest.raises(KeyError) as raised:
        tf.function(lambda x: inner(x))(tf.constant(1))
    frames = traceback.extract_tb(raised.value.__traceback__)
    assert [(frame.name, frame.line) for frame in frames if frame.filename == __file__][2:] == [
        ("inner", 'x = {}["missing"]')
    ]
    assert not [frame for frame in frames if "autograph" in frame.filename and frame.filename != __file__]


def test_what_is_not_converted_cannot_branch_on_a_tensor():
    scope = {}
    exec("def sign(x):\n    return 1 if x > 0 else -1", scope)
    with pytest.warns(UserWarning, match="could not find the source of sign"):
        assert int(tf.function(scope["sign"])(5)) == 1
    marked = tf.autograph.experimental.do_not_convert(clipped)
    for function in (
        tf.function(lambda _, x: scope["sign"](x)),
        tf.function(marked),
        tf.function(clipped, autograph=False),
    ):
        with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
            function(1, tf.constant(5))


def test_print_runs_while_tracing_unless_it_is_asked_to_wait(capsys):
    def show(x):
        print("x is", x)

    tf.function(show)(tf.constant(1))
    waiting = tf.function(show, experimental_autograph_options=tf.autograph.experimental.Feature.BUILTIN_FUNCTIONS)
    waiting(tf.constant(2))
    waiting(tf.constant(3))
    assert capsys.readouterr().out == 'x is Tensor("x:0", shape=(), dtype=int32)\nx is 2\nx is 3\n'
