"""The base class of TensorFlow's tests."""

import contextlib
import os
import random
import re
import tempfile
from types import SimpleNamespace

import eddyflow as tf
import numpy as np
from absl.testing import absltest

v1 = tf.compat.v1
SEED = 87654321


def _eager_value(value):
    if isinstance(value, tf.IndexedSlices):
        return v1.IndexedSlicesValue(*map(_eager_value, (value.values, value.indices, value.dense_shape)))
    if isinstance(value, tf.SparseTensor):
        return v1.SparseTensorValue(*map(_eager_value, (value.indices, value.values, value.dense_shape)))
    return _eager_value(value()) if callable(value) else value.numpy() if tf.is_tensor(value) else value


class TestCase(absltest.TestCase):
    _session = None

    def setUp(self):
        self._session = None
        random.seed(SEED)
        np.random.seed(SEED)
        v1.reset_default_graph()
        v1.set_random_seed(SEED)

    def tearDown(self):
        self._session = None

    def get_temp_dir(self):
        return self.enter_context(tempfile.TemporaryDirectory())

    @contextlib.contextmanager
    def session(self, graph=None, config=None, use_gpu=True, force_gpu=False):
        with contextlib.nullcontext() if tf.executing_eagerly() else v1.Session(graph=graph, config=config) as session:
            yield session

    @contextlib.contextmanager
    def cached_session(self, graph=None, config=None, use_gpu=True, force_gpu=False):
        if tf.executing_eagerly():
            yield SimpleNamespace(run=self.evaluate)
            return
        self._session = self._session or v1.Session(graph=graph, config=config)
        with self._session.graph.as_default(), self._session.as_default():
            yield self._session

    def test_session(self, graph=None, config=None, use_gpu=True, force_gpu=False):
        return (self.session if graph else self.cached_session)(graph, config)

    def evaluate(self, tensors):
        if tf.executing_eagerly():
            return tf.nest.map_structure(_eager_value, tensors)
        with contextlib.nullcontext() if v1.get_default_session() else self.cached_session():
            return v1.get_default_session().run(tensors)

    def _value(self, value):
        def of_leaf(leaf):
            if not tf.is_tensor(leaf):
                return leaf
            return leaf.numpy() if getattr(leaf, "graph", None) is None else self.evaluate(leaf)

        return tf.nest.map_structure(of_leaf, value._sizes if isinstance(value, tf.TensorShape) else value)

    def assertAllEqual(self, a, b, msg=None):
        a, b = (np.asarray(self._value(side)) for side in (a, b))
        self.assertEqual(a.shape, b.shape, msg)
        np.testing.assert_array_equal(a, b, err_msg=msg or "")

    def assertAllClose(self, a, b, rtol=1e-6, atol=1e-6, msg=None):
        a, b = self._value(a), self._value(b)
        if isinstance(a, dict):
            self.assertCountEqual(a, b)
            a, b = tf.nest.flatten(a), tf.nest.flatten(b)
        if isinstance(a, (list, tuple)) and isinstance(b, (list, tuple)):
            for pair in zip(a, b, strict=True):
                self.assertAllClose(*pair, rtol, atol, msg)
            return
        self.assertEqual(np.shape(a), np.shape(b), msg)
        np.testing.assert_allclose(a, b, rtol, atol, err_msg=msg or "")

    def assertAllCloseAccordingToType(self, a, b, rtol=1e-6, atol=1e-6, **tolerances):
        self.assertAllClose(a, b, rtol, atol)

    def assertNear(self, a, b, err, msg=None):
        self.assertAllClose(a, b, 0, err, msg)

    def assertShapeEqual(self, array, tensor, msg=None):
        self.assertEqual(list(array.shape), tensor.shape.as_list(), msg)

    def assertDeviceEqual(self, a, b, msg=None):
        self.assertEqual(*((name or "").lower().replace("device:", "") for name in (a, b)), msg)

    @contextlib.contextmanager
    def assertRaisesWithPredicateMatch(self, kind, wanted):
        with self.assertRaises(kind) as raised:
            yield
        error = raised.exception
        self.assertTrue(wanted(error) if callable(wanted) else re.search(wanted, str(error)), f"{wanted}: {error}")

    def assertRaisesOpError(self, wanted):
        return self.assertRaisesWithPredicateMatch(tf.errors.OpError, wanted)

    @contextlib.contextmanager
    def captureWritesToStream(self, stream):
        stream.flush()
        path = os.path.join(self.get_temp_dir(), "captured")
        saved = os.dup(stream.fileno())

        def contents():
            with open(path) as file:
                return file.read()

        with open(path, "w") as file:
            os.dup2(file.fileno(), stream.fileno())
        try:
            yield SimpleNamespace(contents=contents)
        finally:
            stream.flush()
            os.dup2(saved, stream.fileno())
            os.close(saved)

    assertRaisesRegexp = absltest.TestCase.assertRaisesRegex
    assertEquals = absltest.TestCase.assertEqual
    assertItemsEqual = absltest.TestCase.assertCountEqual
