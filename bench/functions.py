"""Times calling and tracing a tf.function, beside TensorFlow.

.venv/bin/python bench/functions.py PYTHON_WITH_TENSORFLOW
"""

import importlib
import json
import subprocess
import sys
import time
import types
from collections.abc import Callable
from typing import Any

from features import seconds


def calls(tf: Any) -> dict[str, Callable[[], Any]]:
    def collatz(n: Any) -> Any:
        total = 0
        for start in tf.range(1, n):
            x = start
            while x != 1:
                x = x // 2 if x % 2 == 0 else 3 * x + 1
                total += 1
        return total

    def recurrence(xs: Any, w: Any) -> Any:
        h = xs[0]
        for x in xs:
            h = tf.tanh(h @ w + x)
            if tf.reduce_max(h) > 2:
                break
        return h

    def layers(x: Any) -> Any:
        for index in range(100):
            x = tf.tanh(x * 2) if index % 2 else x + 1
        return x

    def total(dataset: Any) -> Any:
        result = tf.constant(0, tf.int64)
        for number in dataset:
            result += number
        return result

    class Model:
        @tf.function  # type: ignore[untyped-decorator]
        def step(self, x: Any, training: bool = False) -> Any:
            return x

    def first_trace(function: Any, *arguments: Any) -> Any:
        """With code that has not been converted yet."""
        code = function.__code__.replace(co_consts=(*function.__code__.co_consts, time.perf_counter()))
        fresh = types.FunctionType(code, function.__globals__, closure=function.__closure__)
        return tf.function(fresh)(*arguments)

    x, n, xs, w = tf.ones([3]), tf.constant(300), tf.ones([200, 4, 16]), tf.eye(16)
    nested, model = {"a": [x] * 10, "b": (x, 1, "name")}, Model()
    plain = tf.function(lambda x: x)
    signed = tf.function(lambda x: x, input_signature=[tf.TensorSpec([None])])
    concrete, structured = plain.get_concrete_function(x), tf.function(lambda values: values["a"])
    hailstones, recurrent, summed = tf.function(collatz), tf.function(recurrence), tf.function(total)
    numbers = tf.data.Dataset.range(1000).map(lambda number: number * 2)
    return {
        "call with one tensor": lambda: plain(x),
        "call with `input_signature`": lambda: signed(x),
        "call of a concrete function": lambda: concrete(x),
        "call of a method, with a keyword": lambda: model.step(x, training=True),
        "call with 11 nested tensors and 10 results": lambda: structured(nested),
        "Collatz steps of 1 to 300": lambda: hailstones(n),
        "200 recurrent steps with a `break`": lambda: recurrent(xs, w),
        "loop over 1,000 elements of a dataset": lambda: summed(numbers),
        "the same loop, eagerly": lambda: total(numbers),
        "first call of the Collatz loops": lambda: first_trace(collatz, tf.constant(3)),
        "first call of 100 unrolled layers": lambda: first_trace(layers, x),
        "trace of 100 unrolled layers": lambda: tf.function(layers).get_concrete_function(x),
    }


def main() -> None:
    (peer,) = sys.argv[1:] or sys.exit(__doc__)
    if peer == "--measure":
        print(json.dumps({name: seconds(call) for name, call in calls(importlib.import_module("tensorflow")).items()}))
        return
    commands = [sys.executable, "-m", "eddyflow", "run", "--api", "2"], [peer]
    ours, theirs = (json.loads(subprocess.check_output([*command, __file__, "--measure"])) for command in commands)
    print("| microseconds | Eddyflow | TensorFlow |\n| --- | --- | --- |")
    for name in ours:
        print(f"| {name} | {ours[name] * 1e6:,.1f} | {theirs[name] * 1e6:,.0f} |")


if __name__ == "__main__":
    main()
