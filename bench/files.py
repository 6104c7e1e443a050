"""Times a checkpoint of 1 GB and a model's first answer, beside TensorFlow.

.venv/bin/python bench/files.py PYTHON_WITH_TENSORFLOW
"""

import importlib
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

SIZE = 1 << 30
PREDICT = """
import sys, numpy, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
print(model.signatures["serving_default"](x=tf.constant(numpy.load(sys.argv[2]))))
"""


def median_seconds(action: Callable[[int], Any]) -> float:
    times = []
    for turn in range(3):
        start = time.perf_counter()
        action(turn)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def time_checkpoint(tf: Any, count: int) -> list[float]:
    """The seconds to save and to restore, and the growth of peak memory, variables included."""
    tf.Variable(tf.ones([1]))
    before = peak_bytes()
    checkpoint = tf.train.Checkpoint(values=[tf.Variable(tf.ones([SIZE // 4 // count])) for _ in range(count)])
    # The first round is not counted: a virtual machine is slow to hand out pages that it has not used of late.
    with tempfile.TemporaryDirectory() as folder:
        median_seconds(lambda turn: checkpoint.write(f"{folder}/{turn}"))
    with tempfile.TemporaryDirectory() as folder:
        save = median_seconds(lambda turn: checkpoint.write(f"{folder}/{turn}"))
        restore = median_seconds(lambda turn: checkpoint.read(f"{folder}/{turn}"))
    return [save, restore, (peak_bytes() - before) / SIZE]


def save_model(tf: Any, folder: str) -> None:
    root = tf.Module()
    root.w = tf.Variable(tf.random.normal([64, 64]) / 8)
    root.f = tf.function(
        lambda x: tf.foldl(lambda h, row: tf.tanh(h @ root.w + row), x), input_signature=[tf.TensorSpec([None, 1, 64])]
    )
    tf.saved_model.save(root, folder, root.f)


def main() -> None:
    match sys.argv[1:]:
        case ["--checkpoint", count]:
            print(json.dumps(time_checkpoint(importlib.import_module("tensorflow"), int(count))))
        case ["--save", folder]:
            save_model(importlib.import_module("tensorflow"), folder)
        case [peer]:
            compare([sys.executable, "-m", "eddyflow"], peer)
        case _:
            sys.exit(__doc__)


def compare(eddyflow: list[str], peer: str) -> None:
    def output(*command: str) -> bytes:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL)

    print("| | Eddyflow | TensorFlow |\n| --- | --- | --- |")
    for count in (1, 64, 4096):
        engines = [*eddyflow, "run", "--api", "2"], [peer]
        ours, theirs = (json.loads(output(*engine, __file__, "--checkpoint", str(count))) for engine in engines)
        for what, a, b in zip(("save, s", "restore, s", "memory, GB"), ours, theirs, strict=True):
            print(f"| 1 GB in {count:,}: {what} | {a:.2f} | {b:.2f} |")
    with tempfile.TemporaryDirectory() as folder:
        output(peer, __file__, "--save", folder)
        np.save(x := f"{folder}/x.npy", np.ones([20, 1, 64], np.float32))
        ours = median_seconds(lambda _: output(*eddyflow, "predict", folder, "--input", f"x={x}"))
        theirs = median_seconds(lambda _: output(peer, "-c", PREDICT, folder, x))
        print(f"| first answer of a SavedModel, s | {ours:.2f} | {theirs:.2f} |")


if __name__ == "__main__":
    main()
