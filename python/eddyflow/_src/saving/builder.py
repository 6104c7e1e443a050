"""TensorFlow 1's SavedModels: a session's graph and variables, with signatures."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Iterable, Mapping
from typing import Any

from eddyflow import _core
from eddyflow._src import protos
from eddyflow._src.errors import either
from eddyflow._src.graph import GraphKeys, get_default_graph, using
from eddyflow._src.saving.graph_defs import extract_sub_graph, node_of, renamed
from eddyflow._src.saving.meta_graphs import export_meta_graph
from eddyflow._src.saving.saver import Saver, import_with_saver
from eddyflow._src.sparse import SparseTensor
from eddyflow._src.state_ops import tables_initializer
from eddyflow._src.tensor import get_static_value

SERVING, TRAINING, GPU, TPU = "serve", "train", "gpu", "tpu"
DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"
CLASSIFY_INPUTS = PREDICT_INPUTS = REGRESS_INPUTS = "inputs"
PREDICT_OUTPUTS = REGRESS_OUTPUTS = "outputs"
CLASSIFY_OUTPUT_CLASSES, CLASSIFY_OUTPUT_SCORES = "classes", "scores"
CLASSIFY_METHOD_NAME, PREDICT_METHOD_NAME, REGRESS_METHOD_NAME = (
    f"tensorflow/serving/{method}" for method in ("classify", "predict", "regress")
)
INIT_OP_KEY = "__saved_model_init_op"


def build_tensor_info(tensor: Any) -> Any:
    info = protos.TensorInfo(dtype=tensor.dtype.base_code, tensor_shape=protos.shape_message(tensor.shape))
    if isinstance(tensor, SparseTensor):
        for part, component in tensor._components().items():
            setattr(info.coo_sparse, f"{part}_tensor_name", component.name)
    else:
        info.name = tensor.name
    return info


def get_tensor_from_tensor_info(tensor_info: Any, graph: Any = None, import_scope: str | None = None) -> Any:
    def find(name: str) -> Any:
        return (graph or get_default_graph()).get_tensor_by_name(f"{import_scope}/{name}" if import_scope else name)

    if not tensor_info.HasField("coo_sparse"):
        return find(tensor_info.name)
    parts = ("indices", "values", "dense_shape")
    return SparseTensor(*(find(getattr(tensor_info.coo_sparse, f"{part}_tensor_name")) for part in parts))


def build_signature_def(inputs: Any = None, outputs: Any = None, method_name: str | None = None) -> Any:
    return protos.SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def _signature(method: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    taken, given = (
        {key: build_tensor_info(x) for key, x in each.items() if x is not None} for each in (inputs, outputs)
    )
    return build_signature_def(taken, given, method)


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    return _signature(PREDICT_METHOD_NAME, inputs, outputs)


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    return _signature(REGRESS_METHOD_NAME, {REGRESS_INPUTS: examples}, {REGRESS_OUTPUTS: predictions})


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    outputs = {CLASSIFY_OUTPUT_CLASSES: classes, CLASSIFY_OUTPUT_SCORES: scores}
    return _signature(CLASSIFY_METHOD_NAME, {CLASSIFY_INPUTS: examples}, outputs)


def copy_asset(source: str, export_dir: str) -> str:
    """Gives the name that the file has among the model's assets."""
    folder = os.path.join(export_dir, "assets")
    os.makedirs(folder, exist_ok=True)
    name, number = os.path.basename(source), 0
    while os.path.exists(target := os.path.join(folder, name)):
        if filecmp.cmp(source, target, shallow=False):
            return name
        number += 1
        name = f"{os.path.basename(source)}_{number}"
    shutil.copyfile(source, target)
    return name


def refuse_unwritten(unwritten: Iterable[str]) -> None:
    if listed := "".join(f"\n  {what}" for what in sorted(set(unwritten))):
        raise NotImplementedError(f"The model uses what a SavedModel cannot hold:{listed}")


def add_signatures(meta: Any, tags: Iterable[str], signatures: Mapping[str, Any], init_op: Any) -> None:
    meta.meta_info_def.tags.extend(tags)
    for key, signature in signatures.items():
        meta.signature_def[key].CopyFrom(signature)
    if init_op is not None:
        meta.signature_def[INIT_OP_KEY].outputs[INIT_OP_KEY].name = init_op.name


def write_model(export_dir: str, graphs: list[Any], as_text: bool = False) -> str:
    path = os.path.join(export_dir, "saved_model.pbtxt" if as_text else "saved_model.pb")
    protos.write(path, protos.SavedModel(saved_model_schema_version=1, meta_graphs=graphs), as_text)
    return path


class SavedModelBuilder:
    def __init__(self, export_dir: Any) -> None:
        self._folder = os.fsdecode(export_dir)
        if os.path.exists(self._folder) and os.listdir(self._folder):
            raise AssertionError(f"Export directory {self._folder} already exists, and isn't empty.")
        self._graphs: list[Any] = []

    def _add(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Any] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> Saver:
        saver = saver or Saver(allow_empty=True)
        has_variables = saver.saver_def.restore_op_name
        meta = export_meta_graph(saver_def=saver.saver_def if has_variables else None, clear_devices=clear_devices)
        add_signatures(
            meta, tags, signature_def_map or {}, either("main_op", main_op, "legacy_init_op", legacy_init_op)
        )
        outputs = (node_of(info.name) for each in meta.signature_def.values() for info in each.outputs.values())
        needed = extract_sub_graph(meta.graph_def, filter(None, outputs)).node
        refuse_unwritten(node.attr["_eddyflow_op"].s.decode() for node in needed if "_eddyflow_op" in node.attr)
        for tensor in assets_collection or ():
            name = copy_asset(os.fsdecode(get_static_value(tensor)), self._folder)
            meta.asset_file_def.add(tensor_info={"name": tensor.name}, filename=name)
        self._graphs.append(meta)
        return saver

    def add_meta_graph_and_variables(self, sess: Any, tags: Iterable[str], *args: Any, **kwargs: Any) -> None:
        """The other arguments are those of `add_meta_graph`."""
        if self._graphs:
            raise AssertionError("The variables have been saved already. Call `add_meta_graph()` instead.")
        with using(sess.graph):
            saver = self._add(tags, *args, **kwargs)
        saver.save(
            sess, os.path.join(self._folder, "variables", "variables"), write_meta_graph=False, write_state=False
        )

    def add_meta_graph(self, tags: Iterable[str], *args: Any, **kwargs: Any) -> None:
        if not self._graphs:
            raise AssertionError("No variables have been saved yet. Call `add_meta_graph_and_variables()` first.")
        self._add(tags, *args, **kwargs)

    def save(self, as_text: bool = False) -> bytes:
        return os.fsencode(write_model(self._folder, self._graphs, as_text))


def simple_save(
    session: Any, export_dir: Any, inputs: Mapping[str, Any], outputs: Mapping[str, Any], legacy_init_op: Any = None
) -> None:
    builder, graph = SavedModelBuilder(export_dir), session.graph
    signatures = {DEFAULT_SERVING_SIGNATURE_DEF_KEY: predict_signature_def(inputs, outputs)}
    if legacy_init_op is None and graph.get_collection(GraphKeys.TABLE_INITIALIZERS):
        with using(graph):
            legacy_init_op = tables_initializer()
    assets = graph.get_collection(GraphKeys.ASSET_FILEPATHS)
    builder.add_meta_graph_and_variables(session, [SERVING], signatures, assets, legacy_init_op, clear_devices=True)
    builder.save()


def contains_saved_model(export_dir: Any) -> bool:
    return any(os.path.exists(os.path.join(export_dir, name)) for name in ("saved_model.pb", "saved_model.pbtxt"))


def read_model(export_dir: Any, tags: Iterable[str] | None) -> tuple[Any, str, str, dict[str, str]]:
    """A MetaGraphDef, its checkpoint or "", its init op or "", and the path to feed for each asset."""
    if not contains_saved_model(folder := os.fsdecode(export_dir)):
        raise OSError(f"SavedModel file does not exist at: {folder}/{{saved_model.pbtxt|saved_model.pb}}")
    wanted = [tags] if isinstance(tags, str) else None if tags is None else list(tags)
    meta, checkpoint, init_op, assets = _core.read_saved_model(folder, wanted)
    return protos.MetaGraphDef.FromString(meta), checkpoint, init_op, assets


def load(
    sess: Any, tags: Iterable[str], export_dir: Any, import_scope: str | None = None, input_map: Any = None
) -> Any:
    """Adds a SavedModel's graph to the session's, restores its variables, and gives its MetaGraphDef."""
    meta, checkpoint, init_op, assets = read_model(export_dir, tags)
    with using(sess.graph):
        saver, names = import_with_saver(meta, import_scope, input_map)
    if saver is not None and checkpoint:
        saver.restore(sess, checkpoint)
    if init_op:
        target = renamed(names, node_of(init_op))
        sess.run(target, {renamed(names, name): os.fsencode(path) for name, path in assets.items()})
    return meta
