"""Imported graphs, SavedModels, and the commands that show and run them."""

import subprocess

import eddyflow as tf
import numpy as np
import pytest
from google.protobuf import text_format
from test_checkpoints import LFS_POINTER
from test_command import COMMAND

FLOAT = "attr { key: 'T' value { type: DT_FLOAT } }"
X = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }"


def node(name, op, *inputs, attrs=FLOAT):
    return f"node {{ name: '{name}' op: '{op}' input: {list(inputs)} {attrs} }}"


def text(name, value):
    tensor = f"attr {{ key: 'value' value {{ tensor {{ dtype: DT_STRING string_val: '{value}' }} }} }}"
    return node(name, "Const", attrs=tensor + "attr { key: 'dtype' value { type: DT_STRING } }")


def load(*nodes, **options):
    return tf.import_graph_def(text_format.Parse("".join(nodes), tf.compat.v1.GraphDef()), name="", **options)


def command(*arguments):
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


# y = x; while y < 100: y *= x
ENTER = FLOAT + "attr { key: 'frame_name' value { s: 'f' } }"
LIMIT = "attr { key: 'value' value { tensor { dtype: DT_FLOAT float_val: 100 } } }"
FRAME = [
    X,
    node("start", "Enter", "x", attrs=ENTER),
    node("factor", "Enter", "x", attrs=ENTER + "attr { key: 'is_constant' value { b: true } }"),
    node("merge", "Merge", "start", "next", attrs=FLOAT + "attr { key: 'N' value { i: 2 } }"),
    node("limit", "Const", "^merge", attrs=LIMIT + "attr { key: 'dtype' value { type: DT_FLOAT } }"),
    node("less", "Less", "merge", "limit"),
    node("goes_on", "LoopCond", "less", attrs=""),
    node("switch", "Switch", "merge", "goes_on"),
    node("product", "Mul", "switch:1", "factor"),
    node("next", "NextIteration", "product"),
    node("y", "Exit", "switch"),
]


@pytest.mark.parametrize("order", [list, reversed])
def test_an_imported_frame_is_a_loop_with_a_gradient(v1, session, order):
    x = v1.placeholder(tf.float32, [])
    (y,) = load(*order(FRAME), input_map={"x": x}, return_elements=["y:0"])
    assert session.run([y, tf.gradients(y, x)[0]], {x: 3}) == [3**5, 5 * 3**4]


def test_an_imported_gradient_is_not_differentiated_wrongly(v1):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [], "x")
        tf.identity(tf.gradients(v1.while_loop(lambda y: y < 9, lambda y: y * x, [x]), x)[0], "slope")
    slope, x = tf.import_graph_def(graph.as_graph_def(), return_elements=["slope:0", "x:0"])
    with pytest.raises(tf.errors.UnimplementedError, match="imported graph"):
        tf.gradients(slope, x)


def test_unknown_ops_are_listed_at_once_and_only_if_reached(session):
    load(X, node("a", "Odd", "x"), node("b", "Odder", "a"), node("c", "Neg", "b"), node("fine", "Neg", "x"))
    assert session.run("fine:0", {"x:0": 2}) == -2
    with pytest.raises(tf.errors.UnimplementedError, match=r"(?s)(?=.*Odd\b)(?=.*Odder)"):
        session.run("c:0", {"x:0": 2})


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("a", "Neg", "absent")], "absent"),
        ([X, X], "unique"),
        ([node("a", "Neg", "b"), node("b", "Neg", "a")], "cycle"),
        ([X, node("a", "Neg", "x", "x")], "2 inputs"),
        ([X, node("a", "Neg", "x:3")], "output 3"),
        ([X, node("a", "Exit", "x")], "well-formed"),
    ],
)
def test_a_malformed_graph_is_refused(v1, nodes, cause):
    with pytest.raises(ValueError, match=cause):
        load(*nodes)


def test_a_constant_is_measured_before_it_is_made(v1):
    tensor = "dtype: DT_FLOAT tensor_shape { dim { size: 1000000000000 } } tensor_content: 'abcd'"
    with pytest.raises((ValueError, tf.errors.OpError), match="bytes"):
        load(node("a", "Const", attrs=f"attr {{ key: 'value' value {{ tensor {{ {tensor} }} }} }}"))


def test_a_model_writes_only_when_its_save_op_is_asked_for(session, tmp_path):
    target = tmp_path / "written"
    load(X, text("path", target), node("write", "WriteFile", "path", "path", attrs=""), node("y", "Neg", "x", "^write"))
    with pytest.raises(tf.errors.PermissionDeniedError, match="write"):
        session.run("y:0", {"x:0": 1})
    assert not target.exists()
    session.run("write")
    assert target.read_text() == str(target)


def test_a_model_runs_no_python(v1, session):
    calls = []
    v1.py_func(lambda: calls.append(1) or np.float32(0), [], tf.float32)
    attrs = "attr { key: 'token' value { s: 'pyfunc_0' } } attr { key: 'Tout' value { list { type: DT_FLOAT } } }"
    load(node("call", "PyFunc", attrs=attrs))
    with pytest.raises(tf.errors.UnimplementedError, match="PyFunc"):
        session.run("call:0")
    assert not calls


class Power(tf.Module):
    def __init__(self):
        self.base = tf.Variable(2.0, name="base")

    @tf.function(input_signature=[tf.TensorSpec([None], name="x"), tf.TensorSpec([], tf.int32, name="n")])
    def __call__(self, x, n):
        for _ in tf.range(n):
            x *= self.base
        return {"y": x}


@pytest.fixture
def model(tmp_path):
    tf.saved_model.save(Power(), tmp_path / "my model")
    np.save(tmp_path / "x.npy", [1.0, 3.0])
    np.save(tmp_path / "n.npy", 4)
    return tmp_path / "my model"


def test_a_loaded_model_is_saved_again(model, tmp_path):
    loaded = tf.saved_model.load(model)
    loaded.base.assign(3.0)
    tf.saved_model.save(loaded, tmp_path / "again")
    assert tf.saved_model.load(tmp_path / "again")(tf.ones([1]), tf.constant(2))["y"].numpy() == [9]


def test_what_cannot_be_written_is_named_and_nothing_is_saved(tmp_path):
    root = tf.Module()
    root.f = tf.function(lambda: tf.py_function(lambda: 1.0, [], tf.float32), input_signature=[])
    with pytest.raises(NotImplementedError, match="PyFunc"):
        tf.saved_model.save(root, tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_a_custom_gradient_that_was_lost_is_not_silently_another(tmp_path):
    root = tf.Module()
    root.f = tf.function(tf.custom_gradient(lambda x: (x * 2, lambda g: g * 7)), input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(root, tmp_path)
    x = tf.Variable(1.0)
    with pytest.raises(tf.errors.UnimplementedError, match="custom gradient"), tf.GradientTape() as tape:
        tape.gradient(tf.saved_model.load(tmp_path).f(x), x)


def test_show(model, tmp_path):
    status, shown = command("show", model)
    assert status == 0 and all(word in shown for word in ("serving_default", "x", "int32", "base"))
    (tmp_path / "odd.pbtxt").write_text("\ufeff" + "\r\n".join([X, node("a", "Odd", "x"), node("b", "Odder", "x")]))
    status, shown = command("show", tmp_path / "odd.pbtxt")
    assert status == 0 and "Odd\n" in shown and "Odder" in shown


def test_predict(model, tmp_path):
    inputs = ["--input", f"x={tmp_path}/x.npy", "--input", f"n={tmp_path}/n.npy"]
    assert command("predict", model, *inputs) == (0, "y: float32 [2]\n[16. 48.]\n")
    assert command("predict", model, *inputs, "--outdir", tmp_path / "out")[0] == 0
    assert np.load(tmp_path / "out/y.npy").tolist() == [16, 48]
    for wrong, cause in [
        (inputs[:2], "'n'"),
        ([*inputs, "--signature", "other"], "serving_default"),
        ([*inputs, "--input", f"z={tmp_path}/x.npy"], "'z'"),
        ([*inputs[:3], f"n={model}/saved_model.pb"], "no .npy file"),
    ]:
        status, said = command("predict", model, *wrong)
        assert status == 1 and cause in said and "Traceback" not in said


@pytest.mark.parametrize(
    ("damage", "cause"), [(lambda data: data[:-7], "cut off"), (lambda data: LFS_POINTER, "Git LFS")]
)
def test_a_damaged_model_is_named(model, damage, cause):
    (model / "saved_model.pb").write_bytes(damage((model / "saved_model.pb").read_bytes()))
    status, said = command("show", model)
    assert status == 1 and cause in said and "my model/saved_model.pb" in said
    with pytest.raises((OSError, tf.errors.DataLossError), match=cause):
        tf.saved_model.load(model)


def test_a_wrong_path_is_named(tmp_path):
    assert "elsewhere" in command("show", tmp_path / "elsewhere")[1]
    with pytest.raises(OSError, match="elsewhere"):
        tf.saved_model.load(tmp_path / "elsewhere")
