"""Runs TensorFlow's own tests on Eddyflow, each in a process of its own.

SOURCE is a checkout of TensorFlow 1 or 2, and the files, or patterns of them, are named relative to tensorflow/python.
"""

import argparse
import importlib.util
import multiprocessing
import os
import re
import sys
import tempfile
import traceback
import unittest
from collections import Counter
from pathlib import Path

import internals

SECONDS_PER_TEST = 60


def tests_in(suite):
    for item in suite:
        yield from tests_in(item) if isinstance(item, unittest.TestSuite) else [item]


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    found = tests_in(unittest.defaultTestLoader.loadTestsFromModule(module))
    return [test for test in found if not test.id().endswith(".test_session")]


def run_here(test, report):
    with tempfile.TemporaryFile() as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
        result = unittest.TestResult()
        unittest.TestSuite([test]).run(result)
    faults = [text for _, text in result.errors + result.failures]
    report.send(("failed", faults[0]) if faults else ("skipped" if result.skipped else "passed", ""))


def run_apart(test):
    """The outcome, and the traceback of a failure."""
    outcome, report = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=run_here, args=(test, report))
    child.start()
    report.close()
    try:
        return outcome.recv() if outcome.poll(SECONDS_PER_TEST) else ("failed", "Error: it did not finish")
    except EOFError:
        return "failed", "Error: its process died"
    finally:
        child.kill()
        child.join()


def headline(fault):
    """The line of a traceback that names the exception."""
    return (re.findall(r"^[\w.]+(?:Error|Exception)\b.*", fault, re.MULTILINE) or fault.splitlines())[-1][:200]


def outcomes(path, pattern):
    try:
        tests = load(path)
    except Exception:
        yield from [(path.stem, "failed", traceback.format_exc())] * path.read_text().count("def test")
        return
    yield from ((test.id(), *run_apart(test)) for test in tests if re.search(pattern, test.id()))


def tally(counts):
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("files", nargs="+")
    parser.add_argument("-k", dest="pattern", default="", help="run only the tests whose names match")
    parser.add_argument("-v", dest="verbose", action="store_true", help="show whole tracebacks")
    options = parser.parse_args()
    root = options.source.resolve() / "tensorflow" / "python"
    paths = []
    for name in options.files:
        paths += sorted(root.glob(name)) or parser.error(f"there is no {root / name}")
    internals.install(root, paths)

    total = Counter()
    for path in paths:
        counts = Counter()
        for name, outcome, fault in outcomes(path, options.pattern):
            counts[outcome] += 1
            if fault:
                print(f"{name}: {fault if options.verbose else headline(fault)}", flush=True)
        if len(paths) > 1:
            print(f"{path.name}: {tally(counts)}", flush=True)
        total += counts
    print(tally(total))


if __name__ == "__main__":
    main()
