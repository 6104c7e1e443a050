"""Converts functions as they are called, and is the runtime that converted code calls."""

from __future__ import annotations

import ast
import functools
import inspect
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, TracebackType
from typing import Any

from eddyflow._src.autograph import branches, containers, loops, overloads, places, source, statements
from eddyflow._src.autograph.expressions import RUNTIME
from eddyflow._src.autograph.forms import UNDEFINED, TensorItems
from eddyflow._src.autograph.liveness import RESULT, Choice, Site
from eddyflow._src.autograph.places import Names

#: Besides the standard library, the packages whose functions are called as they are.
_UNCONVERTED = {"PIL", "absl", "eddyflow", "google", "keras", "matplotlib", "numpy", "pandas", "scipy", "tensorflow"}
#: The few functions of our own that are converted, and so convert what they call.
_WRAPPERS = {("eddyflow._src.module", "scoped"), ("eddyflow._src.datasets", "reduce_elements")}
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen")
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
#: The API's modules that take lists as structures, and not as tensors.
_STRUCTURAL = {f"eddyflow._src.{name}" for name in ("nest", "loops", "branches", "function", "tracing")}
#: Those whose functions trace the functions that they are given.
_TRACING = {f"eddyflow._src.{name}" for name in ("loops", "branches", "functional", "vectorized")}


class _Settings(threading.local):
    #: Whether `print` shows tensors' values when the graph runs.
    stages_print = False


settings = _Settings()


class _Runtime:
    """What the code of one converted function knows as `_ef`."""

    truth = staticmethod(branches.truth)
    both = staticmethod(branches.both)
    either = staticmethod(branches.either)
    negation = staticmethod(branches.negation)
    choose = staticmethod(branches.choose)
    compare = staticmethod(branches.compare)
    holds = staticmethod(branches.holds)
    caught = staticmethod(branches.caught)
    changing = staticmethod(containers.changing)
    indexed = staticmethod(containers.indexed)
    stored_into = staticmethod(containers.stored_into)
    unrolled = staticmethod(containers.unrolled)
    added_to = staticmethod(containers.added_to)
    LoopOptions = loops.LoopOptions

    def __init__(self, sites: list[Any], recursive: bool) -> None:
        self._sites = sites
        self._recursive = recursive

    def callee(self, function: Any) -> Any:
        return _callee(function) if self._recursive else overloads.OVERLOADS.get(id(function), function)

    def branch(self, number: int, names: Names, condition: Any, then: Any, otherwise: Any) -> None:
        site: Choice = self._sites[number]
        try:
            if condition is True or condition is False:
                if arm := then if condition else otherwise:
                    arm()
            else:
                arms = then or (lambda: None), otherwise
                branches.build_branch(condition, arms, places.State(site, names, site.flags), site.needed)
        except NameError as error:
            raise _as_python_would(error, site) from None

    def while_loop(self, number: int, *arguments: Any) -> None:
        try:
            loops.while_loop(self._sites[number], *arguments)
        except NameError as error:
            raise _as_python_would(error, self._sites[number]) from None

    def for_loop(self, number: int, *arguments: Any) -> None:
        try:
            loops.for_loop(self._sites[number], *arguments)
        except NameError as error:
            raise _as_python_would(error, self._sites[number]) from None

    @staticmethod
    def declares(names: Names, *declared: str) -> None:
        """Starts a function that assigns global or nonlocal variables."""
        for name in declared if places.is_recording() else ():
            places.note(places.variable(names, name))

    @staticmethod
    def result(names: Names) -> Any:
        value = places.variable(names, RESULT).get()
        return None if value is UNDEFINED else value


def _as_python_would(error: NameError, site: Site) -> NameError:
    """To a block, the variables of its function are free ones, for which Python has another error."""
    if type(error) is not NameError or error.name not in site.scope.own:
        return error
    text = f"cannot access local variable {error.name!r} where it is not associated with a value"
    return UnboundLocalError(text).with_traceback(error.__traceback__)


def _named_like(code: CodeType, like: CodeType) -> CodeType:
    """Gives the function and its blocks the name that the user wrote."""
    is_ours = code.co_name.startswith(f"{RUNTIME}_")
    owner = like if is_ours else code
    constants = [_named_like(each, owner) if isinstance(each, CodeType) else each for each in code.co_consts]
    names = {key: getattr(owner, key) for key in ("co_name", "co_qualname") if hasattr(owner, key)}
    if not is_ours and "co_qualname" in names:
        names["co_qualname"] = f"{like.co_qualname}.<locals>.{code.co_name}"  # type: ignore[attr-defined,unused-ignore]
    return code.replace(co_consts=tuple(constants), **names)


def rewritten(function: FunctionType) -> tuple[ast.FunctionDef, list[Site]] | None:
    definition = source.find_definition(function)
    if definition is None:
        return None
    return definition, statements.rewrite(definition, is_in_class="__class__" in function.__code__.co_freevars)


def _compile(function: FunctionType, recursive: bool) -> tuple[CodeType, CellType] | None:
    code = function.__code__
    if (found := rewritten(function)) is None:
        warnings.warn_explicit(
            f"AutoGraph could not find the source of {function.__qualname__}, which runs as it is: a tensor cannot "
            "decide its `if` or `while`. Define it in a file, or use tf.autograph.experimental.do_not_convert.",
            UserWarning,
            code.co_filename,
            code.co_firstlineno,
        )
        return None
    compiled = source.compile_alone(found[0], code, (*code.co_freevars, RUNTIME))
    return _named_like(compiled, code), CellType(_Runtime(found[1], recursive))


#: By the id of the original code, for as long as that lives. Equal code objects may come from different files.
_compiled: dict[tuple[int, bool], tuple[CodeType, CellType] | None] = {}


def _is_left_alone(function: FunctionType) -> bool:
    code, package = function.__code__, str(function.__globals__.get("__name__")).partition(".")[0]
    return (function.__globals__.get("__name__"), code.co_name) not in _WRAPPERS and (
        package in _UNCONVERTED
        or (package in sys.stdlib_module_names and code.co_filename.startswith(_STANDARD_LIBRARY))
        or RUNTIME in code.co_freevars
        or bool(code.co_flags & _NOT_PLAIN)
        # A named tuple's methods are written at run time.
        or package.startswith("namedtuple_")
    )


def _converted_function(function: FunctionType, recursive: bool) -> FunctionType:
    code = function.__code__
    key = id(code), recursive
    if key not in _compiled:
        _compiled[key] = None if _is_left_alone(function) else _compile(function, recursive)
        weakref.finalize(code, _compiled.pop, key, None).atexit = False
    if (found := _compiled[key]) is None:
        return function
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True)) | {RUNTIME: found[1]}
    closure = tuple(cells[name] for name in found[0].co_freevars)
    result = FunctionType(found[0], function.__globals__, function.__name__, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def converted(function: Any, recursive: bool = True) -> Any:
    """A callable like `function` in which tensors may decide Python's control flow."""
    kind = type(function)
    if kind is FunctionType:
        return _converted_function(function, recursive)
    if kind is MethodType:
        inner = converted(function.__func__, recursive)
        return function if inner is function.__func__ else MethodType(inner, function.__self__)
    if isinstance(function, type):
        return function
    if kind is functools.partial:
        return functools.partial(converted(function.func, recursive), *function.args, **function.keywords)
    if isinstance(call := inspect.getattr_static(kind, "__call__", None), FunctionType):
        inner = _converted_function(call, recursive)
        return function if inner is call else MethodType(inner, function)
    return function


def _with_converted_callbacks(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def convert(value: Any) -> Any:
        return converted(value) if isinstance(value, (FunctionType, MethodType, functools.partial)) else value

    return function(*map(convert, args), **{name: convert(value) for name, value in kwargs.items()})


def _callee(function: Any) -> Any:
    if (overload := overloads.OVERLOADS.get(id(function))) is not None:
        return overload
    if type(function) is BuiltinMethodType:
        if isinstance(function.__self__, list):
            return containers.list_method(function)
        if isinstance(function.__self__, dict):
            return containers.dict_method(function)
        return overloads.staged_print if function is print and settings.stages_print else function
    module = (
        getattr(function, "__globals__", {}).get("__name__") if type(function) in (FunctionType, MethodType) else ""
    )
    function = converted(function)
    if not (isinstance(module, str) and module.startswith("eddyflow.")):
        return function
    if module in _TRACING:
        function = functools.partial(_with_converted_callbacks, function)
    if TensorItems.alive and module not in _STRUCTURAL:
        return functools.partial(containers.with_stacked_lists, function)
    return function


def without_machinery(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback that the unconverted code would have had."""
    kept: list[TracebackType] = []
    is_in_block = False
    while traceback is not None:
        frame = traceback.tb_frame
        if frame.f_globals.get("__name__", "").startswith(__package__):
            is_in_block |= frame.f_code.co_name in ("branch", "while_loop", "for_loop")
        else:
            if is_in_block and kept and kept[-1].tb_frame.f_code.co_name == frame.f_code.co_name:
                kept.pop()
            is_in_block = False
            kept.append(traceback)
        traceback = traceback.tb_next
    result = None
    for entry in reversed(kept):
        result = TracebackType(result, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return result
