"""Works out which TensorFlow a program was written for, from the names that it uses."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path

from eddyflow._api import names


def _dotted(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Attribute):
        outer = _dotted(node.value)
        return outer and [*outer, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


def _imports(tree: ast.AST) -> Iterator[tuple[str, list[str], int]]:
    """Each import: the name that it binds, what that stands for, and the number of its leading dots."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                parts = alias.name.split(".")
                yield alias.asname or "", parts, 0
                if alias.asname is None:
                    yield parts[0], parts[:1], 0
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield (
                    alias.asname or alias.name,
                    [*(node.module.split(".") if node.module else []), alias.name],
                    node.level,
                )


def _needs_v1(tree: ast.AST) -> bool:
    imported = [(bound, parts[1:]) for bound, parts, level in _imports(tree) if level == 0 and parts[0] == "tensorflow"]
    prefixes = dict(imported)
    used = [path for _, path in imported]
    for node in ast.walk(tree):
        if (parts := _dotted(node)) and parts[0] in prefixes:
            used.append(prefixes[parts[0]] + parts[1:])
        elif parts and "*" in prefixes:
            used.append(prefixes["*"] + parts)
    return any(_is_v1_only(path) for path in used)


def _is_v1_only(path: list[str]) -> bool:
    # A namespace that only API 1 has here, such as `train`, may be one that TensorFlow 2 has as well.
    return path[:1] == ["contrib"] or (
        isinstance(names.lookup(1, path), names.Target) and names.lookup(2, path) is None
    )


def _module_files(folder: Path, parts: list[str]) -> Iterator[Path]:
    for count in range(1, len(parts) + 1):
        stem = folder.joinpath(*parts[:count])
        yield from filter(Path.is_file, (stem / "__init__.py", stem.with_name(stem.name + ".py")))


def module_files(root: Path, module: str) -> list[Path]:
    """The local files that `python -m module` runs."""
    return list(_module_files(root, [*module.split("."), "__main__"]))


def detect_api(files: list[Path], root: Path) -> int:
    """1 if these files, or the local ones that they import, use a name that only API 1 has, or else 2."""
    pending, seen = list(files), set(files)
    while pending:
        file = pending.pop()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError):
            continue  # Python reports it, if the file is ever run.
        if _needs_v1(tree):
            return 1
        for _, parts, level in _imports(tree):
            folder = file.joinpath(*[".."] * level).resolve() if level else root
            found = set(_module_files(folder, parts)) - seen
            seen |= found
            pending += sorted(found)
    return 2
