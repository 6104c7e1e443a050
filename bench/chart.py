"""Draws the result of a race."""

from pathlib import Path

import matplotlib.pyplot as plt

GREY = "#888888"


def draw(ratios: dict[str, float], path: Path) -> None:
    """One bar for each program: how many times faster Eddyflow is than the best peer."""
    names = sorted(ratios, key=ratios.__getitem__)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "eddyflow"})
    figure, axes = plt.subplots(figsize=(7, 1 + 0.24 * len(names)), layout="constrained")
    bars = axes.barh(names, [ratios[name] - 1 for name in names], left=1, color="#2a7ab0")
    axes.bar_label(bars, [f"{ratios[name]:.1f}" for name in names], padding=3)
    axes.axvline(1, color=GREY)
    axes.set_xscale("log")
    axes.set_xticks([1, 2, 3, 5, 10, 20], ["1", "2", "3", "5", "10", "20"])
    axes.set_xlabel("times faster than the fastest of TensorFlow, XLA and JAX")
    axes.margins(x=0.1, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
