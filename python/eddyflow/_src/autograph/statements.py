"""Rewrites a function so that each branch and loop body is an inner function, which the runtime calls.

    while x > 0:               _ef_stop_0 = False
        if f(x):               _ef_going_0 = _ef.truth(x > 0)
            break              def _ef_block():
        x -= 1                     ...
                               _ef.while_loop(2, _ef_names, _ef_block)

A jump cannot leave such a function. It sets flags, and what follows it is guarded by one. All the variables live in
cells of the outermost function, where the runtime finds them through the closure of `_ef_names`.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from eddyflow._src.autograph.expressions import (
    Expressions,
    delayed,
    last_name,
    load,
    parameter_names,
    parameters,
    runtime_call,
)
from eddyflow._src.autograph.liveness import RESULT, Block, Choice, Jump, Loop, Scope, Site, Step, Try, Usage
from eddyflow._src.autograph.source import located

_NAMES = "_ef_names"
_RETURNED = "_ef_returned"
#: A function that calls one of these may read any of its variables.
_REFLECTIVE = {"eval", "exec", "locals", "vars"}

_T = TypeVar("_T")
_Statements = list[ast.stmt]
#: Rewritten statements, and their flow.
_Code = tuple[_Statements, Block]


class _ImplicitReturn(ast.Pass):
    """The end of a function."""


def _assign(names: Iterable[str], value: ast.expr, place: ast.stmt) -> _Statements:
    targets: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
    return [located(ast.Assign(targets, value), place)] if targets else []


def _always_jumps(statements: Sequence[ast.stmt]) -> bool:
    match statements:
        case [*_, ast.Return() | ast.Break() | ast.Continue()]:
            return True
        case [*_, ast.If(_, body, orelse)]:
            return _always_jumps(body) and _always_jumps(orelse)
    return False


def _is_generator(function: ast.FunctionDef) -> bool:
    pending: list[ast.AST] = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, (ast.Yield, ast.YieldFrom)):
            return True
        if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            pending.extend(ast.iter_child_nodes(node))
    return False


class _Function:
    def __init__(self, node: ast.FunctionDef, sites: list[Site], is_in_class: bool) -> None:
        self._node = node
        self._sites = sites
        self._is_in_class = is_in_class
        self._parameters = parameter_names(node.args)
        self._scope = Scope()
        self._expressions = Expressions(self._scope, self._parameters[0] if is_in_class and self._parameters else None)
        #: For each enclosing loop, the flag that skips the rest of its body and the one that stops it.
        self._loops: list[tuple[str, str]] = []
        #: For each open block, the variables that it assigns itself. The first is the function's own body.
        self._assigned: list[set[str]] = [set()]
        #: Each block's function, with the variables that it assigns.
        self._blocks: list[tuple[ast.FunctionDef, set[str]]] = []
        self._serial = 0
        self._has_result = False
        #: How many `try` statements with a `finally` are open. Its jumps can only cancel a `return` that sets flags.
        self._finally_depth = 0

    def rewrite(self) -> Usage:
        """Changes the function in place, and gives what calling it does to the variables around it."""
        node, scope = self._node, self._scope
        docstring = node.body[:1] if ast.get_docstring(node, clean=False) is not None else []
        body, flow = self._block([*node.body[len(docstring) :], located(_ImplicitReturn(), node.body[-1])])
        scope.own = {*self._parameters, *self._assigned[0]}.union(*(names for _, names in self._blocks))
        scope.own -= scope.declared.keys()
        scope.add_effects_of_helpers()
        usage = Usage(step.usage for step in scope.steps)

        reflects = not _REFLECTIVE.isdisjoint(usage.reads)
        if reflects:
            scope.captured |= {name for name in scope.own if not name.startswith("_ef_")}
        for block, names in self._blocks:
            block.body[:0] = self._declarations(names | scope.own if reflects else names)
        top = self._declarations(scope.declared)
        if self._blocks or self._has_result or scope.declared:
            flow.live(set(), {"return": {RESULT}, "raise": set()})
            unbound = sorted(scope.own.difference(self._parameters))
            top += [ast.AnnAssign(ast.Name(name, ast.Store()), load("object"), None, 1) for name in unbound]
            paths = usage.stores | usage.changes
            keys = {key for path in paths for kind, key in path[1:] if kind == "$"}
            names = scope.own | usage.writes | keys | {path[0] for path in paths}
            top += _assign([_NAMES], delayed(ast.Tuple([*map(load, sorted(names))], ast.Load())), node)
        if outer := sorted(usage.writes & scope.declared.keys()):
            top.append(located(ast.Expr(runtime_call("declares", node, load(_NAMES), *map(ast.Constant, outer))), node))
        if self._has_result:
            top += _assign([_RETURNED], ast.Constant(False), node)
            body.append(located(ast.Return(runtime_call("result", node, load(_NAMES))), node))
        node.body = docstring + top + (body or [ast.Pass()])
        return usage.without(scope.own)

    def _declarations(self, names: Iterable[str]) -> _Statements:
        declared = self._scope.declared
        return [(ast.Global if declared.get(name) == "global" else ast.Nonlocal)([name]) for name in sorted(names)]

    def _step(self) -> Block:
        """Takes what the expressions since the last step used."""
        expressions = self._expressions
        step = Step(expressions.usage, expressions.kills)
        expressions.usage, expressions.kills = Usage(), set()
        self._scope.steps.append(step)
        self._assigned[-1] |= step.usage.writes
        return Block([step])

    def _set(self, names: Sequence[str], value: ast.expr | bool, place: ast.stmt) -> _Statements:
        """Assigns variables of our own."""
        self._assigned[-1].update(names)
        return _assign(names, ast.Constant(value) if isinstance(value, bool) else value, place)

    def _new_name(self, kind: str) -> str:
        self._serial += 1
        return f"_ef_{kind}_{self._serial}"

    def _flags(self, jumps: Iterable[str]) -> list[str]:
        """The flags that these kinds of jump set from here."""
        if "return" in jumps:
            return [_RETURNED, *(flag for loop in self._loops for flag in loop)]
        return list(self._loops[-1][: 2 if "break" in jumps else 1]) if jumps else []

    def _inner(self, place: ast.stmt, build: Callable[[], tuple[_Statements, _T]], *names: str) -> tuple[Any, _T]:
        """Puts statements into a function of their own."""
        self._assigned.append(set())
        body, flow = build()
        block = located(ast.FunctionDef(self._new_name("block"), parameters(*names), body or [ast.Pass()], []), place)
        self._blocks.append((block, self._assigned.pop()))
        return block, flow

    def _call(self, function: str, site: Site, place: ast.stmt, at: ast.expr | None, *arguments: ast.expr) -> ast.stmt:
        self._sites.append(site)
        call = runtime_call(function, at or place, ast.Constant(len(self._sites) - 1), load(_NAMES), *arguments)
        return located(ast.Expr(call), place)

    def _guarded(self, flag: str, skipped: Iterable[str], place: ast.stmt, build: Callable[[], _Code]) -> _Code:
        """Statements that run unless a jump of these kinds has set the flag."""
        first_step = len(self._scope.steps)
        block, flow = self._inner(place, build)
        site = Choice(self._scope, first_step, self._flags(flow.jumps), [Block([], skipped, completes=False), flow])
        call = self._call("branch", site, place, None, load(flag), ast.Constant(None), load(block.name))
        return [block, call], Block([site], flow.jumps, flow.completes)

    def _unless_jumped(self, jumps: set[str], statements: Sequence[ast.stmt]) -> _Code:
        if not jumps or not statements:
            return self._block(statements)
        flag = self._loops[-1][0] if self._loops else _RETURNED
        return self._guarded(flag, jumps, statements[0], lambda: self._block(statements))

    def _block(self, statements: Sequence[ast.stmt]) -> _Code:
        code: _Statements = []
        flow = Block()
        for index, node in enumerate(statements):
            is_last = False
            if isinstance(node, ast.If) and (jumps := (_always_jumps(node.body), _always_jumps(node.orelse))) != (0, 0):
                # What follows belongs to the arm that goes on, and then needs no guard.
                (node.orelse if jumps[0] else node.body).extend(() if all(jumps) else statements[index + 1 :])
                is_last = True
            part, inner = self._statement(node)
            code += part
            flow.extend(inner)
            if is_last or isinstance(node, (ast.Return, ast.Break, ast.Continue)):
                break
            if inner.jumps:
                rest = statements[index + 1 :]
                if inner.completes or not (rest and isinstance(rest[0], _ImplicitReturn)):
                    part, inner = self._unless_jumped(inner.jumps, rest)
                    code += part
                    flow.extend(inner)
                break
        return code, flow

    def _statement(self, node: ast.stmt) -> _Code:
        visit = self._expressions.visit
        match node:
            case _ImplicitReturn():
                return self._return(located(ast.Return(None), node)) if self._has_result else ([], Block())
            case ast.If():
                return self._if(node)
            case ast.While() | ast.For():
                return self._loop(node)
            case ast.Return():
                return self._return(node)
            case ast.Break() | ast.Continue():
                return self._jump(type(node).__name__.lower(), node)
            case ast.With():
                node.items = [visit(item) for item in node.items]
                flow = self._step()
                node.body = self._inline(node.body, flow)
                return [node], flow
            case ast.Match():
                return self._match(node)
            case ast.Raise():
                return [visit(node)], Block([self._step(), Jump("raise")], completes=False)
            case ast.Global(names) | ast.Nonlocal(names):
                self._scope.declared.update(dict.fromkeys(names, type(node).__name__.lower()))
                return [], Block()
            case ast.AnnAssign(target, _, value):
                # A block may not annotate a variable of the function around it.
                return self._statement(located(ast.Assign([target], value) if value else ast.Pass(), node))
            case ast.Assert(test, message):
                node.test, node.msg = self._expressions.condition(test), message and visit(message)
                node.test = runtime_call("holds", node, node.test, delayed(node.msg or ast.Constant(None)))
                return [node], self._step()
            case ast.Delete(targets):
                # A variable that nothing reads may have been dropped already.
                names = [target.id for target in targets if isinstance(target, ast.Name)]
                return [*_assign(names, ast.Constant(None), node), visit(node)], self._step()
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._define(node)
                return [node], self._step()
            case ast.Assign([ast.Name(name)], ast.Lambda() as function):
                self._scope.helpers.setdefault(name, Usage()).add(self._expressions.inner_lambda(function))
                self._expressions.bind(name)
                return [node], self._step()
        return self._try(node) if hasattr(node, "finalbody") else ([visit(node)], self._step())

    def _inline(self, statements: Sequence[ast.stmt], flow: Block) -> _Statements:
        """The body of a statement that stays Python's own."""
        code, inner = self._block(statements)
        flow.extend(inner)
        return code or [ast.Pass()]

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        expressions = self._expressions
        expressions.bind(node.name)
        if (
            not isinstance(node, ast.FunctionDef)
            or _is_generator(node)
            or "do_not_convert" in map(last_name, node.decorator_list)
        ):
            expressions.capture(node)
            return
        node.decorator_list = [expressions.visit(decorator) for decorator in node.decorator_list]
        node.args = expressions.visit(node.args)
        usage = _Function(node, self._sites, self._is_in_class).rewrite()
        self._scope.helpers.setdefault(node.name, Usage()).add(usage)
        self._scope.captured |= usage.reads
        if node.decorator_list:
            expressions.usage.reads |= usage.reads

    def _jump(self, kind: str, node: ast.stmt) -> _Code:
        return self._set(self._flags([kind]), True, node), Block([Jump(kind)], [kind], completes=False)

    def _return(self, node: ast.Return) -> _Code:
        node.value = self._expressions.visit(node.value or located(ast.Constant(None), node))
        if len(self._assigned) == 1 and not self._finally_depth:
            self._expressions.kills.add(RESULT)
            return [node], Block([self._step(), Jump("return")], completes=False)
        self._has_result = True
        self._expressions.bind(RESULT)
        flow = self._step()
        code, jump = self._jump("return", node)
        flow.extend(jump)
        return _assign([RESULT], node.value, node) + code, flow

    def _if(self, node: ast.If) -> _Code:
        test = self._expressions.condition(node.test)
        flow = self._step()
        first_step = len(self._scope.steps)
        then, yes = self._inner(node, lambda: self._block(node.body))
        otherwise, no = self._inner(node, lambda: self._block(node.orelse))
        site = Choice(self._scope, first_step, self._flags(yes.jumps | no.jumps), [yes, no])
        flow.extend(Block([site], yes.jumps | no.jumps, yes.completes or no.completes))
        return [
            then,
            otherwise,
            self._call("branch", site, node, test, test, load(then.name), load(otherwise.name)),
        ], flow

    def _loop_options(self, node: ast.While | ast.For) -> ast.expr:
        """Takes `set_loop_options` out of the body, since its arguments are about the values before the loop."""
        match node.body[0]:
            case ast.Expr(ast.Call(function) as call) if last_name(function) == "set_loop_options":
                del node.body[0]
                options = runtime_call("LoopOptions", call, *map(self._expressions.visit, call.args))
                options.keywords = [self._expressions.visit(keyword) for keyword in call.keywords]
                return delayed(options)
        return ast.Constant(None)

    def _loop(self, node: ast.While | ast.For) -> _Code:
        """A `while` evaluates its condition before the loop and at the end of the body, so never once too often."""
        skip, stop, going, item = map(self._new_name, ("skip", "stop", "going", "item"))
        head = (
            self._expressions.condition(node.test)
            if isinstance(node, ast.While)
            else self._expressions.visit(node.iter)
        )
        flow = self._step()
        (test,) = flow.parts
        options = self._loop_options(node)
        flow.extend(self._step())
        first_step = len(self._scope.steps)
        again = Block()

        def repeat_test() -> _Code:
            assert isinstance(test, Step)
            self._expressions.usage, self._expressions.kills = test.usage, test.kills
            step = self._step()
            return self._set([going], head, node), step

        def build_body() -> _Code:
            body = Block()
            self._loops.append((skip, stop))
            targets = [located(ast.Assign([node.target], load(item)), node)] if isinstance(node, ast.For) else []
            code = self._inline(targets + node.body, body)
            # Saying so keeps these flags Python's own in a body that is built for all iterations.
            code[:0] = self._set(self._flags(body.jumps), False, node)
            self._loops.pop()
            if isinstance(node, ast.While):
                stops = {"stop" if kind == "break" else kind for kind in body.jumps - {"continue"}}
                part, inner = self._guarded(stop, stops, node, repeat_test) if stops else repeat_test()
                if stops:
                    code += self._set([going], False, node)
                    assert isinstance(inner.parts[0], Choice)
                    inner.parts[0].flags = [going]
                code += part
                again.extend(inner)
            return code, body

        block, body = self._inner(node, build_body, *([item] if isinstance(node, ast.For) else []))
        leaving = body.jumps & {"return"}
        site = Loop(self._scope, first_step, self._flags(leaving), body, again)
        code: _Statements = [block]
        if body.jumps - {"continue"}:
            site.stop = stop
            site.flags = [*site.flags, stop]
            code += self._set([stop], False, node)
        if isinstance(node, ast.While):
            site.variable = going
            site.flags = [*site.flags, going]
            code += [
                *self._set([going], head, node),
                self._call("while_loop", site, node, node.test, load(block.name), options),
            ]
        else:
            site.is_over_a_name = last_name(node.iter) is not None
            site.variable = node.target.id if isinstance(node.target, ast.Name) else None
            code.append(self._call("for_loop", site, node, node.iter, head, load(block.name), options))

        if isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and node.test.value:
            site.orelse.completes = False
        elif node.orelse:
            part, site.orelse = (
                self._guarded(stop, {"stop", *leaving}, node.orelse[0], lambda: self._block(node.orelse))
                if site.stop
                else self._block(node.orelse)
            )
            code += part
        flow.extend(Block([site], leaving | site.orelse.jumps, site.orelse.completes or "break" in body.jumps))
        return code, flow

    def _match(self, node: ast.Match) -> _Code:
        node.subject = self._expressions.visit(node.subject)
        flow, arms = self._step(), []
        for case in node.cases:
            case.pattern = self._expressions.visit(case.pattern)
            self._expressions.kills.clear()  # A pattern may bind and then fail.
            case.guard = case.guard and self._expressions.visit(case.guard)
            arms.append(self._step())
            case.body = self._inline(case.body, arms[-1])
        last = node.cases[-1]
        if last.guard or not isinstance(last.pattern, ast.MatchAs) or last.pattern.pattern:
            arms.append(Block())
        jumps = set().union(*(arm.jumps for arm in arms))
        flow.extend(Block([Choice(self._scope, 0, [], arms)], jumps, any(arm.completes for arm in arms)))
        return [node], flow

    def _try(self, node: Any) -> _Code:
        body, handlers = Block(), []
        self._finally_depth += bool(node.finalbody)
        node.body = self._inline(node.body, body)
        for handler in node.handlers:
            handler.type = handler.type and self._expressions.visit(handler.type)
            if handler.name:
                self._expressions.bind(handler.name)
            handlers.append(self._step())
            # An exception cancels a jump that was under way.
            handler.body = [
                located(ast.Expr(runtime_call("caught", handler.body[0])), handler.body[0]),
                *self._set(self._flags(body.jumps), False, node),
                *self._inline(handler.body, handlers[-1]),
            ]
        node.orelse, orelse = self._unless_jumped(body.jumps, node.orelse)
        final = Block()
        node.finalbody = self._inline(node.finalbody, final) if node.finalbody else []
        self._finally_depth -= bool(node.finalbody)
        jumps = body.jumps.union(orelse.jumps, *(handler.jumps for handler in handlers))
        completes = (body.completes and orelse.completes) or any(handler.completes for handler in handlers)
        flow = Block([Try(body, handlers, orelse, final)], jumps | final.jumps, completes and final.completes)
        return [self._with_overriding_jumps(node, self._flags(flow.jumps)) if final.jumps else node], flow

    def _with_overriding_jumps(self, node: ast.Try, flags: list[str]) -> ast.stmt:
        """A jump in a `finally` takes the place of a jump or an exception that was under way."""
        saved, jumped = self._new_name("pending"), self._new_name("jumped")
        current = ast.Tuple([*map(load, flags)], ast.Load())
        targets = ast.Tuple([ast.Name(flag, ast.Store()) for flag in flags], ast.Store())
        flag = load(self._loops[-1][0] if self._loops else _RETURNED)
        choice = runtime_call("choose", node, load(jumped), delayed(current), delayed(load(saved)))
        node.finalbody = [
            *self._set([saved], current, node),
            *self._set([*flags, jumped], False, node),
            *node.finalbody,
            *self._set([jumped], flag, node),
            located(ast.Assign([targets], choice), node),
        ]
        unless = ast.If(ast.Compare(load(jumped), [ast.IsNot()], [ast.Constant(True)]), [ast.Raise()], [])
        return located(ast.Try([node], [ast.ExceptHandler(None, None, [unless])], [], []), node)


def rewrite(function: ast.FunctionDef, is_in_class: bool) -> list[Site]:
    """Changes a function in place, and gives its branches and loops by the numbers that it calls them."""
    sites: list[Site] = []
    _Function(function, sites, is_in_class).rewrite()
    return sites
