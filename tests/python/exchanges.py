"""Programs that leave files for another engine, and programs that take them up.

`python exchanges.py write DIRECTORY` and `python exchanges.py read DIRECTORY` run on either engine. Each `write_*`
returns what the `read_*` of the same name must get from its files.
"""

import glob
import os
import pickle
import sys
import traceback

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)
W = np.cos(np.arange(9, dtype=np.float32)).reshape(3, 3)


def _recurrence(x, w):
    """A loop with a branch, an inner loop and an array."""
    steps = tf.shape(x)[0]
    rows = tf.TensorArray(tf.float32, steps).unstack(x)

    def step(i, h, out):
        h = tf.tanh(tf.matmul(h, w) + rows.read(i))
        h = tf.cond(tf.equal(i % 2, 0), lambda: h * 2.0, lambda: tf.sin(h))
        _, h = tf.while_loop(lambda j, _: j < i, lambda j, g: (j + 1, g * 0.9 + 0.1), [0, h])
        return i + 1, h, out.write(i, h)

    start = [0, tf.zeros([1, 3]), tf.TensorArray(tf.float32, steps)]
    return tf.while_loop(lambda i, *_: i < steps, step, start)[2].stack()


def _write_loop_graph(path, as_text):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, w = v1.placeholder(tf.float32, [None, 3], "x"), tf.constant(W, name="w")
        y = tf.reduce_sum(tf.square(_recurrence(x, w)), name="y")
        dw = tf.identity(tf.gradients(y, w)[0], "dw")
        tf.io.write_graph(graph.as_graph_def(), path, "graph", as_text)
        return session.run([y, dw], {x: X})


def _read_graph_def(path, as_text=False):
    from google.protobuf import text_format

    with open(f"{path}/graph", "rb") as file:
        return text_format.Parse(file.read(), v1.GraphDef()) if as_text else v1.GraphDef.FromString(file.read())


def _read_loop_graph(path, as_text):
    with tf.Graph().as_default(), v1.Session() as session:
        graph_def = _read_graph_def(path, as_text)
        return session.run(tf.import_graph_def(graph_def, {"x:0": tf.constant(X)}, ["y:0", "dw:0"]))


def write_text_graph(path):
    return _write_loop_graph(path, True)


def read_text_graph(path):
    return _read_loop_graph(path, True)


def write_graph_with_frames(path):
    v1.disable_control_flow_v2()
    try:
        return _write_loop_graph(path, False)
    finally:
        v1.enable_control_flow_v2()


def read_graph_with_frames(path):
    return _read_loop_graph(path, False)


def write_frozen_graph(path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        w, b = v1.Variable(W, use_resource=False), v1.Variable([1.0, 2.0, 3.0], use_resource=True)
        y = tf.nn.softmax(tf.nn.relu(tf.nn.bias_add(tf.matmul(x, w), b))[:, ::-1], name="y")
        session.run(v1.global_variables_initializer())
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
        tf.io.write_graph(frozen, path, "graph", as_text=False)
        return session.run([y], {x: X})


def read_frozen_graph(path):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(_read_graph_def(path), name="")
        return session.run(["y:0"], {"x:0": X})


def _trainer(use_resource):
    x = v1.placeholder(tf.float32, [None, 3], "x")
    w = v1.get_variable("w", initializer=W, use_resource=use_resource)
    loss = tf.reduce_sum(tf.square(_recurrence(x, w) - 0.3), name="loss")
    v1.add_to_collection("train", v1.train.AdamOptimizer(0.05).minimize(loss, v1.train.get_or_create_global_step()))


def _train(session):
    for _ in range(3):
        session.run(v1.get_collection("train"), {"x:0": X})
    return session.run(["loss:0", v1.trainable_variables()[0], v1.train.get_global_step()], {"x:0": X})


def write_saver(path, use_resource=False):
    os.makedirs(path)
    with tf.Graph().as_default(), v1.Session() as session:
        _trainer(use_resource)
        session.run(v1.global_variables_initializer())
        _train(session)
        v1.train.Saver().save(session, f"{path}/model", global_step=3)
        return _train(session)


def read_saver(path):
    with tf.Graph().as_default(), v1.Session() as session:
        _trainer(False)
        v1.train.Saver().restore(session, tf.train.latest_checkpoint(path))
        return _train(session)


def read_meta_graph(path):
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(f"{path}/model-3.meta").restore(session, f"{path}/model-3")
        return _train(session)


def write_meta_graph_of_resources(path):
    return write_saver(path, True)


write_meta_graph = write_saver
read_meta_graph_of_resources = read_meta_graph


def _partitioned(count):
    values = v1.random_uniform_initializer(seed=1)
    return v1.get_variable("table", [7, 2], initializer=values, partitioner=v1.fixed_size_partitioner(count))


def write_partitions(path):
    os.makedirs(path)
    with tf.Graph().as_default(), v1.Session() as session:
        table = tf.convert_to_tensor(_partitioned(3))
        session.run(v1.global_variables_initializer())
        v1.train.Saver(sharded=True).save(session, f"{path}/model")
        return [session.run(table)] * 3


def read_partitions(path):
    with tf.Graph().as_default(), v1.Session() as session:
        table = _partitioned(2)
        v1.train.Saver().restore(session, f"{path}/model")
        whole = v1.get_variable("whole", [7, 2])
        v1.train.init_from_checkpoint(path, {"table": whole})
        session.run(whole.initializer)
        return [*session.run([tf.convert_to_tensor(table), whole]), tf.train.load_variable(path, "table")]


class Net(tf.Module):
    def __init__(self):
        super().__init__()
        self.layers = []
        self.state = {"calls": tf.Variable(0), "title": tf.Variable(["none", ""])}

    def build(self):
        if not self.layers:
            self.layers.append(tf.Variable(W))

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def __call__(self, x):
        self.state["calls"].assign_add(1)
        return {"y": _recurrence(x, self.layers[0])}

    @tf.function
    def scale(self, pair, twice=False):
        return pair[0] * pair[1] * (2.0 if twice else 1.0)


def _fit(net, optimizer):
    net.build()
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(net(X)["y"]))
        optimizer.apply_gradients(zip(tape.gradient(loss, list(net.layers)), net.layers, strict=True))
    return [loss, net.layers[0], net.state["calls"], net.state["title"]]


def write_objects(path):
    net, optimizer = Net(), v1.train.AdamOptimizer(0.05)
    net.state["title"].assign(["größe", "a\0b"])
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(net=net, optimizer=optimizer), path, max_to_keep=2)
    for _ in range(3):
        _fit(net, optimizer)
        manager.save()
    return [*_fit(net, optimizer), 2]


def read_objects(path):
    net, optimizer = Net(), v1.train.AdamOptimizer(0.05)
    checkpoint = tf.train.Checkpoint(net=net, optimizer=optimizer)
    manager = tf.train.CheckpointManager(checkpoint, path, max_to_keep=2)
    status = checkpoint.restore(manager.latest_checkpoint)
    results = _fit(net, optimizer)
    status.assert_consumed()
    return [*results, len(manager.checkpoints)]


def _use(net):
    pair = (tf.constant(2.0), tf.constant([1.0, 3.0]))
    return [net.scale(pair), net.scale(pair, twice=True), *_fit(net, v1.train.GradientDescentOptimizer(0.1))]


def write_saved_model(path):
    net = Net()
    _use(net)
    tf.saved_model.save(net, path, signatures=net.__call__)
    return [net(X)["y"], *_use(net)]


def read_saved_model(path):
    net = tf.saved_model.load(path)
    net.build = lambda: None
    return [net.signatures["serving_default"](x=tf.constant(X))["y"], *_use(net)]


def _slopes(root):
    x = tf.constant(X[0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = root.powers(x)
    return [y, tape.gradient(y, x)]


def write_growing_array(path):
    def powers(x):
        array, y = tf.TensorArray(tf.float32, 0, dynamic_size=True), x
        for i in tf.range(4):
            y *= x
            array = array.write(i, y)
        return array.stack()

    root = tf.Module()
    root.powers = tf.function(powers, input_signature=[tf.TensorSpec([None])])
    tf.saved_model.save(root, path)
    return _slopes(root)


def read_growing_array(path):
    return _slopes(tf.saved_model.load(path))


def write_saved_model_for_sessions(path):
    return write_saved_model(path)[:1]


def read_saved_model_for_sessions(path, feed=X):
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], path).signature_def["serving_default"]
        return session.run([signature.outputs["y"].name], {signature.inputs["x"].name: feed})


WORDS = np.array([b"two", b"none", b"one"], object)


def _vocabulary(path):
    with open(f"{path}.txt", "w") as file:
        file.write("zero\none\ntwo\n")
    index = tf.lookup.TextFileIndex
    source = tf.lookup.TextFileInitializer(f"{path}.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    return tf.lookup.StaticHashTable(source, -1)


def write_assets(path):
    root = tf.Module()
    root.table = _vocabulary(path)
    root.find = tf.function(lambda x: {"y": root.table.lookup(x)}, input_signature=[tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(root, path)
    os.remove(f"{path}.txt")
    return [[2, -1, 1]] * 2


def read_assets(path):
    return [tf.saved_model.load(path).find(tf.constant(WORDS))["y"], *read_saved_model_for_sessions(path, WORDS)]


def write_builder(path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.string, [None])
        y = tf.cast(_vocabulary(path).lookup(x), tf.float32) * v1.Variable(1.5)
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(path)
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})},
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save()
    os.remove(f"{path}.txt")
    return [[3.0, -1.5, 1.5]] * 2


def read_builder(path):
    model = tf.saved_model.load(path)
    return [model.signatures["serving_default"](x=tf.constant(WORDS))["y"], *read_saved_model_for_sessions(path, WORDS)]


def write_records(path):
    os.makedirs(path)
    features = {
        "x": tf.train.Feature(float_list=tf.train.FloatList(value=X[0])),
        "word": tf.train.Feature(bytes_list=tf.train.BytesList(value=[b"\xff"])),
    }
    for kind in ("", "GZIP"):
        with tf.io.TFRecordWriter(f"{path}/data{kind}", kind) as writer:
            writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())
            writer.write(b"")
    return [X[0], b"\xff", 7] * 2


def read_records(path):
    fixed = tf.io.FixedLenFeature
    features = {"x": fixed([3], tf.float32), "word": fixed([], tf.string), "n": fixed([], tf.int64, 7)}
    results = []
    for kind in ("", "GZIP"):
        first, empty = v1.io.tf_record_iterator(f"{path}/data{kind}", tf.io.TFRecordOptions(kind))
        assert empty == b""
        parsed = tf.io.parse_single_example(first, features)
        results += [parsed[name] for name in features]
    return results


def _logged(path):
    (file,) = glob.glob(f"{path}/*tfevents*")
    events = list(v1.train.summary_iterator(file))
    return events, {value.tag: (event.step, value) for event in events for value in event.summary.value}


def write_summaries(path):
    writer = tf.summary.create_file_writer(path)

    @tf.function
    def log():
        with writer.as_default():
            for step in tf.range(4, dtype=tf.int64):
                tf.summary.scalar("loss", 1.0 / tf.cast(step + 1, tf.float32), step)

    log()
    with writer.as_default(step=9):
        tf.summary.text("note", "größe")
        tf.summary.histogram("spread", [0.0, 1.0, 1.0, 4.0], buckets=2)
        tf.summary.image("picture", np.ones([1, 2, 5, 3], np.float32))
    writer.close()
    return [3, 0.25, "größe".encode(), [[0, 2, 3], [2, 4, 1]], [b"5", b"2"], "scalars"]


def read_summaries(path):
    _, values = _logged(path)
    note, spread, picture = (tf.make_ndarray(values[tag][1].tensor) for tag in ("note", "spread", "picture"))
    step, loss = values["while/loss"]
    return [step, tf.make_ndarray(loss.tensor), note, spread, picture[:2], loss.metadata.plugin_data.plugin_name]


def write_summaries_of_sessions(path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        with tf.name_scope("train"):
            v1.summary.scalar("loss", tf.constant(0.5, name="half"))
        v1.summary.histogram("spread", X)
        v1.summary.image("picture", X.reshape(1, 4, 3, 1))
        with v1.summary.FileWriter(path, graph) as writer:
            writer.add_summary(session.run(v1.summary.merge_all()), 7)
    return [7, 0.5, 12, 1.0, 4, True]


def read_summaries_of_sessions(path):
    events, values = _logged(path)
    nodes = [node.name for event in events for node in v1.GraphDef.FromString(event.graph_def).node]
    (step, loss), spread, picture = values["train/loss"], values["spread"][1].histo, values["picture/image/0"][1].image
    return [step, loss.simple_value, sum(spread.bucket), spread.max, picture.height, "train/half" in nodes]


def main(step, root):
    outcomes = {}
    for name, program in list(globals().items()):
        if name.startswith(f"{step}_"):
            case = name.removeprefix(f"{step}_")
            try:
                results = program(f"{root}/{case}")
                outcomes[case] = [np.asarray(each.numpy() if hasattr(each, "numpy") else each) for each in results]
            except Exception:
                outcomes[case] = traceback.format_exc()
    with open(f"{root}/{step}.pickle", "wb") as file:
        pickle.dump(outcomes, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
