"""`tf.train.Saver`: checkpoints whose keys are the names of variables."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from eddyflow._src import nest, protos
from eddyflow._src.array_ops import identity, placeholder_with_default
from eddyflow._src.control_flow import group
from eddyflow._src.errors import reject
from eddyflow._src.graph import GraphKeys, executing_eagerly, get_default_graph
from eddyflow._src.raw import ops
from eddyflow._src.saving import checkpoint_files as files
from eddyflow._src.saving import meta_graphs
from eddyflow._src.saving.graph_defs import renamed
from eddyflow._src.scopes import control_dependencies, name_scope
from eddyflow._src.tensor import Tensor, constant, is_tensor


def add_saver_ops(
    entries: Sequence[files.Entry], name: str | None = None, more: Mapping[str, Any] | None = None
) -> Any:
    """The ops by which whoever imports the graph saves and restores it. Gives their SaverDef."""
    keys, parts, variables = zip(*entries, strict=True) if entries else ((), (), ())
    more = more or {}
    with name_scope(name, "save", variables), control_dependencies(None):
        prefix = placeholder_with_default(constant("model", name="filename"), [], name="Const")
        values = [*(variable.value() for variable in variables), *map(constant, more.values())]
        with control_dependencies([ops.SaveV2.effect(prefix, [*keys, *more], [*parts, *[""] * len(more)], *values)]):
            saved = identity(prefix, name="control_dependency")
        dtypes = [variable.dtype.base_code for variable in variables]
        restored: list[Tensor] = ops.RestoreV2.outputs(prefix, keys, parts, dtypes=dtypes) if entries else []
        for variable, value in zip(variables, restored, strict=True):
            value.set_shape(variable.shape)
        pairs = zip(variables, restored, strict=True)
        restore = group([variable.assign(value, read_value=False) for variable, value in pairs], name="restore_all")
    assert restore is not None
    return protos.SaverDef(
        filename_tensor_name=prefix.name, save_tensor_name=saved.name, restore_op_name=restore.name, version="V2"
    )


def _entries(var_list: Any) -> list[files.Entry]:
    if isinstance(var_list, Mapping):
        pairs = [(key, part) for key, value in var_list.items() for part in files.parts_of(value)]
    else:
        unique = {id(part): part for value in nest.flatten(list(var_list)) for part in files.parts_of(value)}
        pairs = [(files.key_of(part), part) for part in unique.values()]
    entries = sorted(((key, files.part_of(part), part) for key, part in pairs), key=lambda entry: entry[:2])
    for (key, part, _), following in itertools.pairwise(entries):
        if (key, part) == following[:2]:
            raise ValueError(f"At least two variables have the same name: {key}")
    return entries


class Saver:
    """Saving is atomic, and a restore that fails changes no variable."""

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        reject("Saver", reshape=reshape or None, builder=builder)
        if var_list is None and saver_def is None and executing_eagerly():
            raise RuntimeError("When eager execution is enabled, `var_list` must specify the variables to save.")
        self._var_list, self._name, self._allow_empty = var_list, name, allow_empty
        self._pad_step_number = pad_step_number
        self._limits = protos.SaverDef(
            max_to_keep=max_to_keep, keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours
        )
        #: None if the graph's own ops do the work, since it came from a file.
        self._entries: list[files.Entry] | None = None
        #: The checkpoints that it may delete, oldest first, with their times.
        self._kept: dict[str, float] = {}
        self._last_preserved = time.time()
        self.saver_def = saver_def
        if saver_def is None and not defer_build:
            self.build()

    def build(self) -> None:
        if self.saver_def is not None:
            return
        known = get_default_graph().get_collection(GraphKeys.GLOBAL_VARIABLES)
        self._entries = _entries(known if self._var_list is None else self._var_list)
        if not self._entries and not self._allow_empty:
            raise ValueError("No variables to save")
        has_graph = any(variable.graph is not None for *_, variable in self._entries)
        self.saver_def = add_saver_ops(self._entries, self._name) if has_graph else protos.SaverDef(version="V2")
        self.saver_def.MergeFrom(self._limits)

    def as_saver_def(self) -> Any:
        return self.saver_def

    @property
    def last_checkpoints(self) -> list[str]:
        return list(self._kept)

    def set_last_checkpoints_with_time(self, last_checkpoints_with_time: Iterable[tuple[str, float]]) -> None:
        self._kept = dict(last_checkpoints_with_time)

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[str]) -> None:
        indexes = ((path, path + ".index") for path in checkpoint_paths)
        self._kept = {path: os.path.getmtime(index) for path, index in indexes if os.path.exists(index)}

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        if self.saver_def is None:
            raise RuntimeError("`build()` should be called before save if defer_build==True")
        if self._entries == []:
            return None
        prefix = os.fsdecode(save_path)
        if global_step is not None:
            step = int(sess.run(global_step) if sess is not None and is_tensor(global_step) else global_step)
            prefix += f"-{step:08d}" if self._pad_step_number else f"-{step}"
        if os.path.basename(prefix) == (latest_filename or "checkpoint"):
            raise ValueError(f"'latest_filename' collides with 'save_path': {prefix!r}")
        if self._entries is None:
            sess.run(self.saver_def.save_tensor_name, {self.saver_def.filename_tensor_name: prefix})
        else:
            files.write_variables(prefix, self._entries, sess)
        if write_meta_graph and sess is not None:
            meta_graphs.export_meta_graph(f"{prefix}.{meta_graph_suffix}", saver_def=self.saver_def, graph=sess.graph)
        if write_state:
            self._record(prefix, latest_filename, meta_graph_suffix)
        return prefix

    def _record(self, prefix: str, latest_filename: str | None, meta_graph_suffix: str) -> None:
        limit, hours = self.saver_def.max_to_keep, self.saver_def.keep_checkpoint_every_n_hours or float("inf")
        self._kept.pop(prefix, None)
        self._kept[prefix] = time.time()
        dropped = [(path, self._kept.pop(path)) for path in list(self._kept)[: -limit if limit else 0]]
        files.update_checkpoint_state(os.path.dirname(prefix), prefix, self._kept, latest_filename)
        for path, saved_at in dropped:
            if saved_at - self._last_preserved > hours * 3600:
                self._last_preserved = saved_at
            else:
                files.remove_checkpoint(path, meta_graph_suffix=meta_graph_suffix)

    def restore(self, sess: Any, save_path: Any) -> None:
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        prefix = os.fsdecode(save_path)
        if not files.checkpoint_exists(prefix):
            raise ValueError(f"The passed save_path is not a valid checkpoint: {prefix}")
        if self._entries is None:
            sess.run(self.saver_def.restore_op_name, {self.saver_def.filename_tensor_name: prefix})
            return
        reader = files.CheckpointReader(prefix)
        # One that `tf.train.Checkpoint` wrote says which variable's name each of its keys stands for.
        nodes = getattr(reader._object_graph(), "nodes", ())
        keys = {each.full_name: each.checkpoint_key for node in nodes for each in node.attributes}
        found = [(key if reader.has_tensor(key) else keys.get(key, key), *rest) for key, *rest in self._entries]
        reader._restore(found, sess)  # type: ignore[arg-type]

    def export_meta_graph(
        self, filename: Any = None, collection_list: Any = None, as_text: bool = False, **options: Any
    ) -> Any:
        return meta_graphs.export_meta_graph(
            filename, saver_def=self.saver_def, collection_list=collection_list, as_text=as_text, **options
        )


def import_with_saver(meta: Any, scope: str | None, input_map: Any = None) -> tuple[Saver | None, dict[str, str]]:
    """Gives the graph's saver too, and the name that each of its nodes now has."""
    names, variables = meta_graphs.import_graph_and_collections(meta, scope or "", input_map)
    if not meta.saver_def.restore_op_name:
        prefix = f"{scope}/" if scope else ""
        by_key = {files.key_of(variable).removeprefix(prefix): variable for variable in variables}
        return Saver(by_key) if variables else None, names
    saver_def = protos.SaverDef.FromString(meta.saver_def.SerializeToString())
    for field in ("filename_tensor_name", "save_tensor_name", "restore_op_name"):
        setattr(saver_def, field, renamed(names, getattr(saver_def, field)))
    return Saver(saver_def=saver_def), names


def import_meta_graph(
    meta_graph_or_file: Any, clear_devices: bool = False, import_scope: str | None = None, input_map: Any = None
) -> Saver | None:
    if executing_eagerly():
        raise RuntimeError("Exporting/importing meta graphs is not supported when eager execution is enabled.")
    is_message = hasattr(meta_graph_or_file, "graph_def")
    meta = meta_graph_or_file if is_message else meta_graphs.read_meta_graph(meta_graph_or_file)
    return import_with_saver(meta, import_scope, input_map)[0]
