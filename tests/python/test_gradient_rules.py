"""Every gradient rule against finite differences, from one table.

The ops that only a gradient builds are reached through the row of the op that they serve. So that
their own rules are checked to second order too, each row is checked to third.
"""

from collections.abc import Callable
from typing import NamedTuple

import eddyflow as tf
import numpy as np
import pytest
from eddyflow import _core
from eddyflow._src.raw import ops
from modes import check_gradient, eagerly, gradient_of, sample, scalar_mix

v1 = tf.compat.v1
ORDER = 3
MATRIX, ROW, CUBE = (3, 4), (4,), (2, 3, 4)


class Row(NamedTuple):
    function: Callable
    shapes: tuple
    #: Whether it is differentiable where its inputs are zero.
    smooth: bool = True
    low: float = -2.0
    takes_variables: bool = False


def unary(op, **options):
    return Row(op, (MATRIX,), **options)


def binary(op, **options):
    return Row(op, (MATRIX, ROW), **options)


def filled(x, size=3):
    return tf.TensorArray(x.dtype, size, clear_after_read=False, infer_shape=False)


def loop_and_branch(x, y):
    def body(i, h):
        return i + 1, tf.cond(i % 2 == 0, lambda: tf.sin(h) * y, lambda: h * x)

    return tf.while_loop(lambda i, _: i < 3, body, (0, x))[1]


def array_writes(x):
    array = filled(x).write(1, x[0]).write(0, x[1] * x[2]).write(2, x[2])
    return array.read(1) * array.read(0), array.identity().gather([2, 0]), array.stack()


def array_forks(x):
    array = filled(x).unstack(x)
    return array.write(0, x[1]).stack() * array.write(1, x[2]).stack()


@tf.custom_gradient
def cube(x):
    return x * x * x, lambda upstream: 3 * x * x * upstream


POSITIVE = {"smooth": False, "low": 0.5}
PAIRS = [[0, 1], [2, 3], [0, 1]]
RULES = {
    **{
        name: unary(getattr(ops, name))
        for name in ["Cos", "Erf", "Exp", "Expm1", "Neg", "Sigmoid", "Sin", "Softplus", "Square", "Tanh"]
    },
    **{name: unary(getattr(ops, name), smooth=False) for name in ["Abs", "Elu", "Relu", "Relu6", "Sign"]},
    **{name: unary(getattr(ops, name), **POSITIVE) for name in ["Log", "Reciprocal", "Rsqrt", "Sqrt"]},
    **{
        name: binary(getattr(ops, name))
        for name in ["Add", "AddV2", "BiasAdd", "Mul", "MulNoNan", "SquaredDifference", "Sub"]
    },
    **{name: binary(getattr(ops, name), smooth=False) for name in ["Maximum", "Minimum"]},
    **{name: binary(getattr(ops, name), **POSITIVE) for name in ["DivNoNan", "FloorMod", "Pow", "RealDiv"]},
    "Log1p": unary(ops.Log1p, low=-0.5),
    "whole powers": unary(lambda x: [x**0, x**1, x**2, x**3]),
    "AddN": unary(lambda x: tf.add_n([x, x * x, x])),
    "Cast": unary(lambda x: ops.Cast(x, DstT=tf.float64)),
    "Select": unary(lambda x: [v1.where([True, False, True], x, x * x), tf.where([True] * 3 + [False], x, x[0])]),
    "sums": unary(lambda x: [tf.reduce_sum(x, 0), tf.reduce_mean(x, 1, keepdims=True), tf.reduce_sum(x)]),
    "Prod": Row(lambda x: [tf.reduce_prod(x, axes) for axes in (0, 2, [0, 1])], (CUBE,)),
    "extrema": unary(lambda x: [tf.reduce_max(x, 0), tf.reduce_min(x, 1)], smooth=False),
    "softmaxes": unary(lambda x: [tf.nn.softmax(x), tf.nn.log_softmax(x)]),
    "MatMul": Row(lambda a, b: [a @ b, tf.matmul(a, b, True, True)], (MATRIX, (4, 3))),
    "MatrixSolve": Row(lambda a, b: tf.linalg.solve(a + 6 * np.eye(3), b), ((3, 3), MATRIX)),
    "MatMulAdd": Row(lambda h, w: tf.foldl(lambda h, _: tf.sin(h @ w), tf.range(2), h), ((2, 3), (3, 3))),
    "one matrix for a batch": Row(lambda a, b: a @ b, (CUBE, (4, 2))),
    "BatchMatMulV2": Row(lambda a, b: tf.matmul(a, b, transpose_b=True), (CUBE, MATRIX)),
    "Conv2D": Row(lambda x, w: tf.nn.conv2d(x, w, 2, "SAME"), ((1, 4, 3, 2), (2, 2, 2, 1))),
    "MaxPool": Row(lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), ((1, 4, 3, 2),), smooth=False),
    "AvgPool": Row(lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"), ((1, 4, 3, 2),)),
    "cross entropies": Row(
        lambda x, y: [
            tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(y), x),
            tf.nn.sparse_softmax_cross_entropy_with_logits([3, 0, 1], x),
            tf.nn.sigmoid_cross_entropy_with_logits(y, x),
        ],
        (MATRIX, MATRIX),
    ),
    "moments": unary(lambda x: tf.nn.moments(x, [1])),
    "sorting": unary(lambda x: [tf.sort(x, 0), tf.math.top_k(x, 2).values], smooth=False),
    "Cumsum": unary(lambda x: [tf.cumsum(x), tf.cumsum(x, 1, exclusive=True, reverse=True)]),
    "BooleanMask": unary(lambda x: tf.boolean_mask(x, [True, False, True, True], axis=1)),
    "reshapes": unary(lambda x: [tf.reshape(x, [2, 6]), tf.squeeze(tf.expand_dims(x, 1)), tf.broadcast_to(x, CUBE)]),
    "rearranging": unary(lambda x: [tf.transpose(x), tf.reverse(x, [1]), tf.tile(x, [2, 1])]),
    "mirrors": unary(lambda x: [tf.pad(x, [[1, 0], [1, 2]], mode) ** 2 for mode in ("REFLECT", "SYMMETRIC")]),
    "reordering": unary(
        lambda x: [tf.reverse_sequence(x, [2, 4, 0], 1), tf.dynamic_stitch([[0, 2, 3], [1, 5, 4]], [x, x * x])]
    ),
    "padding": unary(lambda x: [tf.pad(x, [[1, 0], [0, 2]]), tf.pad(x, [[1, 0], [0, 2]], constant_values=x[0, 0])]),
    "joining": binary(lambda x, y: [tf.concat([x, y[None]], 0), tf.stack([y, x[0]], 1)]),
    "splitting": unary(lambda x: [tf.split(x, 2, 1), tf.split(x, [1, 2]), tf.unstack(x)[1:]]),
    "slicing": unary(lambda x: [tf.slice(x, [1, 1], [2, 2]), x[::-2, 1:]]),
    "Fill": unary(lambda x: tf.fill([2, 2], x[0, 1])),
    "gathers": unary(lambda x: [tf.gather(x * x, [[2, 0], [2, 2]]), tf.gather(x, [1, 1], axis=1)]),
    "rows through a loop": unary(lambda x: tf.map_fn(lambda i: tf.gather(x, i), tf.constant([2, 0, 2]), x.dtype)),
    "ResourceGather": binary(lambda x, y: x * y.sparse_read([3, 0, 0, 1]), takes_variables=True),
    "GatherNd": unary(lambda x: tf.gather_nd(x, PAIRS)),
    "ScatterNd": Row(lambda x: tf.scatter_nd(PAIRS, x, MATRIX), ((3,),)),
    **{
        name: Row(lambda x, y, name=name: getattr(ops, name)(x, PAIRS, y), (MATRIX, (3,)), smooth="M" not in name)
        for name in (f"TensorScatter{how}" for how in ("Add", "Max", "Min", "Sub", "Update"))
    },
    "shuffles": unary(lambda x: tf.random.experimental.stateless_shuffle(x, [1, 2])),
    "RandomShuffle": Row(lambda x: tf.reduce_sum(tf.random.shuffle(x) ** 2, 0), (MATRIX,)),
    "passing on": unary(
        lambda x: [
            tf.identity(x),
            tf.identity_n([x * x, x]),
            tf.ensure_shape(x, MATRIX),
            tf.debugging.check_numerics(x, "x"),
            v1.Print(x, [], first_n=0),
            v1.placeholder_with_default(x, None),
        ]
    ),
    "control flow": binary(loop_and_branch),
    "array writes": unary(array_writes),
    "array scatters": unary(lambda x: [filled(x).scatter([2, 0, 1], x).stack(), filled(x).unstack(x).read(1)]),
    "an array written twice": unary(array_forks),
    "array pieces": unary(lambda x: filled(x, 2).split(x, [2, 1]).concat() * x),
    "scan": binary(lambda x, y: tf.scan(lambda h, row: tf.sin(h) * row, x, y)),
    "custom": unary(cube),
    "recomputed": unary(tf.recompute_grad(lambda x: tf.sin(x * x))),
    "py_function": unary(lambda x: tf.reshape(tf.py_function(lambda y: tf.sin(y) * y, [x], x.dtype), MATRIX)),
}
#: No graph holds these, so test_the_rules_of_eager_mode checks them.
OF_EAGER_MODE = {"StatefulPartitionedCall", "Snapshot", "TensorArrayCopy", "TensorArrayTake"}
OF_IMPORTS = {"RefOfHandle", "TensorListAdd", "TensorListGather", "TensorListResize"}
#: Their rules only say that they are not implemented.
REFUSING = {"RandomGamma", "StatelessRandomGammaV2"}


class Derivatives:
    """A row's graph. Its first argument is a ref variable, and any other a resource variable."""

    def __init__(self, row):
        self.graph = tf.Graph()
        with self.graph.as_default():
            self.xs = [v1.Variable(np.zeros(shape), use_resource=i > 0) for i, shape in enumerate(row.shapes)]
            arguments = self.xs if row.takes_variables else map(tf.convert_to_tensor, self.xs)
            self.ys = tf.nest.flatten(row.function(*arguments))
            self.centres = [v1.placeholder(y.dtype) for y in self.ys]
            self.directions = [sample(*shape, seed=7) for shape in row.shapes]
            # At the centre, the second loss sends zeros upstream.
            offsets = [tf.reduce_sum(tf.square(y - centre)) for y, centre in zip(self.ys, self.centres, strict=True)]
            self.chain = [[scalar_mix(self.ys), tf.add_n(offsets)]]
            for order in range(ORDER):
                if order == ORDER - 1:
                    self.types = {op.type for op in self.graph.get_operations()}
                self.chain.append([self._along(value) for value in self.chain[-1]])
        self.session = v1.Session(graph=self.graph)

    def _along(self, value):
        found = tf.gradients(value, self.xs, unconnected_gradients="zero")
        return tf.add_n([tf.reduce_sum(tf.multiply(g, d)) for g, d in zip(found, self.directions, strict=True)])

    def run(self, fetches, point, feeds=None):
        for x, value in zip(self.xs, point, strict=True):
            x.load(value, self.session)
        return self.session.run(fetches, feeds)

    def check(self, point):
        feeds = dict(zip(self.centres, self.run(self.ys, point), strict=True))
        here, ahead, behind = (
            np.array(self.run(self.chain, [x + step * d for x, d in zip(point, self.directions, strict=True)], feeds))
            for step in (0, 1e-6, -1e-6)
        )
        np.testing.assert_allclose(here[1:], (ahead - behind)[:-1] / 2e-6, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", RULES)
def test_a_rule(name):
    row = RULES[name]
    derivatives = Derivatives(row)
    point = [sample(*shape, low=row.low, seed=i) for i, shape in enumerate(row.shapes)]
    derivatives.check(point)
    zeros = [np.zeros_like(x) for x in point]
    if row.smooth:
        derivatives.check(zeros)
        derivatives.check([np.where(sample(*x.shape, seed=3) < 0, 0, x) for x in point])
        return
    # Where there is no slope to compare with, a zero upstream still gives zero.
    with derivatives.graph.as_default():
        found = tf.gradients(derivatives.ys, derivatives.xs, [tf.zeros_like(y) for y in derivatives.ys])
    assert not any(np.any(gradient) for gradient in derivatives.run(found, zeros))


def test_the_rules_of_eager_mode():
    scale = tf.Variable(sample(*ROW))
    call = tf.function(lambda array, y: loop_and_branch(array.stack(), y * scale))

    def function(x, y):
        array = tf.TensorArray(x.dtype, 3).unstack(x)
        return call(array, y) * array.read(1)

    for order in (function, gradient_of(function)):
        for arrays in ([sample(*MATRIX), sample(*ROW)], [np.zeros(MATRIX), np.zeros(ROW)]):
            check_gradient(order, arrays, run=eagerly)


def test_the_table_has_every_rule():
    reached = set().union(*(Derivatives(row).types for row in RULES.values()))
    # A graph shows a ref's read as an Identity.
    reached |= OF_EAGER_MODE | OF_IMPORTS | REFUSING | {"RefIdentity"}
    assert {op.name for op in _core.all_ops() if op.has_gradient} <= reached
