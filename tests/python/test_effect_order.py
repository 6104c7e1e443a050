"""The rules for the order of effects. Most tests run at the top of a graph, in a branch and in a loop."""

import eddyflow as tf
import pytest


@pytest.fixture(params=["top", "branch", "loop"])
def place(request, v1):
    """Builds a list of int32 scalars there, in a way that runs them once."""
    taken = v1.placeholder_with_default(True, [])

    def build(make, count):
        if request.param == "top":
            return make()
        if request.param == "branch":
            return v1.cond(taken, make, lambda: [-1] * count, strict=True)
        return v1.while_loop(lambda go, _: go, lambda *_: (False, make()), (taken, [-1] * count))[1]

    return build


def run(v1, fetches):
    with v1.Session() as session:
        v1.global_variables_initializer().run()
        return session.run(fetches)


@pytest.mark.parametrize("use_resource", [False, True])
def test_only_what_the_fetches_need_runs(v1, place, use_resource):
    v = v1.Variable(0, use_resource=use_resource)

    def make():
        v.assign_add(100)
        return [v1.identity(v.assign_add(1)), v1.identity(v.assign_add(10))]

    session = v1.Session()
    session.run(v.initializer)
    assert session.run(place(make, 2)[1]) == 10
    assert session.run(v) == 10


def test_iterations_run_one_by_one(v1):
    v = v1.Variable(0)
    _, seen = v1.while_loop(
        lambda i, _: i < 4, lambda i, seen: (i + 1, seen * 100 + v * 10 + v1.assign(v, i + 1)), (0, 0)
    )
    assert run(v1, seen) == 1122334


def test_a_write_in_the_condition_happens_once_more_than_the_body(v1):
    v = v1.Variable(0)
    assert run(v1, [v1.while_loop(lambda _: v1.assign_add(v, 1) < 4, lambda i: i * 10 + v, [0]), v]) == [123, 4]


@pytest.mark.parametrize("use_resource", [False, True])
def test_every_ready_read_goes_before_a_write(v1, place, use_resource):
    v = v1.Variable(1, use_resource=use_resource)
    assert run(v1, place(lambda: [v.assign(5) + 0, (v + 0) * v + v], 2)) == [5, 2]


def test_the_earliest_write_goes_first_and_its_readers_before_the_next(v1, place):
    v = v1.Variable(1)

    def make():
        first, second = v1.assign(v, 2), v1.assign(v, 3)
        return [second * 1, first * 1]

    assert run(v1, [place(make, 2), v]) == [[3, 2], 3]


def test_a_write_that_had_to_wait_keeps_its_place_before_later_ones(v1, place):
    a, b = v1.Variable(0), v1.Variable(0)

    def make():
        opener = v1.assign(b, 1)
        with v1.control_dependencies([opener]):
            waiting = v1.assign_add(a, 10)
        return [v1.assign_add(a, 1) + 0, waiting + 0]

    assert run(v1, place(make, 2)) == [11, 10]


@pytest.mark.parametrize("inner", ["branch", "loop"])
def test_a_loop_or_branch_is_a_write_only_if_a_needed_op_in_it_writes(v1, inner):
    v = v1.Variable(1)
    before = v1.assign(v, 2) + 0

    def both():
        return [v + 0, v1.assign_add(v, 10) + 0]

    if inner == "branch":
        read, write = v1.cond(v1.placeholder_with_default(True, []), both, lambda: [0, 0])
    else:
        _, read, write = v1.while_loop(lambda go, *_: go, lambda *_: [False, *both()], [True, 0, 0])
    assert run(v1, [before, read]) == [2, 1]
    assert run(v1, [before, read, write, v * 1]) == [2, 2, 12, 1]


def test_prints_go_in_the_order_of_building(v1, place, capfd):
    def make():
        return [v1.Print(0, [digit]) for digit in (1, 2, 3)][::-1]

    run(v1, place(make, 3))
    assert capfd.readouterr().err.split() == ["[1]", "[2]", "[3]"]


def test_a_ref_is_read_when_its_user_runs_and_a_copy_is_not(v1, place):
    v = v1.Variable(1)

    def make():
        ref, copy = v.value(), v1.identity(v)
        with v1.control_dependencies([v1.assign(v, 5)]):
            return [ref + 0, copy + 0]

    assert run(v1, place(make, 2)) == [5, 1]


def test_a_fetched_ref_has_its_last_value(v1, place):
    v = v1.Variable(1)
    early = v1.assign(v, 2)
    assert run(v1, [v, early, place(lambda: [v1.assign_add(v, 5) + 0], 1)]) == [7, 7, [7]]


@pytest.mark.parametrize("use_resource", [False, True])
def test_an_initializer_in_the_run_goes_before_every_use(v1, session, place, use_resource):
    v = v1.Variable(3, use_resource=use_resource)
    fetches = place(lambda: [v * 2, v.assign_add(1) + 0], 2)
    for _ in range(2):
        assert session.run([fetches, v.initializer])[0] == [6, 4]


def test_a_function_keeps_program_order_and_every_effect(tier):
    v = tf.Variable(1)

    def body(i, seen):
        before = v.read_value()
        tf.cond(i > 0, lambda: v.assign(v * 2).read_value(), lambda: 0)
        v.assign_add(1)
        return i + 1, seen * 10 + before

    @tf.function
    def steps():
        _, seen = tf.while_loop(lambda i, _: i < 3, body, (0, 0))
        after = v + 0
        v.assign(0)
        return seen, after

    assert [*map(int, steps()), int(v)] == [125, 11, 0]


def test_one_variable_under_two_arguments_is_one_variable(tier):
    @tf.function
    def bump_and_read(a, b):
        before = b + 0
        a.assign_add(1)
        return before * 10 + b

    v = tf.Variable(1)
    assert int(bump_and_read(v, v)) == 12
