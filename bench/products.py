"""Times single products, convolutions and pools beside TensorFlow's, with oneDNN or without, whichever is faster.

python bench/products.py PEER_PYTHON [PATTERN]
"""

import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

MEASURE_S = 0.15
Case = tuple[str, Callable[..., Any], list[tuple[int, ...]]]

#: Batch, rows, depth and columns, and the operands that are transposed.
PRODUCTS = [
    ((), 1024, 1024, 1024, ""),
    ((), 701, 903, 653, ""),
    ((), 701, 903, 653, "a"),
    ((), 701, 903, 653, "b"),
    ((), 512, 2048, 512, "ab"),
    ((), 128, 768, 3072, ""),
    ((), 20000, 50, 50, ""),
    ((), 50, 20000, 50, "a"),
    ((), 2000, 16, 2000, ""),
    ((), 4096, 1024, 10, ""),
    ((), 1, 2048, 2048, ""),
    ((), 4, 2048, 2048, ""),
    ((), 16, 2048, 2048, ""),
    ((), 32, 2048, 2048, ""),
    ((), 8, 2048, 2048, "b"),
    ((), 2048, 2048, 1, ""),
    ((96,), 128, 64, 128, "b"),
    ((96,), 128, 128, 64, ""),
    ((2000,), 12, 20, 12, ""),
]
#: The images, the filter and the stride.
CONVOLUTIONS = [
    ((100, 28, 28, 1), (5, 5, 1, 32), 1),
    ((100, 14, 14, 32), (5, 5, 32, 64), 1),
    ((4, 224, 224, 3), (7, 7, 3, 64), 2),
    ((8, 56, 56, 64), (3, 3, 64, 64), 1),
    ((8, 28, 28, 128), (3, 3, 128, 256), 2),
    ((16, 14, 14, 1024), (1, 1, 1024, 256), 1),
    ((8, 7, 7, 512), (3, 3, 512, 512), 1),
    ((1, 200, 300, 24), (3, 3, 24, 20), 1),
]
#: The images, the window and the stride.
POOLS = [((100, 28, 28, 32), 2, 2), ((8, 112, 112, 64), 3, 2), ((16, 128, 128, 3), 2, 2)]


def cases(tf: Any) -> Iterator[Case]:
    def gradient(function: Callable[..., Any], of: int) -> Callable[..., Any]:
        def differentiated(upstream: Any, *xs: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(xs[of])
                y = function(*xs)
            return tape.gradient(y, xs[of], upstream)

        return differentiated

    for batch, m, k, n, flips in PRODUCTS:
        shapes = [(*batch, *((k, m) if "a" in flips else (m, k))), (*batch, *((n, k) if "b" in flips else (k, n)))]
        product = partial(tf.matmul, transpose_a="a" in flips, transpose_b="b" in flips)
        yield f"matmul {(*batch, m, k, n)} {flips}", product, shapes
    for images, taps, stride in CONVOLUTIONS:
        convolve = partial(tf.nn.conv2d, strides=stride, padding="SAME")
        name, out = f"{images} {taps} /{stride}", (images[0], images[1] // stride, images[2] // stride, taps[3])
        yield f"conv2d {name}", convolve, [images, taps]
        yield f"conv2d to input {name}", gradient(convolve, 0), [out, images, taps]
        yield f"conv2d to filter {name}", gradient(convolve, 1), [out, images, taps]
    for images, size, stride in POOLS:
        name, out = f"{images} {size} /{stride}", (images[0], images[1] // stride, images[2] // stride, images[3])
        for kind in ("max_pool", "avg_pool"):
            pool = partial(getattr(tf.nn, kind), ksize=size, strides=stride, padding="SAME")
            yield f"{kind} {name}", pool, [images]
            yield f"{kind} gradient {name}", gradient(pool, 0), [out, images]


def traced(tf: Any, function: Callable[..., Any], arguments: list[Any]) -> Callable[[], Any]:
    """A concrete function without default arguments costs TensorFlow the least to call."""
    plain = tf.function(lambda *xs: function(*xs), autograph=False)
    return partial(plain.get_concrete_function(*arguments), *arguments)


def measure(module: str, pattern: str) -> dict[str, float]:
    """The median milliseconds of each case, as a tf.function. The first half of the calls warm it up."""
    tf = importlib.import_module(module)
    rng = np.random.default_rng(0)
    medians = {}
    for name, function, shapes in cases(tf):
        if not re.search(pattern, name):
            continue
        arguments = [tf.constant(rng.random(shape, np.float32)) for shape in shapes]
        call = traced(tf, function, arguments)
        times: list[float] = []
        while len(times) < 4 or sum(times[1:]) < MEASURE_S:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        medians[name] = 1e3 * statistics.median(times[len(times) // 2 :])
    return medians


def main(peer: str, pattern: str = "") -> None:
    command = [peer, __file__, "--measure", "tensorflow", pattern]
    runs = [json.loads(subprocess.check_output(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": on})) for on in "01"]
    theirs = {name: min(run[name] for run in runs) for name in runs[0]}
    print("| case | TensorFlow, ms | Eddyflow, ms | times faster |\n| --- | --- | --- | --- |")
    for name, ours in measure("eddyflow", pattern).items():
        print(f"| {name} | {theirs[name]:.2f} | {ours:.2f} | {theirs[name] / ours:.2f} |")


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main(*sys.argv[1:])
