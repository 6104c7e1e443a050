"""Runs when a child of an Eddyflow process starts, since `install` puts this folder on its PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    # A Python of another environment may not have Eddyflow, and is left as it is.
    if "EDDYFLOW_API" in os.environ and importlib.util.find_spec("eddyflow") is not None:
        importlib.import_module("eddyflow").install(int(os.environ["EDDYFLOW_API"]))

    hidden = importlib.machinery.PathFinder.find_spec(__name__)
    if hidden is not None and hidden.loader is not None:
        sys.modules[__name__] = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(sys.modules[__name__])


_start()
