import eddyflow as tf
import pytest


@pytest.fixture
def log(v1, tmp_path):
    x = v1.placeholder(tf.float32, [None], name="x")
    with v1.control_dependencies([v1.no_op(name="first")]):
        y = v1.while_loop(lambda y: y[0] < 9, lambda y: v1.cond(y[0] < 3, lambda: y * x, lambda: y + 1), [x])
    v1.gradients(y, x)
    with v1.summary.FileWriter(tmp_path / "new folder", v1.get_default_graph()) as writer:
        writer.add_summary(v1.Summary(value=[v1.Summary.Value(tag="loss", simple_value=0.5)]), 7)
    (path,) = (tmp_path / "new folder").glob("events.out.tfevents.*")
    return path


def test_the_log_holds_a_graph_whose_edges_all_exist(v1, log):
    version, graph, summary = v1.train.summary_iterator(log)
    assert (version.file_version, summary.step, summary.summary.value[0].simple_value) == ("brain.Event:2", 7, 0.5)
    graph_def = v1.GraphDef.FromString(graph.graph_def)
    nodes = {node.name: node for node in graph_def.node}
    assert "while/cond/mul" in [node.name for function in graph_def.library.function for node in function.node_def]
    assert "^first" in nodes["while/While"].input
    assert nodes["x"].attr["shape"].shape.dim[0].size == -1
    assert all(edge.lstrip("^").partition(":")[0] in nodes for node in nodes.values() for edge in node.input)


def test_a_record_that_is_still_being_written_ends_the_log(v1, log):
    log.write_bytes(log.read_bytes()[:-3])
    assert len(list(v1.train.summary_iterator(log))) == 2


def test_a_damaged_record_is_reported(v1, log):
    data = bytearray(log.read_bytes())
    data[100] ^= 1
    log.write_bytes(data)
    with pytest.raises(tf.errors.DataLossError, match="corrupted"):
        list(v1.train.summary_iterator(log))


def test_a_trace_shows_the_functions_that_ran(tmp_path):
    scale = tf.Variable(2.0)

    @tf.function
    def step(x):
        return tf.tanh(x * scale)

    step(tf.ones([2]))
    tf.summary.trace_on()
    step(tf.ones([2]))
    with tf.summary.create_file_writer(tmp_path).as_default():
        tf.summary.trace_export("model", step=0)
    _, event = tf.compat.v1.train.summary_iterator(next(tmp_path.iterdir()))
    assert "model/step/Tanh" in [node.name for node in tf.compat.v1.GraphDef.FromString(event.graph_def).node]
