"""`tf.logging`: Python's logging, through the logger that TensorFlow programs configure by name."""

import collections
import functools
import itertools
import logging
import sys
from collections.abc import Callable
from logging import DEBUG, ERROR, FATAL, INFO, WARN
from typing import Any

__all__ = ["DEBUG", "ERROR", "FATAL", "INFO", "WARN"]

_calls: dict[tuple[str, int], Any] = collections.defaultdict(itertools.count)


@functools.cache
def get_logger() -> logging.Logger:
    logger = logging.getLogger("tensorflow")
    if not logging.getLogger().handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
        logger.addHandler(handler)
    return logger


def get_verbosity() -> int:
    return get_logger().getEffectiveLevel()


def set_verbosity(v: Any) -> None:
    get_logger().setLevel(v)


def log(level: int, msg: Any, *args: Any, **kwargs: Any) -> None:
    kwargs.setdefault("stacklevel", 2)
    get_logger().log(level, msg, *args, **kwargs)


def _at(level: int) -> Callable[..., None]:
    return functools.partial(log, level)


debug, info, warning, error, fatal = map(_at, (DEBUG, INFO, WARN, ERROR, FATAL))


def log_if(level: int, msg: Any, condition: Any, *args: Any) -> None:
    if condition:
        log(level, msg, *args, stacklevel=3)


def _earlier_calls() -> int:
    """How often the line that called our caller has done so before."""
    frame = sys._getframe(2)
    return int(next(_calls[frame.f_code.co_filename, frame.f_lineno]))


def log_every_n(level: int, msg: Any, n: int, *args: Any) -> None:
    log_if(level, msg, _earlier_calls() % n == 0, *args)


def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    log_if(level, msg, _earlier_calls() < n, *args)


def flush() -> None:
    for handler in get_logger().handlers:
        handler.flush()
