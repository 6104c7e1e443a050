"""Times each feature through each interface, beside TensorFlow.

    .venv/bin/python bench/features.py PYTHON_WITH_TENSORFLOW [NAME...]

Each engine runs in a process of its own, one after the other. A figure is the median call after a warm-up.
"""

import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

WARM_UP_S, MEASURE_S = 0.2, 0.2
Shapes = Sequence[tuple[int, ...]]


def features(tf: Any) -> dict[str, tuple[Callable[..., Any], Shapes, Shapes]]:
    """Each feature, with the shapes of its small arguments and of its large ones."""

    def gradient(function: Callable[..., Any]) -> Callable[..., Any]:
        def differentiated(*xs: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(xs)
                y = tf.reduce_sum(tf.square(function(*xs)))
            return tape.gradient(y, xs)

        return differentiated

    def recurrence(xs: Any, w: Any) -> Any:
        def step(t: Any, h: Any, states: Any) -> Any:
            h = tf.tanh(h @ w * 0.1 + xs[t])
            return t + 1, h, states.write(t, h)

        start = (0, xs[0], tf.TensorArray(tf.float32, xs.shape[0]))
        return tf.while_loop(lambda t, *_: t < xs.shape[0], step, start)[2].stack()

    def convolve(x: Any, w: Any) -> Any:
        return tf.nn.conv2d(x, w, 1, "SAME")

    def lookup(table: Any) -> Any:
        return tf.gather(table, tf.range(table.shape[0] * 2) * 7 % table.shape[0])

    def each_row(step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda xs: tf.map_fn(step, xs)

    def reversed_rows(xs: Any) -> Any:
        count = xs.shape[0]
        rows = tf.TensorArray(tf.float32, count).unstack(xs)
        start = 0, tf.TensorArray(tf.float32, 0, dynamic_size=True)
        return tf.while_loop(
            lambda i, _: i < count, lambda i, out: (i + 1, out.write(i, rows.read(count - 1 - i))), start
        )[1].stack()

    def cut_and_join(xs: Any) -> Any:
        order = tf.range(xs.shape[0]) * 7 % xs.shape[0]
        array = tf.TensorArray(tf.float32, xs.shape[0], clear_after_read=False).scatter(order, xs)
        return array.concat(), array.gather(order)

    def running(xs: Any) -> Any:
        return tf.scan(lambda state, row: state * 0.5 + row, xs)

    def checked(x: Any) -> Any:
        with tf.control_dependencies([tf.debugging.assert_less(x, 100.0)]):
            return tf.debugging.check_numerics(x, "x")

    def words(x: Any) -> Any:
        chosen = tf.gather(["no", "yes"], tf.cast(x > 0, tf.int32))
        return tf.equal(tf.concat([chosen[1:], chosen[:1]], 0) + "!", "no!")

    rows = [(100, 4)], [(100, 10000)]
    small, large = [(7, 33)], [(1500, 1100)]
    images = [(2, 9, 9, 3), (3, 3, 3, 5)], [(24, 40, 40, 24), (3, 3, 24, 48)]
    sequences = [(50, 3, 20), (20, 20)], [(100, 48, 300), (300, 300)]
    return {
        "elementwise": (lambda x: tf.tanh(x * 2 + 1) * x, small, large),
        "sine": (tf.sin, small, large),
        "reduce": (lambda x: [tf.reduce_sum(x, 0), tf.reduce_max(x, 1), tf.reduce_mean(x)], small, large),
        "argmax": (lambda x: tf.argmax(x, 1), small, large),
        "softmax": (tf.nn.softmax, small, large),
        "transpose": (tf.transpose, small, large),
        "slice and concat": (lambda x: tf.concat([x[1:, 2:], x[:-1, ::2]], 1), small, large),
        "gather": (lookup, small, [(50000, 24)]),
        "random": (lambda x: tf.random.normal(x.shape) + x, small, large),
        "matmul": (tf.matmul, [(7, 33), (33, 20)], [(700, 900), (900, 650)]),
        "matmul gradient": (gradient(tf.matmul), [(7, 33), (33, 20)], [(700, 900), (900, 650)]),
        "matvec": (tf.linalg.matvec, [(7, 33), (33,)], [(1500, 1100), (1100,)]),
        "conv2d": (convolve, *images),
        "conv2d gradient": (gradient(convolve), *images),
        "loop": (recurrence, *sequences),
        "loop gradient": (gradient(recurrence), *sequences),
        "array read and write": (reversed_rows, *rows),
        "array gradient": (gradient(reversed_rows), *rows),
        "array scatter and gather": (cut_and_join, *rows),
        "map_fn": (each_row(tf.tanh), *rows),
        "scan": (running, *rows),
        "scan gradient": (gradient(running), *rows),
        "numpy_function": (each_row(lambda x: tf.numpy_function(np.negative, [x], x.dtype)), *rows),
        "py_function gradient": (gradient(lambda x: tf.py_function(tf.sin, [x], x.dtype)), small, large),
        "assertions": (checked, small, large),
        "strings": (words, small, [(300, 300)]),
    }


def seconds(call: Callable[[], Any]) -> float:
    for span in (WARM_UP_S, MEASURE_S):
        times: list[float] = []
        end = time.perf_counter() + span
        while (start := time.perf_counter()) < end or len(times) < 3:
            call()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def calls(tf: Any, function: Callable[..., Any], arrays: list[Any]) -> Iterator[tuple[str, Callable[[], Any]]]:
    tensors = [tf.constant(array) for array in arrays]
    yield "eager", partial(function, *tensors)
    yield "function", partial(tf.function(function, autograph=False), *tensors)
    with tf.Graph().as_default():
        feeds = [tf.compat.v1.placeholder(tf.float32, array.shape) for array in arrays]
        run = partial(tf.compat.v1.Session().run, function(*feeds), dict(zip(feeds, arrays, strict=True)))
    yield "session", run


def measure(names: list[str]) -> dict[str, float]:
    tf = importlib.import_module("tensorflow")
    rng = np.random.default_rng(0)
    found = {}
    for name, (function, *sizes) in features(tf).items():
        for size, shapes in zip(("small", "large"), sizes, strict=True) if name in names or not names else ():
            for interface, call in calls(tf, function, [rng.standard_normal(shape, np.float32) for shape in shapes]):
                found[f"{name}|{size} {interface}"] = seconds(call)
    return found


def main() -> None:
    peer, *names = sys.argv[1:] or sys.exit(__doc__)
    if peer == "--measure":
        print(json.dumps(measure(names)))
        return
    commands = [sys.executable, "-m", "eddyflow", "run", "--api", "2"], [peer]
    ours, theirs = (
        json.loads(subprocess.check_output([*command, __file__, "--measure", *names])) for command in commands
    )
    rows, columns = (dict.fromkeys(key.split("|")[part] for key in ours) for part in (0, 1))
    print("| times faster |", " | ".join(columns), "|\n|", "--- |" * (len(columns) + 1))
    for row in rows:
        print(
            f"| {row} |",
            " | ".join(f"{theirs[f'{row}|{column}'] / ours[f'{row}|{column}']:.1f}" for column in columns),
            "|",
        )


if __name__ == "__main__":
    main()
