"""Each row of the table of gradient rules is written to a graph with its gradient, and run from there."""

import pickle
import subprocess

import eddyflow as tf
import numpy as np
import pytest
from modes import assert_close, sample, scalar_mix
from test_gradient_rules import RULES

v1 = tf.compat.v1
UNWRITTEN = {"Prod", "shuffles", "array pieces", "py_function"}
RUNNER = """
import pickle, sys
import tensorflow.compat.v1 as tf

def run(serialized, feeds, fetches):
    try:
        with tf.Graph().as_default(), tf.Session() as session:
            tf.import_graph_def(tf.GraphDef.FromString(serialized), name="")
            session.run("init", feeds)
            return session.run(fetches)
    except Exception as error:
        return str(error)[:2000]

cases = pickle.load(sys.stdin.buffer)
pickle.dump({name: run(*case) for name, case in cases.items()}, sys.stdout.buffer)
"""


def written(row):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        starts = [v1.placeholder(tf.float64, shape) for shape in row.shapes]
        xs = [v1.Variable(start, use_resource=i > 0) for i, start in enumerate(starts)]
        ys = tf.nest.flatten(row.function(*(xs if row.takes_variables else map(tf.convert_to_tensor, xs))))
        slopes = tf.gradients(scalar_mix(ys), xs, unconnected_gradients="zero")
        fetches = [tf.identity(tf.convert_to_tensor(each)).name for each in ys + slopes]
        feeds = {x.name: sample(*x.shape.as_list(), low=row.low, seed=i) for i, x in enumerate(starts)}
        session.run(v1.variables_initializer(v1.global_variables(), "init"), feeds)
        return (graph.as_graph_def().SerializeToString(), feeds, fetches), session.run(fetches)


@pytest.fixture(scope="module")
def graphs():
    return {name: written(row) for name, row in RULES.items()}


@pytest.fixture(scope="module", params=["eddyflow", "tensorflow"])
def outcomes(request, graphs, engines, tmp_path_factory):
    script = tmp_path_factory.mktemp("runner") / "runner.py"
    script.write_text(RUNNER)
    cases = pickle.dumps({name: case for name, (case, _) in graphs.items()})
    return pickle.loads(subprocess.check_output([*engines(request.param), script], input=cases))


@pytest.mark.parametrize("name", RULES)
def test_a_written_graph_gives_the_same_values(graphs, outcomes, name):
    if name in UNWRITTEN:
        assert "runs_only_on_eddyflow" in outcomes[name]
    elif isinstance(outcomes[name], str):
        pytest.fail(outcomes[name], pytrace=False)
    else:
        assert_close(map(np.asarray, outcomes[name]), graphs[name][1], rtol=1e-6)
