"""Checks that each folder includes only the folders below it, and that only `codegen` uses LLVM."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

#: Each folder may include these, and whatever they may.
LAYERS = {
    "base": [],
    "tensor": ["base"],
    "kernels": ["tensor"],
    "codecs": ["tensor"],
    "runtime": ["kernels"],
    "ir": ["tensor"],
    "passes": ["ir", "runtime"],
    "plan": ["ir"],
    "interp": ["plan", "runtime"],
    "codegen": ["plan", "runtime"],
    "engine": ["passes", "interp", "codegen"],
    "graph": ["tensor"],
    "autodiff": ["graph"],
    "lower": ["graph", "ir"],
    "ops": ["autodiff", "lower", "runtime", "codecs"],
    "models": ["ops"],
    "api": ["models", "engine"],
}
INCLUDE = re.compile(r'^#include (["<])(\w+)/', re.MULTILINE)


def reachable(folder: str) -> set[str]:
    return {folder}.union(*map(reachable, LAYERS[folder]))


def faults(root: Path) -> Iterator[str]:
    for path in sorted([*root.glob("src/*/*.h"), *root.glob("src/*/*.cc"), *root.glob("include/eddyflow/*.h")]):
        name = path.relative_to(root)
        folder = path.parent.name
        if name.parts[0] == "src" and folder not in LAYERS:
            yield f"{name}: the folder `{folder}` has no place among the layers"
            continue
        for bracket, included in INCLUDE.findall(path.read_text()):
            if name.parts[0] == "include":
                allowed = included == "eddyflow"
            elif bracket == '"':
                allowed = included in reachable(folder)
            else:
                allowed = included != "llvm" or folder == "codegen"
            if not allowed:
                yield f"{name}: `{folder}` may not include `{included}`"


if __name__ == "__main__":
    sys.exit("\n".join(faults(ROOT)) or None)
