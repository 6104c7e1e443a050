"""Parses the command line, and runs a program as Python itself would."""

import argparse
import os
import runpy
import sys
from pathlib import Path
from types import TracebackType

from eddyflow._api.install import install
from eddyflow._cli import detect

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="eddyflow", description="Runs TensorFlow programs on Eddyflow.")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        usage="eddyflow run [--api {1,2}] (SCRIPT | -m MODULE) [ARG ...]",
        help="run a program, with `import tensorflow` giving Eddyflow",
    )
    run.add_argument("--api", type=int, choices=(1, 2), help="the TensorFlow API; by default, found from the program")
    run.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    run.add_argument("script", nargs=argparse.REMAINDER, help="the program and its arguments")
    show = commands.add_parser(
        "show", help="print a model's signatures, its variables, and the ops that Eddyflow lacks"
    )
    predict = commands.add_parser("predict", help="run a model on .npy files")
    for command in (show, predict):
        command.add_argument("model", help="a SavedModel's folder, a .meta file or a GraphDef")
        command.add_argument(
            "--tags", type=lambda text: text.split(","), default=[], help="which graph of a SavedModel"
        )
    predict.add_argument("--input", action="append", default=[], metavar="NAME=FILE.npy", help="one for each input")
    predict.add_argument("--signature", default="", help="by default the only one, or serving_default")
    predict.add_argument("--output", action="append", metavar="TENSOR", help="in place of the signature's outputs")
    predict.add_argument("--outdir", help="a folder to save the outputs in; by default they are printed")
    return parser


def _users_frames(trace: TracebackType | None) -> TracebackType | None:
    """The traceback from the program's own first frame on."""
    while trace is not None and (
        trace.tb_frame.f_code.co_filename.startswith(_PACKAGE) or trace.tb_frame.f_globals is vars(runpy)
    ):
        trace = trace.tb_next
    return trace


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.command != "run":
        from eddyflow._cli import models

        models.run(options)
        return
    is_module = options.module is not None
    arguments = [*options.module, *options.script] if is_module else options.script
    if not arguments:
        parser.error("run needs a script, or -m and a module")
    target = arguments[0]
    if is_module:
        root = Path.cwd()
        files = detect.module_files(root, target)
    elif os.path.isfile(target):
        files = [Path(target).resolve()]
        root = files[0].parent
    else:
        parser.error(f"cannot open {target!r}: there is no such file")

    install(options.api or detect.detect_api(files, root))
    sys.argv = arguments
    sys.path[0] = str(root)
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")
    except Exception as error:
        trace = _users_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)
