"""Checkpoints by the names of their tensors, and the file `checkpoint` that lists those of a folder."""

import glob
import os
from collections.abc import Iterable, Mapping
from typing import Any

from eddyflow import _core
from eddyflow._src import dtypes, protos
from eddyflow._src.errors import NotFoundError
from eddyflow._src.graph import GraphKeys, get_default_graph, using
from eddyflow._src.partitioned import PartitionedVariable
from eddyflow._src.raw import ops
from eddyflow._src.tensor import Tensor
from eddyflow._src.variables import Variable

#: A key, the part of its tensor or "", and a variable.
Entry = tuple[str, str, Variable]
OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


def part_of(variable: Variable) -> str:
    return "" if variable._save_slice_info is None else variable._save_slice_info.spec


def key_of(variable: Variable) -> str:
    return variable._shared_name if variable._save_slice_info is None else variable._save_slice_info.full_name


def _handle(variable: Variable, session: Any) -> Tensor:
    if variable.graph is None:
        return variable._handle
    if session is None or session._closed:
        raise RuntimeError(f"{variable.name} belongs to a graph, and so needs an open session.")
    if session.graph is not variable.graph:
        raise ValueError(f"{variable.name} is not an element of the session's graph.")
    handle: Tensor = session._resources.variable(variable._handle)
    return handle


def write_variables(
    prefix: str, entries: Iterable[Entry], session: Any, more: Mapping[str, Tensor] | None = None
) -> None:
    with using(None):
        values = [(key, part, ops.ReadVariableOp(_handle(variable, session))) for key, part, variable in entries]
        _core.write_checkpoint(prefix, values + [(key, "", value) for key, value in (more or {}).items()])


class CheckpointReader:
    def __init__(self, filepattern: Any) -> None:
        self._file = _core.CheckpointReader(os.fsdecode(filepattern))
        self._entries = {name.decode(errors="replace"): entry for name, entry in self._file.entries().items()}

    def has_tensor(self, name: str) -> bool:
        return name in self._entries

    def get_tensor(self, name: str | bytes) -> Any:
        return self._file.read(os.fsdecode(name), "").numpy()

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(dims) for name, (_, dims) in self._entries.items()}

    def get_variable_to_dtype_map(self) -> dict[str, dtypes.DType]:
        return {name: dtypes.as_dtype(code) for name, (code, _) in self._entries.items()}

    def debug_string(self) -> bytes:
        lines = (
            f"{name} ({protos.DataType.Name(code)}) [{','.join(map(str, dims))}]\n"
            for name, (code, dims) in self._entries.items()
        )
        return "".join(lines).encode()

    def _restore(self, entries: Iterable[Entry], session: Any) -> None:
        """Changes no variable unless all can be restored."""
        self._file.restore([(key, part, _handle(variable, session)) for key, part, variable in entries])

    def _object_graph(self) -> Any:
        if not self.has_tensor(OBJECT_GRAPH_KEY):
            return None
        return protos.TrackableObjectGraph.FromString(self.get_tensor(OBJECT_GRAPH_KEY))


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    prefix = os.fsdecode(checkpoint_prefix)
    return os.path.isfile(prefix + ".index") or os.path.isfile(prefix) or any(map(os.path.isfile, glob.glob(prefix)))


def remove_checkpoint(
    checkpoint_prefix: Any, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    prefix = glob.escape(os.fsdecode(checkpoint_prefix))
    for suffix in ("index", meta_graph_suffix, "data-?????-of-?????"):
        for path in glob.glob(f"{prefix}.{suffix}"):
            os.remove(path)


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    folder = os.fsdecode(checkpoint_dir)
    try:
        state = protos.read(os.path.join(folder, latest_filename or "checkpoint"), protos.CheckpointState)
    except NotFoundError:
        return None
    state.model_checkpoint_path = os.path.join(folder, state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = [os.path.join(folder, path) for path in state.all_model_checkpoint_paths]
    return state


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: str,
    all_model_checkpoint_paths: Iterable[str] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Iterable[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Paths are stored relative to the folder, so that it can be moved."""
    folder = os.fsdecode(save_dir)
    paths = [
        os.path.relpath(path, folder or ".") for path in (*(all_model_checkpoint_paths or ()), model_checkpoint_path)
    ]
    state = protos.CheckpointState(
        model_checkpoint_path=paths[-1],
        all_model_checkpoint_paths=paths[:-1] if paths[-2:-1] == paths[-1:] else paths,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )
    protos.write(os.path.join(folder, latest_filename or "checkpoint"), state, as_text=True)


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None:
        return None
    # A folder that was moved still holds the checkpoint that it names by its old path.
    moved = os.path.join(os.fsdecode(checkpoint_dir), os.path.basename(state.model_checkpoint_path))
    return next(filter(checkpoint_exists, (state.model_checkpoint_path, moved)), None)


def _prefix(ckpt_dir_or_file: Any) -> str:
    path = os.fsdecode(ckpt_dir_or_file)
    prefix = latest_checkpoint(path) if os.path.isdir(path) else path
    if prefix is None:
        raise ValueError(f"Couldn't find 'checkpoint' file or checkpoints in given directory {path}")
    return prefix


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    return CheckpointReader(_prefix(ckpt_dir_or_file))


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def parts_of(value: Any) -> list[Variable]:
    """A variable, or the parts of a partitioned one."""
    parts = list(value) if isinstance(value, (list, tuple, PartitionedVariable)) else [value]
    if not all(isinstance(part, Variable) for part in parts):
        raise TypeError(f"Only variables can be saved and restored, but got {value!r}.")
    return parts


def _assignments(assignment_map: Mapping[str, Any]) -> Iterable[tuple[str, Variable]]:
    known = get_default_graph().get_collection(GraphKeys.GLOBAL_VARIABLES)
    for source, target in sorted(assignment_map.items()):
        if not isinstance(target, str):
            yield from ((source, part) for part in parts_of(target))
        elif named := [variable for variable in known if key_of(variable) == target]:
            yield from ((source, part) for part in named)
        elif not source.endswith("/"):
            raise ValueError(f"No variable is named {target!r}. To map a scope, {source!r} must end in a slash.")
        else:
            scope = target.rpartition("/")[0] + "/" if target.strip("/") else ""
            inside = (variable for variable in known if key_of(variable).startswith(scope))
            yield from ((source.lstrip("/") + key_of(each).removeprefix(scope), each) for each in inside)


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Mapping[str, Any]) -> None:
    """Makes variables' initializers read a checkpoint. The map goes from its names or scopes to theirs."""
    prefix = _prefix(ckpt_dir_or_file)
    reader = CheckpointReader(prefix)
    shapes = reader.get_variable_to_shape_map()
    entries = [(key, part_of(variable), variable) for key, variable in _assignments(assignment_map)]
    for key, _, variable in entries:
        if key not in shapes:
            raise ValueError(f"Tensor {key} is not found in {prefix} checkpoint.")
        if variable._save_slice_info is None and not variable.shape.is_compatible_with(shapes[key]):
            raise ValueError(
                f"Shape of variable {variable.name} ({variable.shape}) doesn't match {key} ({shapes[key]})."
            )
    reader._restore([entry for entry in entries if entry[2].graph is None], None)
    for key, part, variable in entries:
        if variable.graph is None:
            continue
        with using(variable.graph), variable.graph.name_scope(variable._shared_name + "/"):
            value = ops.RestoreV2(
                prefix, [key], [part], dtypes=[variable.dtype.base_code], name="checkpoint_initializer"
            )
            value.set_shape(variable.shape)
            variable._initialize_with(value)
