"""Seeded random programs must do the same in plain Python and in a tf.function."""

import linecache
import random
from types import SimpleNamespace

import eddyflow as tf
import pytest

NAMES = ["a", "b", "c", "box.value", "table['k']"]
INPUTS = [(0, 0), (1, 5), (4, 2), (7, 3), (10, 9)]


class Writer:
    """Writes a function of the tensors `a` and `b` and the Python values `c` and `flag`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.serial = 0

    def value(self, names, depth=0):
        pick = self.random.choice
        kind = self.random.random()
        if depth > 1 or kind < 0.35:
            return pick([*names, str(self.random.randrange(7))])
        left, right = self.value(names, depth + 1), self.value(names, depth + 1)
        if kind < 0.8:
            return f"({left} {pick('+-*')} {right}) % 11"
        return pick(
            [
                f"({left} if {self.condition(names, depth + 1)} else {right})",
                f"max({left}, {right})",
                f"halve({left})",
                f"({left} {pick(['and', 'or'])} {right})",
            ]
        )

    def condition(self, names, depth=0):
        pick = self.random.choice
        kind = self.random.random()
        if depth < 2 and kind < 0.25:
            return f"({self.condition(names, depth + 1)} {pick(['and', 'or', 'and not'])} {self.condition(names, 2)})"
        left, right = self.value(names, 2), self.value(names, 1)
        plain = [f"{left} {comparison} {right}" for comparison in ("<", ">=", "==", "!=")]
        return pick([*plain, f"1 < {left} <= {right}", f"{left} in (1, 3, 4)", f"{left} % 2", "flag"])

    def block(self, depth, names, in_loop):
        names = list(names)
        for _ in range(self.random.randint(1, 3) + 2 * (depth == 1)):
            self.statement(depth, names, in_loop)

    def statement(self, depth, names, in_loop):
        pick = self.random.choice
        self.serial += 1
        new = f"v{self.serial}"

        def write(text, extra=0):
            self.lines.append("    " * (depth + extra) + text)

        kinds = ["assign", "assign", "define", "append", "call"] + ["if", "if", "for", "while", "jump", "try"] * (
            depth < 4
        )
        match pick(kinds + ["jump"] * in_loop):
            case "assign":
                write(f"{pick(NAMES)} {pick(['=', '=', '+='])} {self.value(names)}")
            case "define":
                write(f"{new} = {self.value(names)}")
                names.append(new)
            case "append":
                write(f"items.append({self.value(names)})")
            case "call":
                write(f"bump(box, {pick(['a', 'b'])} + zero)")
            case "jump":
                write(f"if {self.condition(names)}:")
                write(pick([f"return {self.value(names)}, a, len(items)", *["break", "continue"] * 2 * in_loop]), 1)
            case "if":
                write(f"if {self.condition(names)}:")
                self.block(depth + 1, names, in_loop)
                for clause in pick([[], ["else:"], [f"elif {self.condition(names)}:", "else:"]]):
                    write(clause)
                    self.block(depth + 1, names, in_loop)
            case "try":
                write("try:")
                self.block(depth + 1, names, in_loop)
                write("finally:")
                self.block(depth + 1, names, in_loop)
            case loop:
                count = f"{self.value(names, 2)} % 4"
                if loop == "for":
                    write(f"for {new} in {pick([f'range({count})', f'range({count}, 0, -1)', '(2, 5)'])}:")
                else:
                    write(f"{new} = 0")
                    write(pick([f"while {new} < {count}:", f"while {new} < 3 and {self.condition(names)}:"]))
                    write(f"{new} += 1", 1)
                self.block(depth + 1, [*names, new], True)
                if self.random.random() < 0.25:
                    write("else:")
                    self.block(depth + 1, names, in_loop)

    def source(self):
        self.block(1, NAMES, False)
        return "\n".join(
            [
                "def program(a, b, c, flag):",
                "    zero = a * 0",
                "    box, table, items = SimpleNamespace(value=1, total=0), {'k': 2}, [3]",
                *self.lines,
                "    for item in items:",
                "        a = (a * 3 + item) % 101",
                "    return a + 7 * b + 31 * c, box.value + 13 * table['k'], box.total\n",
            ]
        )


def halve(x):
    if x % 2:
        return x
    return x // 2


def bump(box, by):
    box.total = (box.total * 2 + by) % 101


def load(source, name):
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope = {"SimpleNamespace": SimpleNamespace, "halve": halve, "bump": bump}
    exec(compile(source, name, "exec"), scope)
    return scope["program"]


@pytest.mark.parametrize("seed", range(120))
def test_a_random_program_does_what_python_does(seed):
    source = Writer(seed).source()
    program = load(source, f"<program {seed}>")
    traced = tf.function(program)
    for a, b in INPUTS:
        got = traced(tf.constant(a), tf.constant(b), 2, seed % 2 == 0)
        assert tuple(map(int, got)) == program(a, b, 2, seed % 2 == 0), source
