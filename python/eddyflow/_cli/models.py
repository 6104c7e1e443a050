"""`eddyflow show` and `eddyflow predict`."""

import argparse
import os
import re
import sys

import numpy as np

from eddyflow import _core
from eddyflow._src import dtypes
from eddyflow._src.errors import OpError
from eddyflow._src.graph import using
from eddyflow._src.tensor import Tensor, constant


def _show(options: argparse.Namespace) -> None:
    if os.path.exists(options.model + ".index"):
        from eddyflow._src.saving.checkpoint_files import CheckpointReader

        print(CheckpointReader(options.model).debug_string().decode(), end="")
    else:
        sys.stdout.buffer.write(_core.Model(options.model, options.tags).describe())


def _read_input(path: str, dtype: dtypes.DType) -> Tensor:
    try:
        array = np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is no .npy file of numbers or strings: {error}") from None
    if not isinstance(array, np.ndarray):
        raise ValueError(f"{path} is an archive; give one .npy file for each input")
    if dtype is dtypes.string and array.dtype.kind in "SU":
        return constant(array)
    with np.errstate(all="ignore"):
        is_number = array.dtype.kind in "biuf" and dtype is not dtypes.string
        if not is_number or not (dtype.is_floating or np.array_equal(array.astype(dtype.as_numpy_dtype), array)):
            raise ValueError(f"{path} holds {array.dtype} values, which are no {dtype.name}")
    return constant(array, dtype)


def _predict(options: argparse.Namespace) -> None:
    model = _core.Model(options.model, options.tags)
    inputs = {}
    for given in options.input:
        name, equals, path = given.partition("=")
        if not equals:
            raise ValueError(f"an input is NAME=FILE.npy, and not {given!r}")
        inputs[name] = _read_input(path, dtypes.as_dtype(model.input_dtype(name, options.signature)))
    outputs = (
        model.fetch(options.output, inputs, options.signature)
        if options.output
        else model.run(inputs, options.signature)
    )
    taken: set[str] = set()
    for name, tensor in outputs.items():
        value = np.asarray(tensor, bytes if tensor.dtype is dtypes.string else None)
        # A name comes from the model, and must neither lead out of the folder nor steer a terminal.
        plain = re.sub(r"[^\w.-]", "_", name)
        while plain in taken:
            plain += "_"
        taken.add(plain)
        if options.outdir is None:
            print(f"{plain}: {tensor.dtype.name} {list(value.shape)}\n{value}")
            continue
        os.makedirs(options.outdir, exist_ok=True)
        np.save(path := os.path.join(options.outdir, plain + ".npy"), value)
        print(path)


def run(options: argparse.Namespace) -> None:
    try:
        with using(None):
            (_show if options.command == "show" else _predict)(options)
    except (OpError, OSError, RuntimeError, TypeError, ValueError) as error:
        sys.exit(f"eddyflow: {str(error).partition(chr(10) + '  built at ')[0]}")
