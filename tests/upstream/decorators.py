"""The decorators with which TensorFlow's tests choose the modes that they run in."""

import contextlib
import functools
import inspect
import unittest

import eddyflow as tf
from eddyflow._src import behavior
from eddyflow._src.graph import assigned, using

v1 = tf.compat.v1


def graph_mode():
    return v1.get_default_graph().as_default()


def _test_names(case):
    return [name for name in dir(case) if name.startswith("test") and name != "test_session"]


def _decorator(wrap):
    """Lets `wrap` be used on a method or on a class, and bare or with a reason."""

    def decorate(target=None, *_, **__):
        if not callable(target):
            return decorate
        if not inspect.isclass(target):
            return functools.wraps(target)(wrap(target))
        for name in _test_names(target):
            setattr(target, name, decorate(getattr(target, name)))
        return target

    return decorate


def _within(*contexts):
    """Runs a test once in each context."""

    def wrap(test):
        def run(self, *args, **kwargs):
            for number, context in enumerate(contexts):
                if number:
                    self.tearDown()
                    self.setUp()
                with context():
                    test(self, *args, **kwargs)

        if len(contexts) > 1:
            run.runs_in_several_modes = True
        return run

    return _decorator(wrap)


def _skipped_if(condition, reason):
    def context():
        if condition():
            raise unittest.SkipTest(reason)
        return contextlib.nullcontext()

    return _within(context)


def _is_v2():
    return behavior.plain_shapes


run_deprecated_v1 = deprecated_graph_mode_only = _within(
    lambda: graph_mode() if tf.executing_eagerly() else contextlib.nullcontext()
)
run_in_graph_and_eager_modes = _within(graph_mode, lambda: using(None))
run_v1_only = _skipped_if(_is_v2, "needs TensorFlow 1")
run_v2_only = _skipped_if(lambda: not _is_v2(), "needs TensorFlow 2")
run_gpu_only = run_cuda_only = _skipped_if(lambda: True, "needs a GPU")
enable_control_flow_v2 = _within(lambda: assigned(behavior, "control_flow_v2", True))
disable_xla = no_xla_auto_jit = disable_tfrt = disable_asan = disable_msan = _within(contextlib.nullcontext)
assert_no_new_tensors = assert_no_garbage_created = assert_no_new_pyobjects_executing_eagerly = disable_xla
enable_tf_xla_constant_folding = enable_quantized_dtypes_training = enable_output_all_intermediates = disable_xla


def run_all_in_graph_and_eager_modes(case):
    for name in _test_names(case):
        test = getattr(case, name)
        if not name.startswith(("testSkipEager", "test_skip_eager")) and not hasattr(test, "runs_in_several_modes"):
            setattr(case, name, run_in_graph_and_eager_modes(test))
    return case


def disable_control_flow_v2(reason):
    def mark(test):
        test.only_control_flow_v1 = True
        return test

    return mark


def with_control_flow_v2(case):
    """Adds a twin of each test that runs under TensorFlow 2's control flow."""
    for name in [] if behavior.control_flow_v2 else _test_names(case):
        if not hasattr(getattr(case, name), "only_control_flow_v1"):
            setattr(case, name + "WithControlFlowV2", enable_control_flow_v2(getattr(case, name)))
    return case


def use_gpu(use_gpu=True):
    return contextlib.nullcontext()


force_cpu = device = use_gpu


def with_eager_op_as_function(case):
    return case


build_as_function_and_v1_graph = run_deprecated_v1
