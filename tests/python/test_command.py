"""`eddyflow run` and `eddyflow.install`, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from eddyflow._api import names

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("eddyflow"))
SHOW_API = "import tensorflow as tf\nprint(tf.__version__[0], tf.executing_eagerly())\n"


@pytest.fixture
def run(tmp_path):
    def run(*arguments, files=(), **settings):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return subprocess.run(
            arguments, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True, timeout=120
        )

    return run


@pytest.mark.parametrize(
    ("files", "shown"),
    [
        ({"main.py": SHOW_API + "tf.constant"}, "2 True"),
        ({"main.py": SHOW_API + "tf.Session"}, "1 False"),
        ({"main.py": "\ufeff" + SHOW_API.replace("\n", "\r\n") + "tf.train.GradientDescentOptimizer"}, "1 False"),
        ({"main.py": SHOW_API + "tf.compat.v1.Session"}, "2 True"),
        ({"main.py": SHOW_API + "import tensorflow.compat.v1 as old\nold.Session"}, "2 True"),
        (
            {
                "main.py": SHOW_API + "import lib.a",
                "lib/a.py": "from . import b",
                "lib/b.py": "from tensorflow import log",
            },
            "1 False",
        ),
    ],
)
def test_the_api_is_found_from_the_program(run, files, shown):
    result = run(COMMAND, "run", "main.py", files=files)
    assert (result.stdout.strip(), result.returncode) == (shown, 0)


def test_arguments_modules_and_exit_codes(run):
    files = {"tool/__main__.py": SHOW_API + "import sys\nprint(__name__, sys.argv[1:])\nsys.exit(3)"}
    for target in (["-m", "tool"], ["tool/__main__.py"]):
        result = run(COMMAND, "run", "--api", "1", *target, "--api", "x", "-m", "--", "-h", files=files)
        assert (result.stdout, result.returncode) == ("1 False\n__main__ ['--api', 'x', '-m', '--', '-h']\n", 3)


def test_a_traceback_starts_in_the_program(run):
    result = run(COMMAND, "run", "--api", "2", "main.py", files={"main.py": "import tensorflow as tf\ntf.Session()"})
    assert result.returncode == 1
    assert 'main.py", line 2' in result.stderr.splitlines()[1]
    assert "--api 1" in result.stderr
    assert "no such file" in run(COMMAND, "run", "absent.py").stderr


def test_install_reaches_child_processes_and_old_numpy(run):
    program = f"""import eddyflow, subprocess, sys
eddyflow.install(api=1)
import collections, numpy as np
print(np.int, collections.Mapping.__name__, [np.float32(2)], flush=True)
subprocess.run([sys.executable, "-c", {SHOW_API!r}])"""
    assert run(sys.executable, "-c", program).stdout == "<class 'int'> Mapping [2.0]\n1 False\n"


def test_a_plain_import_leaves_the_process_alone(run):
    program = """import importlib.util, numpy as np, eddyflow.v1 as tf
from eddyflow.v1.nn import relu
print(tf.Session().run(relu(2)), hasattr(np, "int"), importlib.util.find_spec("tensorflow"))"""
    assert run(sys.executable, "-c", program).stdout == "2 False None\n"


def test_a_wrong_setting_is_named(run):
    result = run(sys.executable, "-c", "import eddyflow as tf; tf.add(1, 2)", EDDYFLOW_JIT="yes")
    assert "EDDYFLOW_JIT must be auto, always or off" in result.stderr


def test_hot_code_is_compiled_by_default_and_cold_code_is_not(run):
    program = """import time, eddyflow as tf
from eddyflow import _core
count = tf.function(lambda n: tf.while_loop(lambda i: i < n, lambda i: [i + 1], [0]))
count(tf.constant(10))
time.sleep(0.2)
print(_core.compiled_units())
while not _core.compiled_units():
    count(tf.constant(100000))"""
    result = run(sys.executable, "-c", program, EDDYFLOW_JIT="")
    assert (result.stdout, result.stderr, result.returncode) == ("0\n", "", 0)


def test_the_demo_learns_and_draws_a_tree(run):
    text = {"text.txt": "\ufeffOne two three. Four!\r\nthree two één one"}
    result = run(
        COMMAND, "run", str(ROOT / "examples/recursive_autoencoder.py"), "text.txt", "--epochs", "30", files=text
    )
    lines = result.stdout.splitlines()
    errors = [float(line.split()[5]) for line in lines if line.startswith("epoch")]
    assert lines[0] == "2 sentences, 4 words"
    assert errors[-1] < errors[0] / 2
    assert [line.split()[-1] for line in lines[-3:]] == ["one", "two", "three"]


@pytest.mark.parametrize("api", [1, 2])
def test_every_public_name_resolves(api):
    import eddyflow

    def resolve(module, tree):
        for name, entry in tree.items():
            value = getattr(module, name)
            if isinstance(entry, dict) and name != "compat":
                yield from resolve(value, entry)
            else:
                yield name

    assert "reduce_sum" in list(resolve(getattr(eddyflow.compat, f"v{api}"), names.tree(api)))
