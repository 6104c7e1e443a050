"""Gives TensorFlow's tests the modules under `tensorflow` that they import.

Most names in those modules are the definitions of public ones, so each is looked up in the public API. Every import
succeeds, and a name that Eddyflow lacks fails only the tests that use it.
"""

import contextlib
import functools
import importlib.machinery
import importlib.util
import inspect
import os
import sys
from types import ModuleType, SimpleNamespace

import eddyflow

PUBLIC = ["", "math", "nn", "random", "linalg", "debugging", "errors", "train", "sparse", "nest", "compat", "data"]


def helpers():
    """By module, the names that are not public ones."""
    import case
    import decorators
    import numpy as np
    from eddyflow._src import behavior, graph, raw, sharing, variable_store

    v1, v2 = eddyflow.compat.v1, eddyflow.compat.v2
    testing = {
        "TestCase": case.TestCase,
        "Benchmark": object,
        "gpu_device_name": lambda: "",
        "is_gpu_available": v1.test.is_gpu_available,
        "is_built_with_cuda": lambda: False,
        "main": lambda: None,
        "create_local_cluster": lambda num_workers, num_ps: ([SimpleNamespace(target="cluster")] * num_workers, []),
    }

    def to_numpy(value):
        if not hasattr(value, "indices"):
            return np.asarray(value)
        dense = np.zeros(value.dense_shape, value.values.dtype)
        np.add.at(dense, value.indices, value.values)
        return dense

    def default_store():
        return SimpleNamespace(get_variable=sharing.get, _vars=variable_store.current_store().by_name)

    def variable_op(shape, dtype, name="Variable", set_shape=True):
        return raw.ops.VariableV2(
            shape=v1.TensorShape(shape if set_shape else None), dtype=v1.as_dtype(dtype), name=name
        )

    class SessionWithoutCluster(v1.Session):
        @staticmethod
        def reset(target):
            """Tests do this to the cluster above, where nothing can have run."""

    def gradients_function(function):
        def differentiate(*arguments, dy=None):
            with v2.GradientTape() as tape:
                tape.watch(arguments)
                result = function(*arguments)
            return tape.gradient(result, list(arguments), dy)

        return differentiate

    defun = functools.partial(v2.function, autograph=False)
    return {
        "platform.test": testing,
        "platform.googletest": testing,
        "eager.test": testing,
        "framework.test_util": vars(decorators) | testing | {"TensorFlowTestCase": case.TestCase},
        "eager.context": {"eager_mode": lambda: graph.using(None), "graph_mode": decorators.graph_mode},
        "client.session": {"Session": SessionWithoutCluster},
        "eager.backprop": {"gradients_function": gradients_function},
        "eager.function": {"defun": defun},
        "framework.function": {"Defun": lambda *dtypes, **options: defun},
        "framework.ops": {"EagerTensor": type(v2.constant(0)), "colocate_with": lambda *_: contextlib.nullcontext()},
        "ops.control_flow_util": {"ENABLE_CONTROL_FLOW_V2": SimpleNamespace(now=lambda: behavior.control_flow_v2)},
        "ops.gradient_checker_v2": {"_to_numpy": to_numpy},
        "ops.logging_ops": {"print_v2": v2.print},
        "ops.state_ops": {"variable_op": variable_op},
        "ops.variable_scope": {"_get_default_variable_store": default_store},
        "framework.tensor_shape": {"unknown_shape": lambda: v1.TensorShape(None), "scalar": lambda: v1.TensorShape([])},
        "util.compat": {"as_bytes": os.fsencode, "as_text": os.fsdecode, "integral_types": (int, np.integer)},
        "platform.tf_logging": {"vlog": lambda *_: None},
        "util.tf_inspect": vars(inspect) | {"getargspec": inspect.getfullargspec},
    }


def follow(start, path):
    return functools.reduce(lambda found, name: getattr(found, name, None), filter(None, path.split(".")), start)


class Internal(ModuleType):
    def __init__(self, name, finder):
        super().__init__(name)
        self.__path__ = []
        self._finder = finder
        self._path = name.removeprefix("tensorflow.").removeprefix("python").removeprefix(".")

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if (own := self._finder.helpers.get(self._path, {}).get(name)) is not None:
            return own.now() if isinstance(own, SimpleNamespace) else own
        place = self._finder.root.joinpath(*self._path.split("."))
        if place.is_dir() or self._path in ("core", "core.protobuf", "core.framework"):
            return importlib.import_module(f"{self.__name__}.{name}")
        v1, v2 = eddyflow.compat.v1, eddyflow.compat.v2
        candidates = [(v1, f"python.{self._path}.{name}")]
        candidates += [(v1, f"{space}.{name}") for space in PUBLIC]
        candidates += [(v2, f"{space}.{name.removesuffix('_v2')}") for space in PUBLIC]
        for api, path in candidates:
            if (found := follow(api, path)) is not None:
                return found
        raise AttributeError(f"{self._path}.{name} is not implemented in Eddyflow")


class Finder:
    def __init__(self, root, tests):
        self.root = root
        self.helpers = helpers()
        self._test_folders = {test.parent for test in tests if test.parent.name == "tests"}

    def find_spec(self, name, path=None, target=None):
        if name.split(".")[:2] not in (["tensorflow", "python"], ["tensorflow", "core"]):
            return None
        file = self.root.joinpath(*name.split(".")[2:]).with_suffix(".py")
        if file.parent in self._test_folders:
            return importlib.util.spec_from_file_location(name, file)
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return Internal(spec.name, self)

    def exec_module(self, module):
        """Its names are looked up as they are used."""


def install(root, tests):
    """`root` is the folder tensorflow/python, and `tests` are the files to run."""
    eddyflow.install(api=2 if (root / "eager" / "polymorphic_function").is_dir() else 1)
    finder = Finder(root, tests)
    sys.meta_path.insert(0, finder)
    import tensorflow as tf

    vars(tf.test).update(finder.helpers["platform.test"])
    # One file names this while it is imported. Only the tests that call it should fail.
    tf.ragged = SimpleNamespace(constant=lambda *_, **__: eddyflow.ragged)
