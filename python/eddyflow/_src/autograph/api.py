"""`tf.autograph`."""

import ast
import contextlib
import enum
import functools
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from eddyflow._src.autograph import conversion
from eddyflow._src.graph import assigned

_verbosity = 0


class Feature(enum.Enum):
    """TensorFlow's optional conversions. All are always on, except that `print` waits for BUILTIN_FUNCTIONS."""

    ALL = "ALL"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"
    NAME_SCOPES = "NAME_SCOPES"


@contextlib.contextmanager
def _with_features(features: Any) -> Iterator[None]:
    chosen = {features} if isinstance(features, Feature) else set(features or ())
    with assigned(conversion.settings, "stages_print", bool(chosen & {Feature.ALL, Feature.BUILTIN_FUNCTIONS})):
        yield


def call_converted(function: Callable[..., Any], features: Any, args: Any, kwargs: Any, recursive: bool = True) -> Any:
    if _verbosity > 0 and isinstance(function, FunctionType) and conversion.rewritten(function):
        print(to_code(function), file=sys.stderr)
    try:
        with _with_features(features):
            return conversion.converted(function, recursive)(*args, **kwargs)
    except Exception as error:
        error.__traceback__ = error.__traceback__ if _verbosity else conversion.without_machinery(error.__traceback__)
        raise


def to_graph(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> Any:
    """A function like `entity` in which tensors may decide Python's control flow."""
    if isinstance(entity, type) or not callable(entity):
        raise ValueError(f"to_graph converts functions and methods, and not {entity!r}.")

    @functools.wraps(entity)
    def converted(*args: Any, **kwargs: Any) -> Any:
        return call_converted(entity, experimental_optional_features, args, kwargs, recursive)

    return converted


def to_graph_v1(
    entity: Any,
    recursive: bool = True,
    arg_values: Any = None,
    arg_types: Any = None,
    experimental_optional_features: Any = None,
) -> Any:
    return to_graph(entity, recursive, experimental_optional_features)


def to_code(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> str:
    """The source of the converted function."""
    function = getattr(entity, "python_function", entity)
    function = getattr(function, "__func__", function)
    found = conversion.rewritten(function) if isinstance(function, FunctionType) else None
    if found is None:
        raise ValueError(f"to_code needs a function whose source can be found, and not {entity!r}.")
    found[0].name = f"tf__{function.__name__.strip('<>')}"
    return ast.unparse(ast.fix_missing_locations(found[0])) + "\n"


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Marks a function to be called as it is, with all that it calls."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)

    return unconverted


def set_loop_options(
    parallel_iterations: int = 10, swap_memory: bool = False, maximum_iterations: Any = None, shape_invariants: Any = ()
) -> None:
    """As the first statement of a loop's body, gives it these arguments of `tf.while_loop`."""


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """From level 1, each trace shows its converted code, and tracebacks keep AutoGraph's own frames."""
    global _verbosity
    _verbosity = level


def trace(*args: Any) -> None:
    """Prints while tracing."""
    print(*args)
