import sys

import eddyflow as tf


def test_print_shows_leading_elements(v1, session, capfd):
    data = [
        v1.constant([[1.5, 2], [3, 4]]),
        1e-7,
        [True, False],
        ["a", "b"],
        1 / 3,
        v1.constant(1 / 3, tf.float64),
        v1.zeros([0]),
    ]
    assert session.run(v1.Print(7, data, "m")) == 7
    assert capfd.readouterr().err == "m[[1.5 2][3...]...][1e-07][1 0][a b][0.333333343][0.33333333333333331][]\n"


def test_print_in_a_loop_goes_by_iteration_and_only_if_needed(v1, session, capfd):
    i, total = v1.while_loop(lambda i, _: i < 3, lambda i, t: (i + 1, t + v1.Print(i, [i], "{}", first_n=2)), [0, 0])
    assert (session.run(i), capfd.readouterr().err) == (3, "")
    assert (session.run(total), capfd.readouterr().err) == (3, "{}[0]\n{}[1]\n")


def test_print_v2(tier, capfd):
    tf.function(lambda x: tf.print("{}", x, tf.range(10), [x[0, 0], 2], output_stream=sys.stdout))(
        tf.constant([[1.5, 2], [3, 4]])
    )
    assert capfd.readouterr().out == "{} [[1.5 2]\n [3 4]] [0 1 2 ... 7 8 9] [1.5, 2]\n"
