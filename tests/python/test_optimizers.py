import eddyflow as tf
import numpy as np
import pytest
from modes import sample

train = tf.compat.v1.train
STEPS = [[0, 3, 3], [1], [], [3, 1, 3, 3, 2, 2]]


def momentum(g, _, velocity):
    velocity[:] = 0.5 * velocity + g
    return 0.25 * velocity


def nesterov(g, t, velocity):
    return 0.25 * g + 0.5 * momentum(g, t, velocity)


def adagrad(g, _, squares):
    squares += g * g
    return 0.25 * g / np.sqrt(squares)


def adadelta(g, _, squares, changes):
    squares[:] = 0.75 * squares + 0.25 * g * g
    change = g * np.sqrt((changes + 0.125) / (squares + 0.125))
    changes[:] = 0.75 * changes + 0.25 * change**2
    return 0.5 * change


def rms_prop(g, _, squares, velocity, mean=None):
    squares[:] = 0.75 * squares + 0.25 * g * g
    if mean is not None:
        mean[:] = 0.75 * mean + 0.25 * g
    velocity[:] = 0.5 * velocity + 0.25 * g / np.sqrt(squares - (0 if mean is None else mean**2) + 0.125)
    return velocity


def adam(g, t, m, v):
    m[:], v[:] = 0.5 * m + 0.5 * g, 0.75 * v + 0.25 * g * g
    return 0.25 * np.sqrt(1 - 0.75**t) / (1 - 0.5**t) * m / (np.sqrt(v) + 0.125)


#: How to make each, its rule, and what its slots start from.
OPTIMIZERS = {
    "descent": (lambda: train.GradientDescentOptimizer(0.25), lambda g, _: 0.25 * g, []),
    "momentum": (lambda: train.MomentumOptimizer(0.25, 0.5), momentum, [0]),
    "nesterov": (lambda: train.MomentumOptimizer(lambda: 0.25, 0.5, use_nesterov=True), nesterov, [0]),
    "adagrad": (lambda: train.AdagradOptimizer(0.25, 0.5), adagrad, [0.5]),
    "adadelta": (lambda: train.AdadeltaOptimizer(0.5, 0.75, 0.125), adadelta, [0, 0]),
    "rms_prop": (lambda: train.RMSPropOptimizer(0.25, 0.75, 0.5, 0.125), rms_prop, [1, 0]),
    "centered": (lambda: train.RMSPropOptimizer(0.25, 0.75, 0.5, 0.125, centered=True), rms_prop, [1, 0, 0]),
    "adam": (lambda: train.AdamOptimizer(0.25, 0.5, 0.75, 0.125), adam, [0, 0]),
}


def trained_by_numpy(name, is_sparse):
    _, rule, starts = OPTIMIZERS[name]
    table = sample(5, 2)
    slots = [np.full_like(table, start) for start in starts]
    for t, ids in enumerate(STEPS, 1):
        counts = np.bincount(np.int32(ids), minlength=5)
        for row in np.flatnonzero(counts) if is_sparse and name != "adam" else range(5):
            table[row] -= rule(counts[row] * np.cos(table[row]), t, *(slot[row] for slot in slots))
    return table


def loss_of(table, ids, is_sparse):
    return tf.reduce_sum(tf.sin(tf.gather(table if is_sparse else table * 1, ids)))


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_steps_on_ref_variables(v1, session, name, is_sparse):
    table, ids = v1.Variable(sample(5, 2)), v1.placeholder(tf.int32, [None])
    step = OPTIMIZERS[name][0]().minimize(loss_of(table, ids, is_sparse), train.get_or_create_global_step())
    session.run(v1.global_variables_initializer())
    for batch in STEPS:
        session.run(step, {ids: batch})
    np.testing.assert_allclose(session.run(table), trained_by_numpy(name, is_sparse), rtol=1e-12)
    assert train.global_step(session, train.get_global_step()) == len(STEPS)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("traced", [False, True])
def test_steps_on_eager_variables(name, is_sparse, traced):
    table, optimizer = tf.Variable(sample(5, 2)), OPTIMIZERS[name][0]()

    def step(ids):
        optimizer.minimize(lambda: loss_of(table, ids, is_sparse))

    run = tf.function(step, input_signature=[tf.TensorSpec([None], tf.int32)]) if traced else step
    for batch in STEPS:
        run(tf.constant(batch, tf.int32))
    np.testing.assert_allclose(table, trained_by_numpy(name, is_sparse), rtol=1e-12)


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("shape", [[1], None])
def test_a_loop_sees_the_slots_that_its_steps_write(v1, session, use_resource, shape):
    v = v1.Variable([8.0], use_resource=use_resource, shape=v1.TensorShape(shape))
    optimizer = train.MomentumOptimizer(1, 1)

    def body(i, seen):
        with v1.control_dependencies([optimizer.apply_gradients([(v1.ones([1]), v)])]):
            return i + 1, seen * 10 + v1.reshape(optimizer.get_slot(v, "momentum").read_value(), [])

    _, seen = v1.while_loop(lambda i, _: i < 3, body, (0, 0.0))
    session.run(v1.global_variables_initializer())
    assert (session.run(seen), session.run(v).tolist()) == (123, [2])


def test_slots_are_named_after_their_variable(v1):
    with v1.variable_scope("model"):
        w = v1.get_variable("w", [2])
    optimizer = train.AdamOptimizer()
    step = optimizer.minimize(v1.reduce_sum(w))
    assert [v.name for v in optimizer.variables()] == [
        "beta1_power:0",
        "beta2_power:0",
        "model/w/Adam:0",
        "model/w/Adam_1:0",
    ]
    assert (step.name, optimizer.get_slot_names(), v1.trainable_variables()) == ("Adam", ["m", "v"], [w])


def test_a_subclass_gets_distinct_rows_and_the_constraint_follows(v1, session):
    class Replacing(train.Optimizer):
        def _apply_sparse(self, grad, var):
            return v1.scatter_update(var, grad.indices, grad.values)

    v = v1.Variable([9.0] * 3, constraint=lambda x: v1.minimum(x, 5.0))
    step = Replacing(False, "Replacing").apply_gradients([(v1.IndexedSlices([1.0, 2.0, 3.0], [2, 0, 2]), v)])
    session.run(v.initializer)
    session.run(step)
    assert session.run(v).tolist() == [2, 5, 4]
