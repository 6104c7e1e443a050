import subprocess
import sys

import eddyflow as tf
import pytest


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


def test_print_v2_shows_structures(capfd):
    tf.print({"b": tf.constant(1), "a": tf.constant("t")}, None, ["s"], sep="|", end=".")
    tf.print(tf.range(9), tf.SparseTensor([[1]], [2.5], [3]), summarize=-1)
    assert capfd.readouterr().err == (
        "{'a': \"t\", 'b': 1}|None|['s'].[0 1 2 3 4 5 6 7 8] 'SparseTensor(indices=[[1]], values=[2.5], shape=[3])'\n"
    )


def test_only_a_string_alone_is_not_quoted(capfd):
    text = tf.constant('a"b')
    tf.print(text)
    tf.print("x", text)
    assert capfd.readouterr().err == 'a"b\nx "a\\"b"\n'


def test_print_v2_appends_to_a_file(tier, tmp_path):
    path = tmp_path / "log"

    def body(i):
        tf.print(i, output_stream=f"file://{path}")
        return i + 1

    tf.function(lambda: tf.while_loop(lambda i: i < 2, body, [0]))()
    assert path.read_text() == "0\n1\n"
    with pytest.raises(tf.errors.NotFoundError):
        tf.print(1, output_stream=f"file://{tmp_path}/no/folder")
    with pytest.raises(ValueError, match="output_stream"):
        tf.print(1, output_stream="log")


def test_python_and_graphs_print_in_program_order():
    program = """if True:
        import sys, eddyflow as tf
        show = tf.function(lambda x: tf.print(x, output_stream=sys.stdout))
        for i in range(2):
            print("python")
            show(tf.constant(i))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "python\n0\npython\n1\n"


def test_logging_follows_its_verbosity(caplog):
    logs = tf.compat.v1.logging
    caplog.set_level(logs.DEBUG, "tensorflow")
    logs.set_verbosity(logs.WARN)
    logs.info("hidden")
    logs.set_verbosity(logs.INFO)
    for i in range(5):
        logs.log_every_n(logs.INFO, "every %d", 3, i)
        logs.log_first_n(logs.ERROR, "first %d", 1, i)
    logs.warning("last")
    assert caplog.messages == ["every 0", "first 0", "every 3", "last"]
    assert (caplog.records[-1].pathname, tf.get_logger().level) == (__file__, logs.get_verbosity())
