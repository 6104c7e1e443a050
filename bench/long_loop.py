"""Differentiates a million steps over 4,096 floats, and compares with 10,000 steps that are all stored.

.venv/bin/python bench/long_loop.py
"""

import resource
import time
from typing import Any

import eddyflow as tf

STATE = 4096


def seconds_per_step(steps: int, swap_memory: bool, runs: int) -> float:
    """The best of some runs, after a short one that has the loops compiled."""

    def gradient(count: Any, x: Any, rate: Any) -> Any:
        def step(i: Any, h: Any) -> Any:
            return i + 1, h + 1e-6 * tf.tanh(h * rate)

        final = tf.while_loop(lambda i, _: i < count, step, (0, x), swap_memory=swap_memory)[1]
        return tf.gradients(tf.reduce_sum(final * final), [x, rate])

    function = tf.function(gradient)
    arguments = tf.random.normal([STATE], seed=1), tf.random.normal([STATE], seed=2)
    times = []
    for count in [10_000] + [steps] * runs:
        start = time.perf_counter()
        function(tf.constant(count), *arguments)
        times.append((time.perf_counter() - start) / count)
    return min(times[1:])


def main() -> None:
    checkpointed = seconds_per_step(1_000_000, swap_memory=True, runs=2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    stored = seconds_per_step(10_000, swap_memory=False, runs=10)
    print(f"1,000,000 steps, checkpointed: {checkpointed * 1e6:.1f} us a step, {peak:.0f} MB for the whole process")
    print(f"10,000 steps, stored: {stored * 1e6:.1f} us a step")
    print(f"ratio: {checkpointed / stored:.2f}")


if __name__ == "__main__":
    main()
