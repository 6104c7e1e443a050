"""What each statement reads and writes, and so which variables a branch or a loop has to hand on.

The analysis follows the jumps that the user wrote, and not the flags that stand for them. So a variable need not
have a value on a path that leaves for a place where nothing reads it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

#: The variable that holds what a function is going to return.
RESULT = "_ef_result"

#: A variable's name, and then steps: (".", attribute), ("[", constant key) or ("$", name of the key's variable).
Path = tuple[Any, ...]
#: What is live where each kind of jump lands: "break", "continue", "return" and "raise".
Targets = dict[str, set[str]]


class Usage:
    def __init__(self, parts: Iterable[Usage] = ()) -> None:
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        #: The writes that are not like `+=`, which may change a list in place.
        self.rebinds: set[str] = set()
        #: The attributes and items that are assigned.
        self.stores: set[Path] = set()
        #: What may be a list or dict that changes in place.
        self.changes: set[Path] = set()
        for part in parts:
            self.add(part)

    def add(self, other: Usage) -> None:
        self.reads |= other.reads
        self.writes |= other.writes
        self.rebinds |= other.rebinds
        self.stores |= other.stores
        self.changes |= other.changes

    def without(self, names: set[str]) -> Usage:
        """What is seen from outside a function whose own variables are `names`."""

        def is_outer(path: Path) -> bool:
            return path[0] not in names and not any(kind == "$" and key in names for kind, key in path[1:])

        outer = Usage()
        outer.reads, outer.writes, outer.rebinds = self.reads - names, self.writes - names, self.rebinds - names
        outer.stores, outer.changes = set(filter(is_outer, self.stores)), set(filter(is_outer, self.changes))
        return outer


class Scope:
    """The variables of one function."""

    def __init__(self) -> None:
        #: Those declared `global` or `nonlocal`, with that word.
        self.declared: dict[str, str] = {}
        self.own: set[str] = set()
        #: Those that an inner function sees, and so may read at any time.
        self.captured: set[str] = set()
        #: What calling each inner function does, by its name.
        self.helpers: dict[str, Usage] = {}
        self.steps: list[Step] = []

    def add_effects_of_helpers(self) -> None:
        for step in self.steps if self.helpers else ():
            seen: set[str] = set()
            while names := (step.usage.reads & self.helpers.keys()) - seen:
                seen |= names
                for name in names:
                    step.usage.add(self.helpers[name])


class Flow:
    def live(self, after: set[str], targets: Targets) -> set[str]:
        """The variables that are live before this, given those after it."""
        raise NotImplementedError


class Step(Flow):
    def __init__(self, usage: Usage, kills: set[str]) -> None:
        self.usage = usage
        self.kills = kills

    def live(self, after: set[str], targets: Targets) -> set[str]:
        return (after - self.kills) | self.usage.reads | targets["raise"]


class Jump(Flow):
    def __init__(self, kind: str) -> None:
        self.kind = kind

    def live(self, after: set[str], targets: Targets) -> set[str]:
        return targets[self.kind]


class Block(Flow):
    """Statements in a row. `jumps` are the kinds that may leave them, and `completes` says if their end is reached."""

    def __init__(self, parts: Iterable[Flow] = (), jumps: Iterable[str] = (), completes: bool = True) -> None:
        self.parts = list(parts)
        self.jumps = set(jumps)
        self.completes = completes

    def extend(self, other: Block) -> None:
        self.parts += other.parts
        self.jumps |= other.jumps
        self.completes &= other.completes

    def live(self, after: set[str], targets: Targets) -> set[str]:
        after = after if self.completes else set()
        for part in reversed(self.parts):
            after = part.live(after, targets)
        return after

    def needed(self, after: set[str], targets: Targets) -> set[str]:
        """The variables that are live once these statements are left, in whatever way."""
        return set().union(after if self.completes else (), *(targets[kind] for kind in self.jumps))


class Site(Flow):
    """A statement that a tensor may come to decide."""

    def __init__(self, scope: Scope, first_step: int, flags: Sequence[str]) -> None:
        self.scope = scope
        self._steps = slice(first_step, len(scope.steps))
        #: The flags that its jumps set.
        self.flags = flags
        self.before: set[str] = set()

    def usage(self) -> Usage:
        return Usage(step.usage for step in self.scope.steps[self._steps])


class Choice(Site):
    def __init__(self, scope: Scope, first_step: int, flags: Sequence[str], arms: Sequence[Block]) -> None:
        super().__init__(scope, first_step, flags)
        self.arms = arms
        self.needed: list[set[str]] = [set() for _ in arms]

    def live(self, after: set[str], targets: Targets) -> set[str]:
        before: set[str] = set()
        for arm, needed in zip(self.arms, self.needed, strict=True):
            needed |= arm.needed(after, targets)
            before |= arm.live(after, targets)
        self.before |= before
        return before


class Loop(Site):
    """`body` is repeated, and `again` follows it unless it broke or returned. `before` is what is live in between."""

    def __init__(self, scope: Scope, first_step: int, flags: Sequence[str], body: Block, again: Block) -> None:
        super().__init__(scope, first_step, flags)
        self.body = body
        self.again = again
        self.orelse = Block()
        #: Whether a `for` goes over something that has a name, and so may be used again.
        self.is_over_a_name = False
        #: The flag that `break` and `return` set, if there are any.
        self.stop: str | None = None
        #: Of a `while`, the variable that holds its condition. Of a `for`, its target if that is one variable.
        self.variable: str | None = None
        #: What is live at the start of the body, when the loop runs out, and where its jumps land.
        self.inside: set[str] = set()
        self.exhausted: set[str] = set()
        self.jumped: set[str] = set()

    def live(self, after: set[str], targets: Targets) -> set[str]:
        targets = targets | {"stop": after}
        self.exhausted |= self.orelse.live(after, targets)
        self.jumped |= (after if "break" in self.body.jumps else set()) | (
            targets["return"] if "return" in self.body.jumps else set()
        )
        self.before |= self.exhausted
        # The sets only grow, so an inner loop that has settled takes one round for each of the outer loop's.
        while True:
            top = self.again.live(set(self.before), targets)
            self.inside |= self.body.live(top, targets | {"break": after, "continue": top})
            if self.inside <= self.before:
                return set(self.before)
            self.before |= self.inside


class Try(Flow):
    def __init__(self, body: Block, handlers: Sequence[Block], orelse: Block, final: Block) -> None:
        self.body = body
        self.handlers = handlers
        self.orelse = orelse
        self.final = final

    def live(self, after: set[str], targets: Targets) -> set[str]:
        after = self.final.live(after, targets)
        targets = {kind: self.final.live(live, targets) for kind, live in targets.items()}
        caught = targets["raise"].union(*(handler.live(after, targets) for handler in self.handlers))
        return self.body.live(self.orelse.live(after, targets), targets | {"raise": caught}) | caught
