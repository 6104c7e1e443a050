"""Rewrites expressions to go through the runtime, and notes the names that they use."""

import ast
from collections.abc import Iterable
from typing import Any

from eddyflow._src.autograph.liveness import Path, Scope, Usage
from eddyflow._src.autograph.source import located

#: The variable through which converted code reaches the runtime.
RUNTIME = "_ef"

_MUTATORS = {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "setdefault", "update"}


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def parameter_names(arguments: ast.arguments) -> list[str]:
    return [node.arg for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.arg)]


def delayed(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(parameters(), value)


def runtime_call(function: str, place: ast.stmt | ast.expr, *arguments: ast.expr) -> ast.Call:
    # Python gives a call of a method the last line of that method's expression.
    start = ast.Pass(lineno=place.lineno, end_lineno=place.lineno, col_offset=0, end_col_offset=0)
    method = located(ast.Attribute(load(RUNTIME), function, ast.Load()), start)
    return located(ast.Call(method, list(arguments), []), place)


def last_name(node: ast.expr) -> str | None:
    """The `c` of `a.b.c`."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else None


def _path(node: ast.expr) -> Path | None:
    match node:
        case ast.Name(name):
            return (name,)
        case ast.Attribute(owner, key):
            step: tuple[str, Any] = (".", key)
        case ast.Subscript(owner, ast.Constant(value)):
            step = ("[", value)
        case ast.Subscript(owner, ast.Name(name)):
            step = ("$", name)
        case _:
            return None
    start = _path(owner)
    return start and (*start, step)


def _binds(nodes: Iterable[ast.expr]) -> bool:
    """Whether a `:=` is among them, whose variable would be lost inside a lambda."""
    return any(isinstance(inner, ast.NamedExpr) for node in nodes for inner in ast.walk(node))


class Expressions(ast.NodeTransformer):
    def __init__(self, scope: Scope, receiver: str | None) -> None:
        self.scope = scope
        self.usage = Usage()
        #: The variables that are certain to have been assigned.
        self.kills: set[str] = set()
        #: The second argument of `super()`.
        self._receiver = receiver

    def bind(self, name: str, is_certain: bool = True) -> None:
        self.usage.writes.add(name)
        self.usage.rebinds.add(name)
        if is_certain:
            self.kills.add(name)

    def condition(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth counts, so that its operands need not have one type."""
        if isinstance(node, ast.BoolOp) and not _binds(node.values[1:]):
            return self._lazy(node, [self.condition(value) for value in node.values])
        return runtime_call("truth", node, self.visit(node))

    def capture(self, node: ast.AST) -> None:
        """Notes the names in something that stays as it is, and may run at any time."""
        names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
        self.usage.reads |= names
        self.scope.captured |= names

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load):
            self.usage.reads.add(node.id)
        else:
            self.bind(node.id)
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        node.value = self.visit(node.value)
        self.bind(node.target.id)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        is_store = not isinstance(node.ctx, ast.Load)
        if is_store and (path := _path(node)):
            self.usage.stores.add(path)
        node.value = self.visit(node.value)
        if is_store:
            node.value = runtime_call("changing", node.value, node.value, ast.Constant(node.attr))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        is_store = not isinstance(node.ctx, ast.Load)
        if is_store and (path := _path(node)):
            self.usage.stores.add(path)
        elif is_store and (path := _path(node.value)):
            self.usage.changes.add(path)
        self.generic_visit(node)
        if is_store or not isinstance(node.slice, ast.Tuple):
            node.value = runtime_call("stored_into" if is_store else "indexed", node.value, node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        if isinstance(node.op, ast.Add) and (path := _path(node.target)):
            self.usage.changes.add(path)
        if isinstance(node.target, ast.Name):
            self.usage.reads.add(node.target.id)
            self.usage.writes.add(node.target.id)
        else:
            node.target = self.visit(node.target)
        node.value = self.visit(node.value)
        if isinstance(node.op, ast.Add) and isinstance(node.target, ast.Name):
            node.value = runtime_call("added_to", node.value, load(node.target.id), node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Name("super"), [], []) if self._receiver:
                node.args = [load("__class__"), load(self._receiver)]
            case ast.Call(ast.Attribute(owner, method)) if method in _MUTATORS and (path := _path(owner)):
                self.usage.changes.add(path)
        self.generic_visit(node)
        node.func = runtime_call("callee", node.func, node.func)
        return node

    def _lazy(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        function = "both" if isinstance(node.op, ast.And) else "either"
        return runtime_call(function, node, values[0], *map(delayed, values[1:]))

    def _uncertain(self, node: ast.expr) -> ast.expr:
        """Leaves an expression with a `:=` in a part that may be skipped to Python."""
        kills = set(self.kills)
        self.generic_visit(node)
        self.kills = kills
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        if _binds(node.values[1:]):
            return self._uncertain(node)
        return self._lazy(node, [self.visit(value) for value in node.values])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if not isinstance(node.op, ast.Not):
            node.operand = self.visit(node.operand)
            return node
        visit = self.condition if isinstance(node.operand, ast.BoolOp) else self.visit
        return runtime_call("negation", node, visit(node.operand))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        if _binds([node.body, node.orelse]):
            return self._uncertain(node)
        test = self.condition(node.test)
        return runtime_call("choose", node, test, delayed(self.visit(node.body)), delayed(self.visit(node.orelse)))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) == 1 and not isinstance(node.ops[0], (ast.In, ast.NotIn)):
            self.generic_visit(node)
            return node
        if _binds(node.comparators):
            return self._uncertain(node)
        arguments = [self.visit(node.left)]
        for op, right in zip(node.ops, node.comparators, strict=True):
            arguments += [ast.Constant(type(op).__name__), delayed(self.visit(right))]
        return runtime_call("compare", node, *arguments)

    def inner_lambda(self, node: ast.Lambda) -> Usage:
        """Rewrites a lambda, and gives what calling it does."""
        node.args = self.visit(node.args)
        names = parameter_names(node.args)
        inner = Expressions(self.scope, None)
        node.body = inner.visit(node.body)
        usage = inner.usage.without({*names, *inner.usage.writes})
        self.scope.captured |= usage.reads
        return usage

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.usage.add(self.inner_lambda(node))
        return node

    def _visit_comprehension(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> ast.expr:
        first, node.generators[0].iter = self.visit(node.generators[0].iter), ast.Constant(None)
        inner = Expressions(self.scope, self._receiver)
        inner.generic_visit(node)
        node.generators[0].iter = first
        targets = set()
        for generator in node.generators:
            generator.iter = runtime_call("unrolled", node, generator.iter)
            targets |= {name.id for name in ast.walk(generator.target) if isinstance(name, ast.Name)}
        usage = inner.usage.without(targets & inner.usage.writes)
        self.usage.add(usage)
        if isinstance(node, ast.GeneratorExp):
            self.scope.captured |= usage.reads
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension

    def _visit_capture_pattern(self, node: ast.MatchAs | ast.MatchStar | ast.MatchMapping) -> ast.AST:
        if name := node.rest if isinstance(node, ast.MatchMapping) else node.name:
            self.bind(name)
        return self.generic_visit(node)

    visit_MatchAs = visit_MatchStar = visit_MatchMapping = _visit_capture_pattern

    def visit_alias(self, node: ast.alias) -> ast.AST:
        self.bind(node.asname or node.name.partition(".")[0])
        return node
