"""Makes `import tensorflow` give Eddyflow."""

import collections.abc
import os
import sys

from eddyflow._api import namespaces

#: Tells the start-up hook of a child process which API to install.
API_VARIABLE = "EDDYFLOW_API"
_HOOK_FOLDER = os.path.join(os.path.dirname(__file__), "startup")

_installed: int | None = None


def use_v1_behavior() -> None:
    from eddyflow._src.switches import disable_v2_behavior

    disable_v2_behavior()


def _restore_old_libraries() -> None:
    """Gives NumPy and `collections` back what programs of TensorFlow 1's day expect."""
    import numpy as np

    np.set_printoptions(legacy="1.25")
    aliases = {"int": int, "float": float, "complex": complex, "object": object, "str": str, "unicode": str}
    aliases |= {"float_": np.float64, "complex_": np.complex128, "string_": np.bytes_, "unicode_": np.str_}
    constants = {"Inf": np.inf, "Infinity": np.inf, "infty": np.inf, "NINF": -np.inf, "NaN": np.nan, "NAN": np.nan}
    functions = {
        "product": np.prod,
        "cumproduct": np.cumprod,
        "alltrue": np.all,
        "sometrue": np.any,
        "round_": np.round,
    }
    for name, value in (aliases | constants | functions).items():
        vars(np).setdefault(name, value)
    for name in collections.abc.__all__:
        vars(collections).setdefault(name, vars(collections.abc)[name])


def install(api: int = 2) -> None:
    """From now on, `import tensorflow` gives this API, here and in the Python processes started from here."""
    global _installed
    if api not in (1, 2):
        raise ValueError(f"api must be 1 or 2, not {api!r}")
    loaded = sys.modules.get("tensorflow")
    if loaded is not None and not isinstance(loaded, namespaces.Namespace):
        raise RuntimeError("TensorFlow itself is imported already. Call eddyflow.install before `import tensorflow`.")
    if loaded is not None and api != _installed:
        raise RuntimeError(f"`tensorflow` is imported already, with API {_installed}. Restart Python to change it.")
    if loaded is None:
        namespaces.mount("tensorflow", api, use_v1_behavior if api == 1 else lambda: None)
    if api == 1:
        _restore_old_libraries()
    _installed = api

    os.environ[API_VARIABLE] = str(api)
    folders = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    if _HOOK_FOLDER not in folders:
        os.environ["PYTHONPATH"] = os.pathsep.join([_HOOK_FOLDER, *folders])
