"""Eddyflow with TensorFlow 2's API: `import eddyflow as tf`. For TensorFlow 1's, import `eddyflow.v1`."""

from typing import Any

from eddyflow._api import namespaces as _namespaces
from eddyflow._api.install import install as install
from eddyflow._api.install import use_v1_behavior as _use_v1_behavior

_names = _namespaces.mount(__name__, api=2)
_namespaces.mount(f"{__name__}.v1", api=1, prepare=_use_v1_behavior)


def __getattr__(name: str) -> Any:
    value = globals()[name] = getattr(_names, name)
    return value


def __dir__() -> list[str]:
    return sorted({*dir(_names), "install"})
