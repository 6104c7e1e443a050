"""Files go from each engine to the other."""

import pickle
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).with_name("exchanges.py")
CASES = re.findall(r"^(?:def )?write_(\w+)", PROGRAMS.read_text(), re.MULTILINE)


@pytest.fixture(scope="module", params=["eddyflow-eddyflow", "eddyflow-tensorflow", "tensorflow-eddyflow"])
def outcomes(request, engines, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    for step, engine in zip(("write", "read"), request.param.split("-"), strict=True):
        subprocess.run([*engines(engine), PROGRAMS, step, root], check=True)
    return [pickle.loads((root / f"{step}.pickle").read_bytes()) for step in ("write", "read")]


@pytest.mark.parametrize("case", CASES)
def test_the_reader_gets_what_the_writer_got(outcomes, case):
    written, read = (each[case] for each in outcomes)
    for outcome in (written, read):
        if isinstance(outcome, str):
            pytest.fail(outcome, pytrace=False)
    for expected, actual in zip(written, read, strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
        else:
            assert actual.tolist() == expected.tolist()
