"""`tf.train.Checkpoint`: checkpoints whose keys are paths through Python objects, and a folder of them."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from eddyflow._src import dtypes, nest
from eddyflow._src.graph import get_default_session, session_to_use
from eddyflow._src.saving import checkpoint_files as files
from eddyflow._src.saving.object_graph import ObjectGraph, children, is_tracked
from eddyflow._src.saving.restoring import Status
from eddyflow._src.scopes import init_scope, name_scope
from eddyflow._src.tracking import Trackable
from eddyflow._src.variables import ResourceVariable, Variable


class CheckpointOptions:
    def __init__(self, experimental_io_device: Any = None, enable_async: bool = False, **others: Any) -> None:
        """None of them changes what is saved."""


class Checkpoint(Trackable):
    """Saving is atomic, and a restore that fails changes no variable."""

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        for name, value in kwargs.items() if root is None else [*kwargs.items(), ("root", root)]:
            if not is_tracked(value) and not nest.is_nested(value):
                raise ValueError(f"`Checkpoint` was expecting {name} to be a trackable object, got {value!r}.")
        vars(self).update(sorted(kwargs.items()), root=root)

    def _attributes(self) -> dict[str, Any]:
        """The root's children count as its own."""
        own = vars(self) | {"save_counter": vars(self).get("_save_counter")}
        return children(own["root"]) | {name: own[name] for name in own if name != "_save_counter"}

    def _status(self, save_path: Any) -> Status:
        status = Status(self, None if save_path is None else os.fsdecode(save_path))
        # A checkpoint of the root alone may have children that the root gets later.
        root = vars(self)["root"]
        if isinstance(root, Trackable) and self._awaited is not None:
            vars(root)["_awaited"] = self._awaited
        return status

    @property
    def save_counter(self) -> Variable:
        if "_save_counter" not in vars(self):
            with init_scope(), name_scope(None):
                counter = ResourceVariable(0, False, name="save_counter", dtype=dtypes.int64)
            vars(self)["_save_counter"] = (
                counter if self._awaited is None else self._awaited.arrive("save_counter", counter)
            )
        made: Variable = vars(self)["_save_counter"]
        return made

    def _count(self, session: Any) -> int:
        counter = self.save_counter
        if counter.graph is None:
            return int(counter.assign_add(1))
        session = session_to_use(session)
        count = 1 + (int(session.run(counter)) if session.run(counter.is_initialized()) else 0)
        counter.load(count, session)
        return count

    def write(self, file_prefix: Any, options: Any = None, session: Any = None) -> str:
        ObjectGraph(self).write(prefix := os.fsdecode(file_prefix), session or get_default_session())
        return prefix

    def save(self, file_prefix: Any, options: Any = None, session: Any = None) -> str:
        """Writes a numbered checkpoint, and notes it as the folder's latest."""
        prefix = self.write(f"{os.fsdecode(file_prefix)}-{self._count(session)}", session=session)
        files.update_checkpoint_state(os.path.dirname(prefix), prefix)
        return prefix

    def read(self, save_path: Any, options: Any = None) -> Status:
        return self._status(save_path)

    def restore(self, save_path: Any, options: Any = None) -> Status:
        """The same, with the counter of `save`. The path may be a SavedModel's."""
        if save_path is not None and os.path.exists(os.path.join(save_path, "saved_model.pb")):
            save_path = os.path.join(save_path, "variables", "variables")
        status = self._status(save_path)
        if self._awaited is not None and "save_counter" in self._awaited.children:
            _ = self.save_counter
        return status

    def sync(self) -> None:
        """Nothing is ever waiting."""


class CheckpointV1(Checkpoint):
    def write(self, file_prefix: Any, session: Any = None, options: Any = None) -> str:  # type: ignore[override]
        return super().write(file_prefix, session=session)

    def save(self, file_prefix: Any, session: Any = None, options: Any = None) -> str:  # type: ignore[override]
        return super().save(file_prefix, session=session)


class CheckpointManager:
    """Keeps the latest checkpoints of a folder, and deletes the others."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"Expected a positive integer or `None` for `max_to_keep`, got {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("`step_counter` should be passed if `checkpoint_interval` is not None.")
        self.checkpoint, self.directory, self.checkpoint_interval = checkpoint, directory, checkpoint_interval
        self._max_to_keep, self._hours = max_to_keep, keep_checkpoint_every_n_hours
        self._prefix = os.path.join(os.fsdecode(directory), checkpoint_name)
        self._step_counter, self._init_fn = step_counter, init_fn
        self._last_step: int | None = None
        self.latest_checkpoint = files.latest_checkpoint(directory)
        state = files.get_checkpoint_state(directory)
        self._last_preserved = min(getattr(state, "last_preserved_timestamp", 0) or time.time(), time.time()) - (
            state is None
        )
        saved = (
            zip(state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps, strict=False) if state else ()
        )
        #: Those that it may delete, oldest first, with their times. One that has no time is not its own.
        self._kept = {path: at for path, at in saved if at > self._last_preserved}

    @property
    def checkpoints(self) -> list[str]:
        return list(self._kept)

    def _is_due(self, check_interval: bool) -> bool:
        if self.checkpoint_interval is None:
            return True
        step, last = int(self._step_counter), self._last_step
        if last is not None and (step == last or (check_interval and step < last + self.checkpoint_interval)):
            return False
        self._last_step = step
        return True

    def save(self, checkpoint_number: Any = None, check_interval: bool = True, options: Any = None) -> str | None:
        if not self._is_due(check_interval):
            return None
        count = self.checkpoint._count(None)
        prefix = self.checkpoint.write(
            f"{self._prefix}-{count if checkpoint_number is None else int(checkpoint_number)}"
        )
        self._kept.pop(prefix, None)
        self._kept[prefix] = time.time()
        self.latest_checkpoint = prefix
        dropped = []
        for path in self.checkpoints[: -self._max_to_keep if self._max_to_keep else 0]:
            saved_at = self._kept.pop(path)
            if self._hours and saved_at - self._last_preserved >= self._hours * 3600:
                self._last_preserved = saved_at
            else:
                dropped.append(path)
        files.update_checkpoint_state(
            self.directory, prefix, self._kept, None, self._kept.values(), self._last_preserved
        )
        for path in dropped:
            files.remove_checkpoint(path)
        return prefix

    def restore_or_initialize(self) -> str | None:
        if self.latest_checkpoint is not None:
            self.checkpoint.restore(self.latest_checkpoint)
            self._last_step = None if self.checkpoint_interval is None else int(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self.latest_checkpoint

    def sync(self) -> None:
        """Nothing is ever waiting."""
