"""Finds the syntax tree of a function, at the lines and columns that it has in its file."""

import __future__

import ast
import copy
import dis
import functools
import linecache
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import TypeVar

_Node = TypeVar("_Node", bound=ast.AST)

#: How far a function's text may reach past its last instruction before the whole file is parsed to find it.
_TRAILING_LINES = 8


def located(node: _Node, place: ast.stmt | ast.expr) -> _Node:
    """Gives a new node the position of one that the user wrote."""
    return ast.copy_location(node, place)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def compile_alone(node: ast.FunctionDef, like: CodeType, free_names: tuple[str, ...]) -> CodeType:
    """The code of a function that sees these names as variables of a function around it, and others as globals."""
    outer = ast.parse(f"def outer({', '.join(free_names)}): pass")
    assert isinstance(outer.body[0], ast.FunctionDef)
    outer.body[0].body = [node]
    flags = like.co_flags & __future__.annotations.compiler_flag
    module = compile(ast.fix_missing_locations(outer), like.co_filename, "exec", flags, dont_inherit=True)
    return next(code for code in _codes(module) if code.co_name == node.name)


def _as_definition(node: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef:
    """The function without all that is evaluated where it is defined, under a name that it does not use."""
    parameters = copy.copy(node.args)
    parameters.defaults, parameters.kw_defaults = [], [None] * len(parameters.kwonlyargs)
    for parameter in ast.iter_child_nodes(parameters):
        assert isinstance(parameter, ast.arg)
        parameter.annotation = None
    body = [located(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body
    return located(ast.FunctionDef("_ef_function", parameters, list(body), []), node)


def _mangle(tree: ast.AST, code: CodeType) -> None:
    """Spells each private name as its class did, as in `_Model__cache`."""
    names = [name for each in _codes(code) for name in each.co_names + each.co_varnames + each.co_freevars]
    spelled = {
        name[start:]: name
        for name in names
        if name[0] == "_" and name[1:2] != "_" and not name.endswith("__")
        for start in range(2, len(name))
        if name.startswith("__", start)
    }
    for node in ast.walk(tree) if spelled else ():
        field = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}.get(type(node))
        if field and getattr(node, field) in spelled:
            setattr(node, field, spelled[getattr(node, field)])


def _instructions(code: CodeType) -> list[object]:
    """What a code object does, apart from how it calls methods: that depends on the imports of its module."""
    return [
        _instructions(step.argval) if isinstance(step.argval, CodeType) else step.argrepr.strip("NUL|self +") or name
        for step in dis.get_instructions(code)
        if (name := step.opname) not in ("PUSH_NULL", "EXTENDED_ARG")
        and step.opcode not in dis.hasjrel + dis.hasjabs
        and "<locals>" not in step.argrepr
    ]


def _match(tree: ast.AST, code: CodeType, must_verify: bool, is_shared: bool) -> ast.FunctionDef | None:
    count = code.co_argcount + code.co_kwonlyargcount
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            name, line = node.name, min([node.lineno, *(part.lineno for part in node.decorator_list)])
        elif isinstance(node, ast.Lambda):
            name, line = "<lambda>", node.lineno
        else:
            continue
        if (name, line) != (code.co_name, code.co_firstlineno):
            continue
        found = _as_definition(copy.deepcopy(node) if is_shared else node)
        _mangle(found, code)
        parameters = found.args.posonlyargs + found.args.args + found.args.kwonlyargs
        if tuple(parameter.arg for parameter in parameters) != code.co_varnames[:count]:
            continue
        if not must_verify or _instructions(compile_alone(found, code, code.co_freevars)) == _instructions(code):
            return found
    return None


def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The user saw them when the file was imported.
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


_parse_file = functools.lru_cache(maxsize=4)(_parse)


def _indent(line: str) -> int:
    """-1 for a line without code."""
    text = line.lstrip()
    return -1 if text[:1] in ("", "#") else len(line) - len(text)


def find_definition(function: FunctionType) -> ast.FunctionDef | None:
    """A tree that the caller may change, or None if there is no source."""
    code = function.__code__
    # A line may hold several lambdas, and `exec` names its text as `python -c` does.
    must_verify = code.co_name == "<lambda>" or code.co_filename == "<string>"
    if code.co_filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        lines = sys.orig_argv[sys.orig_argv.index("-c") + 1].splitlines(keepends=True)
    else:
        linecache.checkcache(code.co_filename)
        lines = linecache.getlines(code.co_filename, function.__globals__)
    first = code.co_firstlineno
    if first > len(lines):
        return None

    # Parsing only the function's own lines keeps the cost apart from the size of its file.
    last = max(line or first for each in _codes(code) for _, _, line in each.co_lines())
    while last < len(lines) and not 0 <= _indent(lines[last]) <= _indent(lines[first - 1]):
        last += 1  # Code that cannot be reached has no instructions.
    above = "\n" * (first - 2) + ("if 1:\n" if lines[first - 1][0] in " \t" else "\n" * (first > 1))
    trees = (_parse(above + "".join(lines[first - 1 : end])) for end in range(last, last + _TRAILING_LINES))
    if (tree := next(filter(None, trees), None)) and (found := _match(tree, code, must_verify, is_shared=False)):
        return found
    tree = _parse_file("".join(lines))
    return None if tree is None else _match(tree, code, must_verify, is_shared=True)
