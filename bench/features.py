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
from typing import Any, NamedTuple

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

    def cross_entropy(x: Any) -> Any:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(x.shape[0]) % x.shape[1], x)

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
        "max_pool gradient": (gradient(lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME")), images[0][:1], images[1][:1]),
        "cross entropy gradient": (gradient(cross_entropy), small, large),
        "moments": (lambda x: tf.nn.moments(x, [1]), small, large),
        "sort": (tf.sort, small, large),
        "argsort": (tf.argsort, small, large),
        "top_k": (lambda x: tf.math.top_k(x, 5), small, large),
        "cumsum": (lambda x: [tf.cumsum(x, 0), tf.cumsum(x, 1)], small, large),
        "where": (lambda x: tf.where(x > 0), small, large),
        "boolean_mask": (lambda x: tf.boolean_mask(x, x > 0), small, large),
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


class OnVariable(NamedTuple):
    """A feature whose first argument is a variable. `make` takes it, and gives a function of the others."""

    make: Callable[[Any], Callable[..., Any]]


def state_features(tf: Any) -> dict[str, tuple[Any, Shapes, Shapes]]:
    """Most take a table, and new values for some of its rows."""
    train = tf.compat.v1.train

    def picked(table: Any, rows: Any) -> Any:
        return tf.range(rows.shape[0]) * 7919 % table.shape[0]

    def effect(update: Any) -> Any:
        """Only a session needs something to run, and none of them fetches the variable."""
        in_session = not (tf.executing_eagerly() or tf.compat.v1.get_default_graph().building_function)
        return getattr(update, "op", update) if in_session else None

    def scatter(form: str) -> OnVariable:
        return OnVariable(lambda v: lambda rows: effect(getattr(v, form)(tf.IndexedSlices(rows, picked(v, rows)))))

    def scatter_nd(v: Any, rows: Any) -> Any:
        return effect(v.scatter_nd_add(tf.expand_dims(picked(v, rows), 1), rows))

    def look_up(table: Any, rows: Any) -> Any:
        return tf.nn.embedding_lookup(table, picked(table, rows))

    def step(optimizer: Any, loss: Callable[[Any, Any], Any]) -> OnVariable:
        def minimize(chosen: Any, v: Any, rows: Any) -> Any:
            return effect(chosen.minimize(lambda: tf.reduce_sum(loss(v, rows) * rows), var_list=[v]))

        return OnVariable(lambda v: partial(minimize, optimizer(0.01), v))

    def at_rows(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda table, rows: function(table, tf.expand_dims(picked(table, rows), 1), rows)

    tables = [(30, 8), (7, 8)], [(200000, 64), (5000, 64)]
    values = [(30, 8), (7, 8)], [(30000, 64), (5000, 64)]
    whole = [(7, 33)], [(1500, 1100)]
    return {
        "scatter_update": (scatter("scatter_update"), *tables),
        "scatter_add": (scatter("scatter_add"), *tables),
        "scatter_nd_add": (OnVariable(lambda v: partial(scatter_nd, v)), *tables),
        "tensor_scatter_nd_update": (at_rows(tf.tensor_scatter_nd_update), *values),
        "gather_nd": (
            at_rows(lambda table, indices, _: tf.gather_nd(table, indices)),
            [(30, 8), (7,)],
            [(3000, 64), (20000,)],
        ),
        "embedding_lookup": (OnVariable(lambda v: partial(look_up, v)), *tables),
        "sparse Adagrad step": (step(train.AdagradOptimizer, look_up), *tables),
        "dense Adam step": (step(train.AdamOptimizer, lambda v, _: v), whole[0] * 2, whole[1] * 2),
        "uniform": (lambda x: tf.random.uniform(x.shape) + x, *whole),
        "truncated_normal": (lambda x: tf.random.truncated_normal(x.shape) + x, *whole),
        "dropout": (lambda x: tf.nn.dropout(x, 0.3), *whole),
        "shuffle": (tf.random.shuffle, *whole),
        "categorical": (lambda x: tf.random.categorical(x, 2), *whole),
    }


def seconds(call: Callable[[], Any]) -> float:
    for span in (WARM_UP_S, MEASURE_S):
        times: list[float] = []
        end = time.perf_counter() + span
        while (start := time.perf_counter()) < end or len(times) < 3:
            call()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def calls(tf: Any, feature: Any, arrays: list[Any]) -> Iterator[tuple[str, Callable[[], Any]]]:
    def new_function() -> Any:
        return feature.make(tf.Variable(arrays[0])) if isinstance(feature, OnVariable) else feature

    given = arrays[1:] if isinstance(feature, OnVariable) else arrays
    tensors = [tf.constant(array) for array in given]
    yield "eager", partial(new_function(), *tensors)
    yield "function", partial(tf.function(new_function(), autograph=False), *tensors)
    with tf.Graph().as_default():
        feeds = [tf.compat.v1.placeholder(tf.float32, array.shape) for array in given]
        session = tf.compat.v1.Session()
        run = partial(session.run, new_function()(*feeds), dict(zip(feeds, given, strict=True)))
        session.run(tf.compat.v1.global_variables_initializer())
    yield "session", run


def measure(names: list[str]) -> dict[str, float]:
    tf = importlib.import_module("tensorflow")
    rng = np.random.default_rng(0)
    found = {}
    for name, (function, *sizes) in (features(tf) | state_features(tf)).items():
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
