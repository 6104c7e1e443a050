"""TensorFlow's exception classes, and their making from the engine's errors."""

import linecache
import os
from typing import Any

from eddyflow import _core


class OpError(Exception):
    """An op failed while it ran."""

    error_code = 2

    def __init__(self, node_def: Any, op: Any, message: str) -> None:
        super().__init__(node_def, op, message)
        self.node_def = node_def
        self.op = op
        self.message = message

    def __str__(self) -> str:
        return self.message


class CancelledError(OpError):
    error_code = 1


class UnknownError(OpError):
    error_code = 2


class InvalidArgumentError(OpError):
    error_code = 3


class DeadlineExceededError(OpError):
    error_code = 4


class NotFoundError(OpError):
    error_code = 5


class PermissionDeniedError(OpError):
    error_code = 7


class ResourceExhaustedError(OpError):
    error_code = 8


class FailedPreconditionError(OpError):
    error_code = 9


class OutOfRangeError(OpError):
    error_code = 11


class UnimplementedError(OpError):
    error_code = 12


class InternalError(OpError):
    error_code = 13


class DataLossError(OpError):
    error_code = 15


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked for the value of a tensor that has none yet."""


class InaccessibleTensorError(ValueError):
    """A tensor was used outside the loop, branch or function that it was built in."""


_RUN_ERRORS = {kind.error_code: kind for kind in OpError.__subclasses__()}
_BUILD_ERRORS: dict[int, type[Exception]] = {
    100: ValueError,
    101: TypeError,
    102: LookupError,
    103: RuntimeError,
    104: InaccessibleTensorError,
}


def built_at(file: str | None, line: int) -> str:
    """The last line of a message: where the user built the op."""
    source = linecache.getline(file, line).strip() if file else ""
    return f"\n  built at {file}:{line}{': ' if source else ''}{source}" if file else ""


def _make_error(code: int, text: str, location: tuple[str | None, int]) -> Exception:
    text += built_at(*location)
    return _BUILD_ERRORS[code](text) if code in _BUILD_ERRORS else _RUN_ERRORS[code](None, None, text)


def reject(function: str, **arguments: Any) -> None:
    """Raises if one of these arguments, which are not implemented, was given."""
    for name, value in arguments.items():
        if value is not None:
            raise NotImplementedError(f"{function}: the argument `{name}` is not implemented")


def either(name: str, value: Any, old_name: str, old_value: Any, error: type[Exception] = ValueError) -> Any:
    """The value of an argument that has two names."""
    if old_value is not None and value is not None:
        raise error(f"Cannot specify both `{name}` and `{old_name}`")
    return value if old_value is None else old_value


_core.set_errors(_make_error, os.path.dirname(os.path.dirname(__file__)) + os.sep)
