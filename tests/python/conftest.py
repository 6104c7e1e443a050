import os
import sys
from pathlib import Path

import eddyflow as tf
import pytest
from eddyflow._src import behavior
from modes import TIERS, jit


@pytest.fixture(params=TIERS)
def tier(request):
    """Runs the test in the interpreter, and compiled."""
    with jit(request.param):
        yield request.param


@pytest.fixture
def v1(tier):
    """TensorFlow 1's API and behaviour, with a new default graph."""
    assert behavior.plain_shapes
    api = tf.compat.v1
    api.disable_v2_behavior()
    api.reset_default_graph()
    yield api
    api.enable_v2_behavior()


@pytest.fixture
def session(v1):
    return v1.Session()


@pytest.fixture(scope="session")
def engines():
    """Gives the command that runs a script on an engine. `make test` sets TF_PYTHON to a Python with TensorFlow."""

    def command(name):
        if name == "eddyflow":
            return [Path(sys.executable).with_name("eddyflow"), "run", "--api", "2"]
        return [os.environ.get("TF_PYTHON") or pytest.skip("TF_PYTHON is not set")]

    return command
