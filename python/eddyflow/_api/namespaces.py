"""Modules whose contents come from the alias table, each loaded when it is first used."""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from eddyflow._api import names


class Namespace(ModuleType):
    def __init__(self, name: str, api: int, path: list[str]) -> None:
        super().__init__(name)
        self.__path__: list[str] = []
        self._api, self._path = api, path
        entries = names.lookup(api, path)
        assert isinstance(entries, dict)
        self._entries = entries
        if not path:
            self.__version__ = names.VERSIONS[api]
            if api == 1:
                self.VERSION = self.__version__

    def _inner(self, name: str) -> "Namespace":
        if self._path == ["compat"] and name in ("v1", "v2"):
            return Namespace(f"{self.__name__}.{name}", int(name[1]), [])
        return Namespace(f"{self.__name__}.{name}", self._api, [*self._path, name])

    def _why_missing(self, name: str) -> str:
        path = [*self._path, name]
        dotted = ".".join(path)
        if self._api == 2 and names.lookup(1, path) is not None:
            return (
                f"tf.{dotted} belongs to TensorFlow 1. Use `eddyflow run --api 1`, `import eddyflow.v1 as tf`, "
                f"or tf.compat.v1.{dotted}"
            )
        return f"tf.{dotted} is not implemented in Eddyflow"

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return list(self._entries)
        entry = self._entries.get(name)
        if entry is None:
            raise AttributeError(self._why_missing(name))
        if isinstance(entry, names.Target):
            value = getattr(importlib.import_module(f"eddyflow._src.{entry.module}"), entry.attribute)
        else:
            value = self._inner(name)
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return sorted(self._entries)


class _Finder:
    """Lets `import` reach the namespaces under each mounted name."""

    def __init__(self) -> None:
        self.roots: dict[str, Callable[[], Namespace]] = {}

    def _find(self, name: str) -> Namespace | None:
        if name in self.roots:
            return self.roots[name]()
        outer_name, _, last = name.rpartition(".")
        outer = self._find(outer_name) if outer_name else None
        if outer is None or last.startswith("_"):
            return None
        if not isinstance(outer._entries.get(last), dict):
            raise ModuleNotFoundError(outer._why_missing(last), name=name)
        inner: Namespace = getattr(outer, last)
        return inner

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        module = self._find(name)
        return None if module is None else ModuleSpec(name, self, loader_state=module, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> Any:
        return spec.loader_state

    def exec_module(self, module: ModuleType) -> None:
        """A namespace has no code to run."""


_finder = _Finder()
sys.meta_path.insert(0, _finder)


def mount(name: str, api: int, prepare: Callable[[], None] = lambda: None) -> Namespace:
    """Makes `import name` give an API, after calling `prepare`."""
    root = Namespace(name, api, [])

    def load() -> Namespace:
        if name not in sys.modules:
            prepare()
        return root

    _finder.roots[name] = load
    return root
